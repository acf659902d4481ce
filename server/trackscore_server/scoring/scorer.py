"""Turns groups into their results, whichever verifiers they need."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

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
    LimitExceeded,
    Prediction,
    Verifier,
    apply_format_weight,
    check_limit,
)
from trackscore_server.verifiers.defaults import options_for
from trackscore_server.verifiers.rows import ValidRow
from trackscore_server.verifiers.settings import ScoringSettings

log = logging.getLogger(__name__)

_GROUPS_TOGETHER = 32
KeepAlive = Callable[[], None]


class _Unpacked(NamedTuple):
    group: pb.Group
    row: Any
    predictions: list[Prediction]
    oversized: dict[int, int]
    """The size in bytes of each prediction that was withheld, by its index."""
    format_weight: float


class Scorer:
    """Scores groups, from any number of threads. Close it when done."""

    def __init__(self, settings: ScoringSettings | None = None) -> None:
        settings = settings or ScoringSettings()
        self._limits, self._names = settings.limits, verifier_names(settings)
        self._settings = settings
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

    def score(self, group: pb.Group, keep_alive: KeepAlive = lambda: None) -> pb.GroupResult:
        """The group's scores or its error."""
        try:
            if (verifier := self.verifier_for(group)) is None:
                raise InvalidRow(self._why_unknown(group))
            item, context = self._unpack(group), Context(group.details, keep_alive)
            return self._pack(
                item, verifier.score(row=item.row, predictions=item.predictions, context=context)
            )
        except Abandoned:
            raise
        except Exception as error:
            return self._failure(group, error)

    def score_all(
        self, groups: Sequence[pb.Group], keep_alive: KeepAlive = lambda: None
    ) -> Iterator[pb.GroupResult]:
        """The same results as `score` gives, lazily and faster."""
        for start in range(0, len(groups), _GROUPS_TOGETHER):
            window = groups[start : start + _GROUPS_TOGETHER]
            results: dict[int, pb.GroupResult] = {}
            for name, verifier in self._batching.items():
                # Detail is large and slow to build, so such groups go one by one.
                batch = {i: g for i, g in enumerate(window) if not g.details and self.verifier_of(g) == name}
                results |= self._together(verifier, batch, keep_alive)
            for index, group in enumerate(window):
                keep_alive()
                yield results[index] if index in results else self.score(group, keep_alive)

    def close(self) -> None:
        for verifier in {*self.verifiers.values(), *self._plugins.values()}:
            verifier.close()

    def _together(
        self, verifier: BatchVerifier, groups: dict[int, pb.Group], keep_alive: KeepAlive
    ) -> dict[int, pb.GroupResult]:
        """The results by index. A group that is left out has to be scored alone."""
        results, items = {}, {}
        for index, group in groups.items():
            try:
                items[index] = self._unpack(group)
            except InvalidRow as error:
                results[index] = self._failure(group, error)
        if not items:
            return results
        try:
            pairs = [(item.row, item.predictions) for item in items.values()]
            outcomes = verifier.score_together(pairs, Context(keep_alive=keep_alive))
            for (index, item), outcome in zip(items.items(), outcomes, strict=True):
                if isinstance(outcome, InvalidRow):
                    results[index] = self._failure(item.group, outcome)
                else:
                    results[index] = self._pack(item, outcome)
        except Abandoned:
            raise
        except Exception:
            log.exception("scoring %d groups together failed; each is now tried alone", len(items))
        return results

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

    def _unpack(self, group: pb.Group) -> _Unpacked:
        limits = self._limits
        check_limit(
            len(group.predictions),
            "completions in a group",
            limit=limits.max_completions,
            key="max_completions",
        )
        weight = self._settings.format_weight_of(group)
        if fault := format_weight_fault(weight):
            raise InvalidRow(fault)
        kind = group.WhichOneof("row") or ""
        row = self._plugin_row(group)
        if row is None:
            row = getattr(group, kind)
            # The client saw a sign of a mistake, such as a misspelt option, which the originals ignore.
            if group.row_doubt and not options_for(kind, row, self._settings)["original_rewards"]:
                raise InvalidRow(group.row_doubt)
        predictions: list[Prediction] = []
        oversized: dict[int, int] = {}
        for message in group.predictions[:]:
            prediction: Prediction
            if text := text_in(message):
                prediction, size = text, len(text if text.isascii() else text.encode())
            elif message.HasField("tracks"):
                prediction, size = message.tracks, message.tracks.ByteSize()
            else:
                prediction, size = text, message.oversized_bytes
            if size > limits.max_completion_bytes or (size and prediction == ""):
                oversized[len(predictions)], prediction = size, WITHHELD
            predictions.append(prediction)
        return _Unpacked(group, row, predictions, oversized, weight)

    def _pack(self, item: _Unpacked, scores: list[pb.Score]) -> pb.GroupResult:
        limit = self._limits.max_completion_bytes
        for index, size in item.oversized.items():
            score = scores[index]
            score.reward, score.format_ok, score.reason = 0, False, pb.REASON_TOO_LARGE
            score.reason_detail = f"the completion has {size:,} bytes: the limit is {limit:,}"
        apply_format_weight(scores, item.format_weight)
        return pb.GroupResult(id=item.group.id, scores=scores, schema_revision=SCHEMA_REVISION)

    def _failure(self, group: pb.Group, error: Exception) -> pb.GroupResult:
        """This is the one place where exceptions become results."""
        if isinstance(error, InvalidRow):
            code = (
                pb.ERROR_CODE_LIMIT_EXCEEDED
                if isinstance(error, LimitExceeded)
                else pb.ERROR_CODE_INVALID_ROW
            )
            message = str(error)
        else:
            log.error("scoring a group failed", exc_info=error)
            code, message = pb.ERROR_CODE_SERVER_FAULT, f"{type(error).__name__}: {error}"
        # A message can hold millions of empty predictions, so a group over the limit gets no scores.
        count = len(group.predictions)
        return pb.GroupResult(
            id=group.id,
            scores=[pb.Score()] * (count if count <= self._limits.max_completions else 0),
            error=pb.GroupError(code=code, message=message),
            schema_revision=SCHEMA_REVISION,
        )


class InProcessScorer(AbstractContextManager["InProcessScorer"]):
    """For the tools, which look at single rows in their own process."""

    def __init__(self, settings: ScoringSettings | None = None, encoder: Encoder | None = None) -> None:
        self.settings, self.encoder = settings or ScoringSettings(), encoder or Encoder()
        self._scorer = Scorer(self.settings)

    def __exit__(self, *exception: object) -> None:
        self._scorer.close()

    def row(self, fields: values.Fields, *, check: bool = True) -> ValidRow:
        """Raises `InvalidRowError`. The check can be left out for a row that a server has accepted."""
        group = self.encoder.group(fields)
        if check:
            self.scores(group)
        return (self._scorer.verifier_for(group) or Verifier).ROW(fields, group, self)

    def scores(self, group: pb.Group) -> Sequence[pb.Score]:
        """Raises `InvalidRowError`."""
        result = self._scorer.score(group)
        if result.HasField("error"):
            raise exception_for(result.error)
        return result.scores
