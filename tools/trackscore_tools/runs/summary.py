"""Totals of scores by kind of row, with their intervals, and the rules that they were scored under."""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from trackscore import Score
from trackscore._rows import Encoder, values
from trackscore_server.scoring.registry import row_class
from trackscore_server.verifiers.defaults import rewards_in_words
from trackscore_server.verifiers.rows import Pool
from trackscore_tools.rows import UNKNOWN, is_imported, look_up, plain_json, valid_row
from trackscore_tools.runs.figures import Figures, Measured, measure, original_video
from trackscore_tools.runs.identity import video_of
from trackscore_tools.runs.intervals import Interval, VideoMean, format_interval
from trackscore_tools.runs.rollouts import ScoredRecord
from trackscore_tools.terminal import format_table, printable

NO_VALUE = "(none)"
"""What the rows are counted under that lack the field that a summary is divided by."""
_HEADINGS = (
    "verifier",
    "rows",
    "invalid rows",
    "rollouts",
    "mean reward",
    "format ok",
    "reward's 95% interval",
)


@dataclass
class Totals:
    rows: int = 0
    invalid_rows: int = 0
    rollouts: int = 0
    reward: float = 0.0
    format_ok: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    figures: Figures = field(default_factory=Figures)
    by_video: VideoMean = field(default_factory=VideoMean)
    pools: dict[type, Pool] = field(default_factory=dict)

    def add(self, scores: Sequence[Score], video: Hashable) -> None:
        self.rows += 1
        self.invalid_rows += any(score.error for score in scores)
        for score in scores:
            if score.reward is not None:
                self.rollouts += 1
                self.reward += score.reward
                self.format_ok += score.format_ok
                self.by_video.add(video, score.reward)
            if score.reason:
                self.reasons[score.reason] += 1

    def figure_means(self) -> dict[str, float]:
        return {name: estimate.value for name, estimate in self.figures.estimates().items()}

    def add_pool(self, pool: Pool) -> None:
        if type(pool) in self.pools:
            self.pools[type(pool)].add(pool)
        else:
            self.pools[type(pool)] = deepcopy(pool)

    def pooled_figures(self) -> dict[str, float | None]:
        return {name: value for pool in self.pools.values() for name, value in pool.figures().items()}

    def interval(self) -> Interval | None:
        """For the mean reward."""
        return self.by_video.interval(within=(0, 1))


