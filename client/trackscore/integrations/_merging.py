"""For trainers that call the reward once for each rollout: gathers a row's calls into one group.

A message costs more than scoring sixteen rollouts does. So a call waits a moment for the others of its
row, and the group leaves as soon as it seems whole.
"""

import asyncio
import os
import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from operator import itemgetter
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from trackscore import Client, Score, TrackscoreError
from trackscore._base_client import BaseClient
from trackscore._rows.values import Fields
from trackscore._transport.groups import PendingGroup
from trackscore.integrations._adapter import log_failure, log_masked, logged
from trackscore.integrations._groups import by_prompt
from trackscore.integrations._known_rows import identity, known_row
from trackscore.integrations._unfinished import OpeningPrompts, row_key

Call = TypeVar("Call")

# Short beside the time that a rollout takes to generate, and enough for those that end together.
_GATHER_SECONDS = 0.005
# A thread's group has left long before, unless Ctrl-C stopped the call that was to send it.
_RESCUE_SECONDS = 1.0
_ROWS_COUNTED = 8


@dataclass(slots=True)
class _Gathering(Generic[Call]):
    key: Hashable
    row: Fields
    expected: int
    """How many calls would make its row as large as the latest ones. 0 or less: that is not known."""
    calls: list[Call] = field(default_factory=list)


class _Gatherings(Generic[Call]):
    """Those that are open. No trainer says how many rollouts a row has, so this counts them too."""

    def __init__(self) -> None:
        self._open: dict[Hashable, _Gathering[Call]] = {}
        self._sent: dict[int, int] = {}
        """By each key's hash, since a key may be as large as its row."""

    def find(self, key: Hashable) -> _Gathering[Call] | None:
        return self._open.get(key)

    def open(self, key: Hashable, row: Fields) -> _Gathering[Call]:
        most = max(self._sent.values(), default=0)
        # Single calls may only mean that rows take turns, so they say nothing of a group's size.
        expected = most - self._sent.get(hash(key), 0) if most > 1 else 0
        gathering = self._open[key] = _Gathering(key, row, expected)
        return gathering

    def close(self, gathering: _Gathering[Call]) -> bool:
        """Whether it was still open, and so is the caller's to send."""
        if self._open.get(gathering.key) is not gathering:
            return False
        del self._open[gathering.key]
        number = hash(gathering.key)
        self._sent[number] = self._sent.pop(number, 0) + len(gathering.calls)
        if len(self._sent) > _ROWS_COUNTED:
            del self._sent[next(iter(self._sent))]
        return True


_LoopCall = tuple[str, Fields, Any, "asyncio.Future[Score]"]
"""The text, the columns with its prompt, the prompt's id, and the result."""


class Merger:
    """For calls on an event loop."""

    def __init__(
        self, client: BaseClient, *, openings: OpeningPrompts | None = None, details: bool = False
    ) -> None:
        """`openings` is for a trainer that does not show the prompt as the model saw it."""
        self._client, self._openings, self._details = client, openings, details
        self._thread = threading.local()

    def add(
        self,
        sample: Fields,
        text: str,
        prompt: Fields,
        *,
        prompt_id: Any = None,
        step: int | None = None,
        key: Hashable = None,
    ) -> "asyncio.Future[Score]":
        """The rollout's score, or its group's error. Cancelling it leaves the rest of the group running.

        `prompt` has the columns that hold the prompt, and `prompt_id` tells apart the prompts of one sample
        for `openings`. `key` is the sample's `identity`, if that is at hand.
        """
        loop, here = asyncio.get_running_loop(), self._thread
        if getattr(here, "loop", None) is not loop:
            here.loop, here.gatherings = loop, _Gatherings()
        key, result, gatherings = key or identity(sample), loop.create_future(), here.gatherings
        if not (gathering := gatherings.find(group_key := (key, step, bool(prompt)))):
            # The row is read now, while it is sure to be the one that has this key.
            with logged(sample.get("ground_truth", sample)):
                gathering = gatherings.open(group_key, known_row(self._client._encoder, sample, key))
            loop.call_later(_GATHER_SECONDS, self._close, gatherings, gathering, step)
        gathering.calls.append((text, prompt, prompt_id, result))
        if len(gathering.calls) == gathering.expected:
            # Not at once: calls that were made together stay together, since `openings` judges them so.
            loop.call_soon(self._close, gatherings, gathering, step)
        return result

    def _close(
        self, gatherings: _Gatherings[_LoopCall], gathering: _Gathering[_LoopCall], step: int | None
    ) -> None:
        if gatherings.close(gathering):
            with _failing(gathering.row, gathering.calls):
                for row, calls in by_prompt(self._client, gathering.row, gathering.calls, itemgetter(1)):
                    with _failing(row, calls):
                        self._send(row, calls, step)

    def _send(self, row: Fields, calls: list[_LoopCall], step: int | None) -> None:
        texts: Sequence[str] = [call[0] for call in calls]
        if self._openings:
            key = cache(lambda: row_key(dict(row)))
            texts = self._openings.marked(texts, lambda index: (key(), row_key(None, calls[index][2])))
        pending = self._client._submit(row, texts, self._details, step)
        pending.when_over(asyncio.get_running_loop(), partial(self._answer, pending, row, calls))

    def _answer(self, pending: PendingGroup, row: Fields, calls: list[_LoopCall]) -> None:
        with _failing(row, calls):
            scores = self._client._scores(pending)
            if scores[0].error is not None:
                log_masked(scores[0].error, len(scores))
            for (_, _, _, result), score in zip(calls, scores, strict=True):
                if not result.done():
                    result.set_result(score)


