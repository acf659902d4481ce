"""Works out which completions never reached their answer, for trainers that do not say.

Each class remembers what it has seen between calls. docs/rewards/answers.md has the rules in words.
"""

import pickle
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any

from trackscore._rows.reasoning import END_TOKEN, closes_unopened_reasoning, end_token, facts_of, with_facts
from trackscore._rows.stored import stored_json
from trackscore.integrations._adapter import log

# So many completions with the same sign count as evidence, and not as chance.
_FEW = 3
# The whole run is judged by its first rows: at least so many, and at most so many.
_FIRST_ROWS, _MOST_FIRST_ROWS = 36, 1024
_MOST_ROWS = 1 << 17
_MOST_END_IDS = 4
# No run has a lower token limit than this.
_LEAST_LIMIT_IDS = 8
# Below this, completions often have equal lengths by chance.
_LEAST_LIMIT_TOKENS = 128
_ENDS_OF_ANSWERS = (">", "}", "]", "```", "$")


@dataclass(slots=True)
class _Tally:
    """Counts one row's completions."""

    seen: int = 0
    closing: int = 0
    """Those that closed reasoning which they had not opened."""
    opens: bool = False


class OpeningPrompts:
    """Learns which prompts end by opening the reasoning, from the completions that close it."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        """`options` are the client's, where `prompt_opens_reasoning` leaves nothing to learn."""
        self._is_settled = options.get("prompt_opens_reasoning") is not None
        self._all_open = False
        self._rows: OrderedDict[Hashable, _Tally] = OrderedDict()
        self._first: dict[Hashable, _Tally] = {}

    def marked(self, texts: Sequence[str], row_of: Callable[[int], Hashable]) -> Sequence[str]:
        """The texts, each told whether its prompt opens the reasoning. `row_of` gives a text's `row_key`."""
        if self._is_settled:
            return texts
        opens = [True] * len(texts) if self._all_open else self._learn(texts, row_of)
        return [
            with_facts(text, prompt_opens_reasoning=True) if is_open or self._all_open else text
            for text, is_open in zip(texts, opens, strict=True)
        ]

    def _learn(self, texts: Sequence[str], row_of: Callable[[int], Hashable]) -> list[bool]:
        closes = [closes_unopened_reasoning(text) for text in texts]
        is_early = len(self._first) < _FIRST_ROWS
        if not (is_early or self._rows or any(closes)):
            return closes
        rows = [row_of(index) for index in range(len(texts))]
        tallies = {row: self._rows.get(row) or self._first.get(row) or _Tally() for row in rows}
        for row, text, is_closing in zip(rows, texts, closes, strict=True):
            # One that is known to be cut off could not have closed its reasoning, and so says nothing.
            tallies[row].seen += is_closing or "cut_off" not in facts_of(text)
            tallies[row].closing += is_closing
        for row, tally in tallies.items():
            # Over thousands of completions, stray tags would otherwise add up to a few.
            tally.opens |= tally.closing >= max(_FEW, tally.seen / 10)
            if tally.closing:
                self._rows[row] = tally
        while len(self._rows) > _MOST_ROWS:
            self._rows.popitem(last=False)
        # A few hard rows at the start must not decide for a whole run, so later ones join them for a while.
        if len(self._first) < _MOST_FIRST_ROWS:
            self._first |= {row: tally for row, tally in tallies.items() if tally.seen}
        if any(closes):
            self._judge_run()
        return [tallies[row].opens for row in rows]

    def _judge_run(self) -> None:
        # A group may have fewer than `_FEW` completions, so a majority of them counts too.
        opening = sum(tally.opens or 2 * tally.closing > tally.seen for tally in self._first.values())
        if len(self._first) >= _FIRST_ROWS and opening >= 0.9 * len(self._first):
            self._all_open = True
            log.warning(
                "trackscore: this run's prompts open the reasoning, so from now on a completion that does "
                "not close it earns 0. The option prompt_opens_reasoning settles this from the start."
            )


