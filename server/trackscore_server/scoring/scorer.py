"""Turns groups into their results, whichever verifiers they need."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from trackscore._protocol.details import detailed_targets, spell_out
from trackscore._protocol.schema import SCHEMA_REVISION, exception_for
from trackscore._rows import Encoder, values
from trackscore._rows.completions import text_in
from trackscore._rows.routing import ROUTES
from trackscore._rows.values import format_weight_fault
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.scoring.registry import make_plugins, make_verifiers, verifier_names
from trackscore_server.verifiers.base import (
    WITHHELD,
    Abandoned,
    BatchVerifier,
    Context,
    InvalidRow,
    JudgeFailed,
    JudgeUnavailable,
    LimitExceeded,
    Outcome,
    Prediction,
    Verifier,
    apply_format_weight,
    check_limit,
)
from trackscore_server.verifiers.defaults import options_for
from trackscore_server.verifiers.judge.asking import OwnJudge
from trackscore_server.verifiers.rows import AskJudge, ValidRow
from trackscore_server.verifiers.settings import ScoringSettings, unconfigured_settings
from trackscore_server.verifiers.waiting import Waiting

log = logging.getLogger(__name__)

_GROUPS_TOGETHER = 32
# A group with more frames of detail goes alone, so that its result can be sent before the next is built.
_DETAIL_FRAMES_TOGETHER = 1 << 14
# Each comes before the class that it is a kind of. Any other exception is a fault of the server.
_ERROR_CODES = {
    LimitExceeded: pb.ERROR_CODE_LIMIT_EXCEEDED,
    InvalidRow: pb.ERROR_CODE_INVALID_ROW,
    JudgeUnavailable: pb.ERROR_CODE_JUDGE_UNAVAILABLE,
    JudgeFailed: pb.ERROR_CODE_JUDGE_FAILED,
}
KeepAlive = Callable[[], None]
Started = pb.GroupResult | Waiting[pb.GroupResult]


@dataclass
class _Job:
    group: pb.Group
    given: Sequence[Prediction] | None = None
    """For a part of another row, what it reads. Else the group has the predictions."""
    oversized: dict[int, int] = field(default_factory=dict)
    """The size in bytes of each prediction that was withheld, by its index."""

    @property
    def details(self) -> bool:
        return self.given is None and self.group.details


class Scorer:
    """Scores groups, from any number of threads. Close it when done.

    If the settings name a judge, it is reached through `ask_judge`, or else from this process.
    """

    def __init__(self, settings: ScoringSettings | None = None, ask_judge: AskJudge | None = None) -> None:
        settings = settings or unconfigured_settings()
        self._limits, self._names = settings.limits, verifier_names(settings)
        self._settings, self._own_judge = settings, OwnJudge(settings.judge)
        self.ask_judge = ask_judge or (self._own_judge.ask if settings.judge.endpoint else None)
        self.verifiers, self._plugins = make_verifiers(settings), make_plugins(settings)
        self._batching = {name: v for name, v in self.verifiers.items() if isinstance(v, BatchVerifier)}

    def verifier_of(self, group: pb.Group) -> str | None:
        """None for a row that no verifier of this server takes."""
        if row := self._plugin_row(group):
            return row.verifier
        name = group.WhichOneof("row")
        if name == "plugin":
            name = group.plugin.verifier
            if name in ROUTES:
                return None
        return name if name in self.verifiers else None

    def verifier_for(self, group: pb.Group) -> Verifier | None:
        name = self.verifier_of(group)
        return (self._plugins if self._plugin_row(group) else self.verifiers)[name] if name else None

    def built_in_for(self, group: pb.Group) -> str | None:
        return None if self._plugin_row(group) else self.verifier_of(group)

    def score(self, group: pb.Group, keep_alive: KeepAlive = lambda: None) -> pb.GroupResult:
        """The group's scores or its error."""
        job = _Job(group)
        started = self._result(job, self._alone(job, keep_alive))
        return started.wait(keep_alive) if isinstance(started, Waiting) else started

    def start_all(
        self, groups: Sequence[pb.Group], keep_alive: KeepAlive = lambda: None
    ) -> Iterator[Started]:
        """The same results as `score` gives, lazily and faster, and without waiting for other services."""
        for start in range(0, len(groups), _GROUPS_TOGETHER):
            jobs = [_Job(group) for group in groups[start : start + _GROUPS_TOGETHER]]
            yield from map(self._result, jobs, self._outcomes(jobs, keep_alive))

    def start_parts(
        self, parts: Sequence[tuple[pb.Group, Sequence[Prediction]]], keep_alive: KeepAlive
    ) -> list[Outcome]:
        def with_own_weight(job: _Job, outcome: Outcome) -> Outcome:
            if isinstance(outcome, Waiting):
                return outcome.then(lambda scores: apply_format_weight(scores, job.group.format_weight))
            return (
                apply_format_weight(outcome, job.group.format_weight)
                if isinstance(outcome, list)
                else outcome
            )

        jobs = [_Job(*part) for part in parts]
        return list(map(with_own_weight, jobs, self._outcomes(jobs, keep_alive)))

    def close(self) -> None:
        for verifier in {*self.verifiers.values(), *self._plugins.values()}:
            verifier.close()
        self._own_judge.close()

    def _outcomes(self, jobs: Sequence[_Job], keep_alive: KeepAlive) -> Iterator[Outcome]:
        outcomes: dict[int, Outcome] = {}
        batches: dict[tuple[str, bool], dict[int, _Job]] = {}
        for index, job in enumerate(jobs):
            name, frames = (
                self.built_in_for(job.group),
                len(job.group.predictions) * detailed_targets(job.group),
            )
            if name in self._batching and frames <= _DETAIL_FRAMES_TOGETHER:
                batches.setdefault((name, job.details), {})[index] = job
        for (name, _), batch in batches.items():
            outcomes |= self._together(self._batching[name], batch, keep_alive)
        for index, job in enumerate(jobs):
            keep_alive()
            yield outcomes.pop(index) if index in outcomes else self._alone(job, keep_alive)

    def _alone(self, job: _Job, keep_alive: KeepAlive) -> Outcome:
        try:
            if (verifier := self.verifier_for(job.group)) is None:
                raise InvalidRow(self._why_unknown(job.group))
            row, predictions = self._unpack(job)
            return verifier.score(row=row, predictions=predictions, context=self._context(job, keep_alive))
        except Abandoned:
            raise
        except Exception as error:
            return error

    def _together(
        self, verifier: BatchVerifier, jobs: dict[int, _Job], keep_alive: KeepAlive
    ) -> dict[int, Outcome]:
        """By index. A job that is left out has to be done alone."""
        outcomes: dict[int, Outcome] = {}
        pairs = {}
        for index, job in jobs.items():
            try:
                pairs[index] = self._unpack(job)
            except InvalidRow as error:
                outcomes[index] = error
        if not pairs:
            return outcomes
        try:
            context = self._context(next(iter(jobs.values())), keep_alive)
            outcomes |= zip(pairs, verifier.score_together(list(pairs.values()), context), strict=True)
        except Abandoned:
            raise
        except Exception:
            log.exception("scoring %d groups together failed; each is now tried alone", len(pairs))
        return outcomes

    def _context(self, job: _Job, keep_alive: KeepAlive) -> Context:
        return Context(job.details, keep_alive, job.given is not None, self.ask_judge, self)

    def _plugin_row(self, group: pb.Group) -> pb.PluginRow | None:
        """The group's row, if it is for one of this server's plug-ins.

        A row that names a built-in verifier by an alias comes twice: as that verifier's message, and as its
        `namesake`, for a plug-in that may have the same name.
        """
        if not self._plugins:
            return None
        row = group.namesake if group.HasField("namesake") else group.plugin
        return row if row.verifier in self._plugins else None

    def _why_unknown(self, group: pb.Group) -> str:
        if not group.HasField("plugin"):
            return group.unreadable_row or "the group has no row of a kind that this server knows"
        if (name := group.plugin.verifier) in self._names:
            return f"{name} rows have a message of their own, and cannot be sent as a PluginRow"
        return f"verifier must be one of {', '.join(self._names)}, not {name!r:.80}"

    def _unpack(self, job: _Job) -> tuple[Any, Sequence[Prediction]]:
        """The row's message, and the predictions."""
        group, limits = job.group, self._limits
        check_limit(
            len(group.predictions),
            "completions in a group",
            limit=limits.max_completions,
            key="max_completions",
        )
        if fault := format_weight_fault(group.format_weight):
            raise InvalidRow(fault)
        kind = group.WhichOneof("row") or ""
        row = self._plugin_row(group)
        if row is None:
            row = getattr(group, kind)
            # The client saw a sign of a mistake, such as a misspelt option, which the originals ignore.
            if group.row_doubt and not options_for(kind, row, self._settings)["original_rewards"]:
                raise InvalidRow(group.row_doubt)
        if job.given is not None:
            return row, job.given
        predictions: list[Prediction] = []
        for message in group.predictions[:]:
            prediction: Prediction
            if text := text_in(message):
                prediction, size = text, len(text if text.isascii() else text.encode())
            elif message.HasField("tracks"):
                prediction, size = message.tracks, message.tracks.ByteSize()
            else:
                prediction, size = text, message.oversized_bytes
            if size > limits.max_completion_bytes or (size and prediction == ""):
                job.oversized[len(predictions)], prediction = size, WITHHELD
            predictions.append(prediction)
        return row, predictions

    def _result(self, job: _Job, outcome: Outcome) -> Started:
        if isinstance(outcome, Exception):
            return self._failure(job.group, outcome)
        if not isinstance(outcome, Waiting):
            return self._pack(job, outcome)

        def finish() -> pb.GroupResult:
            try:
                return self._pack(job, outcome.finish())
            except Exception as error:
                return self._failure(job.group, error)

        return Waiting(outcome.futures, finish)

    def _pack(self, job: _Job, scores: list[pb.Score]) -> pb.GroupResult:
        limit = self._limits.max_completion_bytes
        for index, size in job.oversized.items():
            score = scores[index]
            score.reward, score.format_ok, score.reason = 0, False, pb.REASON_TOO_LARGE
            score.reason_detail = f"the completion has {size:,} bytes: the limit is {limit:,}"
        for score in scores if job.details and not job.group.packed_details else ():
            if score.tracks.packed_objects:
                spell_out(score.tracks)
        apply_format_weight(scores, self._settings.format_weight_of(job.group))
        return pb.GroupResult(id=job.group.id, scores=scores, schema_revision=SCHEMA_REVISION)

    def _failure(self, group: pb.Group, error: Exception) -> pb.GroupResult:
        """This is the one place where exceptions become results."""
        code, message = _code_of(error), str(error)
        if code == pb.ERROR_CODE_SERVER_FAULT:
            log.error("scoring a group failed", exc_info=error)
            message = f"{type(error).__name__}: {error}"
        # A message can hold millions of empty predictions, so a group over the limit gets no scores.
        count = len(group.predictions)
        return pb.GroupResult(
            id=group.id,
            scores=[pb.Score()] * (count if count <= self._limits.max_completions else 0),
            error=pb.GroupError(code=code, message=message),
            schema_revision=SCHEMA_REVISION,
        )