@contextmanager
def _failing(sample: Fields, calls: list[_LoopCall]) -> Iterator[None]:
    """Passes an exception on to the calls, and logs it, since some trainers swallow a reward's."""
    try:
        yield
    except Exception as error:
        log_failure(error, sample.get("ground_truth", sample))
        for *_, result in calls:
            if not result.done():
                result.set_exception(error)


_Outcome = Score | Exception
_ThreadCall = tuple[str, SimpleQueue[_Outcome]]


class _ThreadMerger:
    """For calls on threads. One serves the process, so that a reward object holds no lock and pickles."""

    def __init__(self) -> None:
        self._reset()
        # A child has none of the threads that were going to send the open gatherings.
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock, self._gatherings = threading.Lock(), _Gatherings[_ThreadCall]()
        self._last_opener: int | None = None
        """The thread that made the latest call, unless that call joined another's group."""

    def score(self, client: Client, sample: Fields, text: str) -> Score:
        """The group is sent by the thread that makes it whole, or by the first when its time is up."""
        key, mine = identity(sample), SimpleQueue[_Outcome]()
        with self._lock:
            group_key = client._encoder, key
            gathering = self._gatherings.find(group_key) or self._gatherings.open(group_key, sample)
            gathering.calls.append((text, mine))
            is_first, is_whole = len(gathering.calls) == 1, len(gathering.calls) == gathering.expected
            # A program that calls from a single thread has no other call to wait for.
            is_alone = is_first and self._last_opener == threading.get_ident()
            self._last_opener = threading.get_ident() if is_first else None
        wait_seconds = _GATHER_SECONDS if is_first else _RESCUE_SECONDS
        try:
            outcome = mine.get(timeout=0 if is_whole or is_alone else wait_seconds)
        except Empty:
            outcome = None
        if outcome is None:
            self._send(client, gathering, sample, key)
            outcome = mine.get()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _send(self, client: Client, gathering: _Gathering[_ThreadCall], row: Fields, key: Hashable) -> None:
        """`row` is the sender's own, because an interrupted caller may have changed the gathering's."""
        try:
            with self._lock:
                if not self._gatherings.close(gathering):
                    return
            texts, queues = zip(*gathering.calls, strict=True)
            scores = client.score(known_row(client._encoder, row, key), texts)
            for queue, score in zip(queues, scores, strict=True):
                queue.put(score)
        except Exception as error:
            _fail(gathering, error)
        except BaseException:
            _fail(gathering, TrackscoreError("the scoring was interrupted"))
            raise


def _fail(gathering: _Gathering[_ThreadCall], error: Exception) -> None:
    """A call that has its score already keeps it, since it takes only its first outcome."""
    for _, queue in gathering.calls:
        queue.put(error)


score_with_others = _ThreadMerger().score