def row_key(sample: Any, prompt: Any = None) -> Hashable:
    """Small enough to keep for every row of a dataset."""
    with suppress(pickle.PicklingError, TypeError, AttributeError, ValueError):
        # A prompt may hold pictures, which pickling would copy.
        return hash(pickle.dumps(sample)), hash(stored_json(prompt))
    return object()


class LimitFromIds:
    """Tells from token ids which completions were cut off. The shorter ones show which ids end a turn."""

    def __init__(self) -> None:
        self._longest = 0
        self._end_ids: set[int] = set()

    def marked(self, texts: Sequence[str], ids: Sequence[Sequence[int]]) -> list[str]:
        endings = [(len(one), int(one[-1]) if len(one) else None) for one in ids]
        self._longest = max([self._longest, *(length for length, _ in endings)])
        if len(self._end_ids) <= _MOST_END_IDS:
            self._end_ids |= {last for length, last in endings if last is not None and length < self._longest}
        # With stop strings, finished completions end in all sorts of ids, and these tell nothing.
        if self._end_ids:
            can_tell = len(self._end_ids) <= _MOST_END_IDS
        else:
            # All are as long as each other. If they end in different ids, that is the limit's doing.
            can_tell = self._longest >= _LEAST_LIMIT_IDS and len({last for _, last in endings}) >= _FEW
        return [
            with_facts(text, cut_off=True)
            if can_tell and length == self._longest and last not in self._end_ids
            else text
            for text, (length, last) in zip(texts, endings, strict=True)
        ]


class LimitFromLengths:
    """Tells from token counts alone which completions were cut off: those that pile up at the longest."""

    def __init__(self) -> None:
        self._lengths: set[int] = set()
        self._at_longest: set[int] = set()

    def marked(self, texts: Sequence[str], lengths: Sequence[int]) -> list[str]:
        before = max(self._lengths, default=0)
        self._lengths.update(lengths)
        longest = max(self._lengths, default=0)
        if longest > before:
            self._at_longest.clear()
        is_longest = [length == longest and longest >= _LEAST_LIMIT_TOKENS for length in lengths]
        if len(self._at_longest) < _FEW:
            # Answers to one row can have the same length by nature, but they end as an answer does.
            self._at_longest |= {
                hash(text)
                for text in compress(texts, is_longest)
                if not text.rstrip(" \n.").endswith(_ENDS_OF_ANSWERS)
            }
        # People choose round limits, so one completion is enough to show such a one.
        is_limit = len(self._at_longest) >= _FEW or longest % 256 == 0
        # Where every length is the same, they count only if the texts could have so many tokens.
        least_characters = longest if len(self._lengths) == 1 else 0
        return [
            with_facts(text, cut_off=True) if is_limit and is_at and len(text) >= least_characters else text
            for text, is_at in zip(texts, is_longest, strict=True)
        ]


class LimitFromEndTokens:
    """For a trainer that keeps special tokens: a response without the one that ends a turn was cut off."""

    def __init__(self, end_tokens: Sequence[str]) -> None:
        """`end_tokens` are the model's, if they are not of a common form."""
        self._end_tokens = end_tokens
        self._lead = 0
        """By how many the responses with an end token outnumber those without."""

    def marked(self, response: str, prompt: str) -> str:
        """The response without its end token."""
        text = without_end_token(response, self._end_tokens)
        has_ended = len(text) < len(response)
        self._lead += 1 if has_ended else -1
        # Without any sign that this model's tokens are of a form that we know, their absence says nothing.
        is_due = self._end_tokens or self._lead >= _FEW or END_TOKEN.search(prompt[-256:])
        return with_facts(text, cut_off=bool(is_due) and not has_ended)


def without_end_token(response: str, end_tokens: Sequence[str] = ()) -> str:
    """`end_tokens` are the model's, if they are not of a common form."""
    for token in [end_tokens] if isinstance(end_tokens, str) else end_tokens:
        if response.endswith(token):
            return response.removesuffix(token)
    trimmed = response.rstrip()
    return trimmed.removesuffix(token) if (token := end_token(trimmed, len(trimmed))) else response
