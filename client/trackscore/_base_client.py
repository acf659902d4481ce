"""What `Client` and `AsyncClient` share: options, submitting a group, and reading its outcome."""

import json
import operator
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from trackscore._errors import (
    InvalidRowError,
    JudgeFailedError,
    ServerUnavailableError,
    TrackscoreError,
    WorkerCrashError,
    check_on_error,
)
from trackscore._in_process import Scores, _draw
from trackscore._protocol.security import FilePath, Security, Tls
from trackscore._protocol.targets import parse_target
from trackscore._protocol.wire import READY
from trackscore._recording.recorder import Recorder
from trackscore._recording.writer import WRITER
from trackscore._rows import Completion, Encoder, Row, group_may_wait
from trackscore._rows.completions import as_completions
from trackscore._score import Score, read_score
from trackscore._transport.dispatcher import Dispatcher
from trackscore._transport.groups import PendingGroup
from trackscore._transport.lifetime import Closer

Self = TypeVar("Self", bound="BaseClient")
Pair = tuple[Row, Iterable[Completion]]

# A large group counts as several, so that the look-ahead is bounded in bytes too.
_BYTES_PER_PENDING_GROUP = 1 << 20
# A stream answers in order, so groups that may wait for a judge have streams of their own, where they hold
# up no others. Those send all that they have, since waiting overlaps. The others have one message being
# scored and one on the way, so that a worker never waits for this process.
_MESSAGES_IN_FLIGHT = {True: 4096, False: 2}


class LocalServer:
    """The private server of `Client.local`. It ends when this process does, which closes its input."""

    def __init__(self, *, workers: int, config: FilePath | None) -> None:
        command = [sys.executable, "-m", "trackscore_server.service.private", f"--workers={workers}"]
        if config is not None:
            command.append(f"--config={os.fspath(config)}")
        self._owner = os.getpid()
        # A session of its own, so that Ctrl-C in a notebook interrupts the cell and leaves the server be.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            env={**os.environ, "PYTHONSAFEPATH": "1"},
        )
        assert self._process.stdout
        with self._process.stdout as output:
            word, _, self.address = output.readline().strip().partition(" ")
        if word != READY:
            self.stop()
            cause = self.address or f"it exited with status {self._process.returncode}"
            raise ServerUnavailableError(f"the private server did not start: {cause}")

    def stop(self) -> None:
        if os.getpid() != self._owner:
            return
        self._process.terminate()
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()


