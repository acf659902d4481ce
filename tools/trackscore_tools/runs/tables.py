"""A summary's figures as JSON, and as tables for a paper's draft."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from trackscore_tools.runs.figures import Figures, sound_interval
from trackscore_tools.runs.intervals import format_interval
from trackscore_tools.runs.summary import Summary, Totals
from trackscore_tools.terminal import markdown_table, printable


def as_json(summary: Summary) -> dict[str, Any]:
    """`tasks` and `by` hold numbers alone. What else is known of them stands in trees of the same shape."""

    def tree(leaf: Callable[[Totals], Mapping[str, Any]]) -> dict[str, Any]:
        def by_task(kinds: Mapping[str, Totals]) -> dict[str, Any]:
            return {kind: leaf(totals) for kind, totals in sorted(kinds.items())}

        return {
            "tasks": by_task(summary.by_kind),
            "by": {value: by_task(kinds) for value, kinds in sorted(summary.by_value.items())},
        }

    return {
        **tree(_values),
        "intervals": tree(_intervals),
        "counts": tree(_counts),
        "left_out": tree(lambda totals: totals.figures.left_out()),
    }


def _values(totals: Totals) -> dict[str, float]:
    values = totals.figure_means()
    if totals.rollouts:
        values |= {"reward": totals.reward / totals.rollouts, "format_ok": totals.format_ok / totals.rollouts}
    return values


def _intervals(totals: Totals) -> dict[str, tuple[float, float]]:
    intervals = {name: sound_interval(estimate) for name, estimate in totals.figures.estimates().items()}
    return {name: ends for name, ends in (intervals | {"reward": totals.interval()}).items() if ends}


def _counts(totals: Totals) -> dict[str, int]:
    return {
        "rows": totals.rows,
        "invalid_rows": totals.invalid_rows,
        "missing": totals.figures.missing,
        "rollouts": totals.rollouts,
        "videos": totals.by_video.videos,
    }


def as_text(summary: Summary) -> str:
    """The rewards, and then a Markdown table for each task, if a benchmark or a flag calls for those."""
    if not (summary.in_full or any(totals.figures.of_benchmarks for totals in summary.by_kind.values())):
        return str(summary)
    parts = [summary.rewards_in_words()]
    for kind, totals in sorted(summary.by_kind.items()):
        if totals.rollouts:
            parts.append(_table(summary, kind))
        parts.append("\n".join(remarks(kind, totals.figures)))
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(summary: Summary, kind: str) -> str:
    groups = {
        repr(value) if value == "all" else value: kinds[kind]
        for value, kinds in sorted(summary.by_value.items())
        if kind in kinds
    }
    wanted, lines = summary.by_kind[kind].figures.of_benchmarks, []
    intervals = _intervals(summary.by_kind[kind])
    for label, some in (*groups.items(), ("all", summary.by_kind[kind])):
        lines.append((label, some.rows, values := _values(some)))
        if wanted and some.invalid_rows:
            # Beside the count of all the rows, it would pass for their mean.
            values.pop("reward", None)
            intervals.pop("reward", None)
    # A benchmark's figures may stand for some values only, where the others have rows that were not scored.
    found = dict.fromkeys(name for *_, values in lines[::-1] for name in values)
    names = [name for name in found if name not in ("reward", "format_ok") and (not wanted or name in wanted)]
    names.append("reward")
    table = [[kind, "rows", *names]]
    for label, rows, values in lines:
        table.append(
            [label, f"{rows:,}", *(f"{values[name]:.4f}" if name in values else "-" for name in names)]
        )
    if intervals:
        table.append(["95% interval", "", *(format_interval(intervals.get(name)) for name in names)])
    return markdown_table(table)


def remarks(kind: str, figures: Figures) -> Iterator[str]:
    """What a reader of the figures has to know."""
    if count := figures.missing:
        yield printable(f"{kind}: rows whose answer is missing or unreadable, counted as 0: {count:,}")
    yield from left_out_in_words(kind, figures.left_out())


def left_out_in_words(kind: str, reasons: Mapping[str, str]) -> Iterator[str]:
    names: defaultdict[str, list[str]] = defaultdict(list)
    for name, reason in reasons.items():
        names[reason].append(name)
    for reason, some in names.items():
        yield printable(f"{kind}: left out {', '.join(some)}: {reason}")