class Summary:
    """Every figure that a command or a page gives for many rollouts comes from here.

    A benchmark's figures are worked out for its rows alone, so ordinary rollouts pay nothing for them. With
    `pooled`, all rows get figures such as HOTA, which take far longer than scoring and need settled records.
    `in_full` keeps every figure by video, for its interval. `by` names a field to divide the rows by.
    """

    def __init__(
        self, encoder: Encoder, *, pooled: bool = False, in_full: bool = False, by: str | None = None
    ) -> None:
        self._encoder, self._pooled, self.in_full, self._by = encoder, pooled, in_full, by
        self.by_kind: defaultdict[str, Totals] = defaultdict(self._new_totals)
        self.by_value: defaultdict[str, defaultdict[str, Totals]] = defaultdict(
            lambda: defaultdict(self._new_totals)
        )
        self.all = Totals()
        """It has no `figures`, which mean different things in different tasks."""
        self.has_imported = False
        """Whether `import` wrote some answers. They lack the other tracks and frames that HOTA counts."""
        self._unreadable = Measured()
        """The fault of the first line that could not be read as a row, and may have been any benchmark's."""

    def add(self, item: ScoredRecord, server: Mapping[str, Any] | None = None) -> None:
        """`server` is as `Client.server_defaults` gives it, for a record that is not settled."""
        measured, video = measure(item, self._encoder, server), video_of(item, self._encoder)
        if measured.benchmark:
            video = original_video(item.record.fields) or video
        pools = []
        if self._pooled and row_class(item.verifier).POOLED_FIGURES and not item.error:
            self.has_imported |= is_imported(item.record.fields)
            pools = [] if self.has_imported else [*map(valid_row(item.record.fields).pool, item.scored_texts)]
        own = self._totals_of(item)
        for totals in own:
            totals.figures.add(measured, video if self.in_full or measured.benchmark else None)
        for totals in (*own, self.all):
            totals.add(item.scores, video)
            for pool in filter(None, pools):
                totals.add_pool(pool)
        self._note_if_unreadable(item)

    def add_unasked(self, item: ScoredRecord) -> None:
        """A row that no model was asked. It is no rollout, but its benchmark is not whole without it."""
        if benchmark := row_class(item.verifier).benchmark_of(item.record.fields):
            for totals in self._totals_of(item):
                totals.figures.add(Measured(benchmark=benchmark, fault="some rows could not be asked"), None)
        self._note_if_unreadable(item)

    def _new_totals(self) -> Totals:
        totals = Totals()
        totals.figures.add(self._unreadable, None)
        return totals

    def _totals_of(self, item: ScoredRecord) -> list[Totals]:
        kind, fields = item.kind, item.record.fields
        if self._by is None:
            return [self.by_kind[kind]]
        found = (
            plain_json(look_up(fields, prefix + self._by)) for prefix in ("", "metadata.", "extra_info.")
        )
        value = next((value for value in found if value is not None), NO_VALUE)
        name = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return [self.by_kind[kind], self.by_value[name][kind]]

    def _note_if_unreadable(self, item: ScoredRecord) -> None:
        if item.verifier == UNKNOWN and not self._unreadable.fault:
            self._unreadable = Measured(
                fault=f"line {item.record.line} is no row, and may have been one of these"
            )
            for kinds in (self.by_kind, *self.by_value.values()):
                for totals in kinds.values():
                    totals.figures.add(self._unreadable, None)

    def __str__(self) -> str:
        return self.rewards_in_words([f"{kind}: {figures}" for kind, figures in self.figures().items()])

    def rewards_in_words(self, notes: Sequence[str] = ()) -> str:
        lines = [list(_HEADINGS)]
        for kind, totals in (*sorted(self.by_kind.items()), ("all", self.all)):
            count = totals.rollouts
            rates = (
                [f"{totals.reward / count:.4f}", f"{totals.format_ok / count:.1%}"] if count else ["-", "-"]
            )
            counts = (f"{number:,}" for number in (totals.rows, totals.invalid_rows, count))
            lines.append([printable(kind), *counts, *rates, format_interval(totals.interval())])
        if failures := ", ".join(f"{reason} {count:,}" for reason, count in self.all.reasons.most_common()):
            notes = [*notes, f"format failures: {failures}"]
        return "\n".join([format_table(lines), *map(printable, notes)])

    def figures(self) -> dict[str, str]:
        """The mean of each figure, in words, for each kind that has any."""
        means = {kind: totals.figure_means() for kind, totals in sorted(self.by_kind.items())}
        return {
            kind: ", ".join(f"{name} {mean:.4f}" for name, mean in named.items())
            for kind, named in means.items()
            if named
        }


class RulesInForce:
    """For a summary: which rewards the rows got, and how many of them set aside a flag."""

    def __init__(self, encoder: Encoder) -> None:
        self._flags = encoder.defaults
        self._rows: Counter[bool] = Counter()
        """By whether they got the original rewards."""
        self._overriding: Counter[str] = Counter()

    def add(self, item: ScoredRecord, server: Mapping[str, Any] | None) -> None:
        """`server` is as `Client.server_defaults` gives it."""
        if item.error or server is None:
            return
        own = values.get(item.record.fields, "original_rewards")
        self._rows[bool(server["original"] if own is None else own)] += 1
        for name, flag in self._flags.items():
            value = values.plain(values.get(item.record.fields, name))
            if value is not None and (tuple(value) if isinstance(value, list) else value) != flag:
                self._overriding[name] += 1

    def lines(self) -> list[str]:
        kinds = [
            rewards_in_words(is_original) + (f" on {_rows(count)}" if len(self._rows) > 1 else "")
            for is_original, count in self._rows.most_common()
        ]
        overrides = [
            f"--{name.replace('_', '-')} was overridden on {_rows(count)}, by the row's own {name}"
            for name, count in self._overriding.items()
        ]
        return [f"scored with {', and '.join(kinds)}", *overrides] if kinds else []


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