class BaseClient:
    def __init__(
        self,
        target: str | Sequence[str] | None = None,
        *,
        on_error: Literal["raise", "mask"] = "raise",
        timeout_seconds: float = 60.0,
        reward_rule: str | None = None,
        parsing: str | None = None,
        answer_format: str | None = None,
        answer_size: Sequence[float] | None = None,
        require_answer_tags: bool | None = None,
        format_weight: float | None = None,
        prompt_opens_reasoning: bool | None = None,
        agents: Mapping[str, str] | None = None,
        data_sources: Mapping[str, str] | None = None,
        token: str | None = None,
        tls: Tls | None = None,
        max_pending_groups: int = 128,
        max_connections: int = 64,
        record: FilePath | None = None,
        record_share: float = 1.0,
    ) -> None:
        """Connects on first use.

        Args:
            target: `HOST:PORT`, or several as a list or with commas; every DNS record of a host is used.
                Default: `TRACKSCORE_TARGET`, else `127.0.0.1:50051`.
            on_error: `mask` gives `reward=None` and an `error`, instead of raising, to a group whose row is
                invalid or on which the judge failed.
            timeout_seconds: how long the servers may make no progress before `ServerUnavailableError`.
            reward_rule: `gym`, `idf1` or `viou`. This and the next five are for the rows that do not
                set their own, and by default are the server's.
            parsing: `strict`, `lenient` or `salvage`.
            answer_format: `tracks`, `qwen`, `gemini`, `molmo` or `boxes`.
            answer_size: what an answer calls the right and bottom edges, as `(width, height)`.
            require_answer_tags: whether a text without `<answer>` tags has no answer.
            format_weight: the share of the reward, 0 to 1, that a well-formed answer earns for its form.
            prompt_opens_reasoning: whether the chat template ends the prompt with `<think>` or the like,
                so that a completion has no answer until it closes that. Default: as each sample shows.
            agents: further `agent_ref.name` values, each mapped to a verifier's or a plug-in's name.
            data_sources: further `data_source` values, likewise.
            token: the bearer token. Default: from `TRACKSCORE_TOKEN_FILE` or `TRACKSCORE_TOKEN`.
            tls: turns TLS on. Default: from the `TRACKSCORE_TLS_*` variables, else off.
            max_pending_groups: how far `score_groups` reads ahead of its consumer.
            max_connections: the most workers that this client uses at once.
            record: a folder in which to store each group with its scores, for `trackscore view`.
            record_share: the share of the rows, above 0 and up to 1, whose groups are stored.
        """
        check_on_error(on_error)
        for name, value in (
            ("timeout_seconds", timeout_seconds),
            ("max_pending_groups", max_pending_groups),
            ("max_connections", max_connections),
        ):
            if not value > 0:
                raise ValueError(f"{name} must be above 0, not {value!r}")
        if not 0 < record_share <= 1:
            raise ValueError(f"record_share must be above 0 and at most 1, not {record_share!r}")
        self._names = parse_target(target)
        options: dict[str, Any] = {
            "reward_rule": reward_rule,
            "parsing": parsing,
            "answer_format": answer_format,
            "answer_size": answer_size,
            "require_answer_tags": require_answer_tags,
            "format_weight": format_weight,
            "prompt_opens_reasoning": prompt_opens_reasoning,
            "agents": agents,
            "data_sources": data_sources,
        }
        self._encoder = Encoder(**options)
        self._security = Security(tls=tls, token=token)
        self._mask, self._timeout_seconds = on_error == "mask", timeout_seconds
        self._max_pending_groups, self._max_connections = max_pending_groups, max_connections
        self._recorder = None if record is None else Recorder(record, share=record_share, options=options)
        self._server_defaults = ""
        self._start(None)

    @classmethod
    def local(cls: type[Self], *, workers: int = 1, config: FilePath | None = None, **options: Any) -> Self:
        """A client with a private server on loopback, which stops when the client closes.

        Needs the `server` extra. `config` is a TOML file; `options` are those of the constructor.
        """
        # This checks the options before a server is started, and never connects. A private server has
        # neither a token nor TLS, so the stand-ins keep the environment's files from being read.
        client = cls("127.0.0.1:1", **{**options, "token": "unused", "tls": Tls()})
        client._closer.close()
        server = LocalServer(workers=workers, config=config)
        client._names, client._security = [server.address], Security(tls=None, token=None, environment=False)
        client._start(server)
        return client

    @property
    def target(self) -> str:
        """The address or addresses in use, in a form that another client accepts."""
        return ",".join(self._names)

    @property
    def server_defaults(self) -> dict[str, Any] | None:
        """The scoring defaults of the server that gave the latest scores, as its configuration names them.

        None before the first scores.
        """
        return json.loads(self._server_defaults) if self._server_defaults else None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.target!r})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the same options, and connections of its own. It never owns a private server."""
        return {name: value for name, value in vars(self).items() if name not in ("_dispatchers", "_closer")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start(None)

    def _start(self, server: LocalServer | None) -> None:
        self._dispatchers = {
            may_wait: Dispatcher(
                self._names,
                self._security,
                timeout_seconds=self._timeout_seconds,
                max_connections=self._max_connections,
                messages_in_flight=messages,
            )
            for may_wait, messages in _MESSAGES_IN_FLIGHT.items()
        }
        steps = [dispatcher.close for dispatcher in self._dispatchers.values()]
        self._closer = Closer(self, [*steps, server.stop] if server else steps)

    def _close(self) -> None:
        self._closer.close()
        if self._recorder:
            WRITER.wait()

    def _submit(
        self, row: Row, completions: Iterable[Completion], details: bool, step: int | None
    ) -> PendingGroup:
        completions = as_completions(completions)
        pending = PendingGroup(len(completions), details=details)
        step = None if step is None else operator.index(step)
        group, told = self._encoder.encode(row, completions, details=details)
        pieces = pending.pieces(group, told)
        self._dispatchers[group_may_wait(group)].submit(pieces)
        if self._recorder and completions:
            pending.record = self._recorder.begin(row, [piece.payload for piece in pieces], step)
        return pending

    def _drawable(self, row: Row, completions: Sequence[Completion], scores: list[Score]) -> list[Score]:
        """The scores as a list that a notebook draws. It does not keep the client alive."""
        encoder, defaults = self._encoder, self._server_defaults
        return Scores(
            scores, lambda shown: _draw(row, completions, encoder, json.loads(defaults or "{}"), shown)
        )

    def _places(self, pending: PendingGroup) -> int:
        """How much of `max_pending_groups` a group takes."""
        return min(1 + pending.size_bytes // _BYTES_PER_PENDING_GROUP, self._max_pending_groups)

    def _scores(self, pending: PendingGroup, index: int | None = None) -> list[Score]:
        """Waits for the group. `index` is its place in the caller's input."""
        try:
            messages = pending.wait()
            self._server_defaults = pending.server_defaults
            if pending.record:
                pending.record.finish(messages, None, pending.server_defaults)
            return [read_score(message, details=pending.details) for message in messages]
        except (InvalidRowError, JudgeFailedError, WorkerCrashError) as error:
            if pending.record:
                pending.record.finish([], str(error), pending.server_defaults)
            if self._mask:
                return [Score(None, error=str(error)) for _ in range(pending.count)]
            located: TrackscoreError = error if index is None else type(error)(f"groups[{index}]: {error}")
            raise located from None
        finally:
            # An interrupted wait withdraws the group.
            pending.withdraw()