def _code_of(error: Exception) -> pb.ErrorCode:
    codes = (code for kind, code in _ERROR_CODES.items() if isinstance(error, kind))
    return next(codes, pb.ERROR_CODE_SERVER_FAULT)


class InProcessScorer(AbstractContextManager["InProcessScorer"]):
    """For the tools, which look at single rows in their own process."""

    def __init__(self, settings: ScoringSettings | None = None, encoder: Encoder | None = None) -> None:
        self.settings, self.encoder = settings or unconfigured_settings(), encoder or Encoder()
        self._scorer = Scorer(self.settings)
        self.built_in_for = self._scorer.built_in_for

    def __exit__(self, *exception: object) -> None:
        self._scorer.close()

    def row(self, fields: values.Fields, *, check: bool = True) -> ValidRow:
        """Raises `InvalidRowError`. The check can be left out for a row that a server has accepted."""
        group = self.encoder.group(fields)
        if check:
            self.scores(group)
        return self.row_of(fields, group)

    def row_of(self, fields: values.Fields, group: pb.Group) -> ValidRow:
        return (self._scorer.verifier_for(group) or Verifier).ROW(fields, group, self)

    def scores(self, group: pb.Group) -> Sequence[pb.Score]:
        """Raises what a client would."""
        result = self._scorer.score(group)
        if result.HasField("error"):
            raise exception_for(result.error)
        return result.scores

    def rulings(self, questions: Sequence[Any]) -> list[Any]:
        """For a row that needs the judge, and has been accepted. Raises what a client would."""
        assert self._scorer.ask_judge
        try:
            return self._scorer.ask_judge(questions).result()
        except JudgeFailed as error:
            raise exception_for(pb.GroupError(code=_code_of(error), message=str(error))) from None
