"""The figures at the top of the page, as HTML that needs no script."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from statistics import fmean

import numpy as np

from trackscore_server.scoring.registry import row_classes
from trackscore_server.verifiers.rows import shorten
from trackscore_tools.report.step import Step
from trackscore_tools.terminal import printable

NONE = "\N{EN DASH}"
_MOST_DIGITS = 9

_BINS, _MOST_RULES = 20, 20
_POOLED = {name: meaning for kind in row_classes() for name, meaning in kind.POOLED_FIGURES.items()}
_MEANINGS = {
    "mean reward": "over all rollouts",
    "best of k": "each group's best reward, averaged",
    "tied groups": "groups whose rewards are all equal: GRPO learns nothing from them",
    "format ok": "rollouts whose answer was read without fault",
    **_POOLED,
}


def fixed(number: float | None, digits: int = 3, *, whole: float = 1) -> str:
    """With further digits where rounding would make it look like nothing, or like the whole.

    assets/elements.js has the same rule, for the figures that a script writes.

    >>> fixed(0.5), fixed(0.99975), fixed(0.00004), fixed(1)
    ('0.500', '0.9998', '0.00004', '1.000')
    """
    if number is None:
        return NONE
    for shown in range(digits, _MOST_DIGITS + 1):
        if round(number, shown) not in (0, whole):
            return f"{number:.{shown}f}"
    return f"{number:.{digits}f}"


def share(count: int, total: int) -> str:
    return f"{fixed(100 * count / total, 1, whole=100)}%" if total else NONE


@dataclass(frozen=True)
class _TableLine:
    rewards: list[float]
    texts: dict[str, str]
    """By heading."""
    counts: dict[str, str]
    """What each share is a share of, by heading."""


def overview(step: Step) -> str:
    kinds = sorted({group.kind for group in step.groups.values()})
    whole = _figures(step, None)
    sizes = sorted({len(group.rewards) for group in step.groups.values()}) or [0]
    k = str(sizes[0]) if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"
    tiles = "".join(
        f'<div class="tile" data-figure="{name}"><h3>{f"best of {k}" if name == "best of k" else name}</h3>'
        f"<b>{whole.texts[name]}</b> {whole.counts.get(name, '')}<p>{meaning}</p></div>"
        for name, meaning in _MEANINGS.items()
    )
    lines = [(kind, _figures(step, kind)) for kind in kinds]
    by_task = _table(
        ["task", "rewards, 0 to 1", *whole.texts],
        ([escape(printable(kind)), _histogram(figures.rewards), *_cells(figures)] for kind, figures in lines),
    )
    by_task += _verifier_figures(step) + _rules(step)
    return (
        f'<section class="tiles">{tiles}</section>{_invalid_rows(step)}<div class="panels">'
        f'<section class="panel" id="tasks"><h2>Reward by task</h2>{by_task}</section>'
        f'<section class="panel" id="failures"><h2>Format failures</h2>{_failures(step)}</section></div>'
    )


def _figures(step: Step, kind: str | None) -> _TableLine:
    """Of one kind of row, or of all."""
    groups = [group for group in step.groups.values() if kind in (None, group.kind)]
    rewards = [reward for group in groups for reward in group.rewards]
    totals = step.summary.by_kind[kind] if kind else step.summary.all
    pooled = {} if step.summary.has_imported else totals.pooled_figures()
    scored, well_formed, tied = totals.rollouts, totals.format_ok, sum(group.is_tied for group in groups)
    could_tie = sum(len(group.rewards) > 1 for group in groups)
    texts = {
        "groups": f"{len(groups):,}",
        "rollouts": f"{len(rewards):,}",
        "mean reward": fixed(totals.reward / scored),
        "best of k": fixed(fmean(max(group.rewards) for group in groups)),
        "tied groups": share(tied, could_tie),
        "format ok": share(well_formed, scored),
        **{name: fixed(pooled.get(name)) for name in _POOLED},
    }
    parts = {"tied groups": (tied, could_tie), "format ok": (well_formed, scored)}
    return _TableLine(
        rewards, texts, {name: f"<small>{a:,} of {b:,}</small>" for name, (a, b) in parts.items()}
    )


def _cells(figures: _TableLine) -> list[str]:
    """The table has the number of rollouts already."""
    counts = {"tied groups": " " + figures.counts["tied groups"]}
    return [text + counts.get(name, "") for name, text in figures.texts.items()]


def _rules(step: Step) -> str:
    kinds: defaultdict[str, list[str]] = defaultdict(list)
    for kind, rules in sorted(step.rules.items()):
        for words, count in rules.most_common(_MOST_RULES):
            kinds[words].append(kind if len(rules) == 1 else f"{count:,} rollouts of {kind}")
    return "".join(
        f'<p class="means rules"><b>{escape(words)}</b> {escape(printable(", ".join(some)))}</p>'
        for words, some in kinds.items()
        if words
    )


def _table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """The cells are HTML already."""
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in line) + "</tr>" for line in lines)
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _histogram(rewards: Sequence[float]) -> str:
    counts = np.histogram(rewards, _BINS, (0, 1))[0].tolist()
    bars = []
    for index, count in enumerate(counts):
        height = max(count / max(counts) * 24, 1.5 if count else 0)
        bars.append(
            f'<rect x="{index * 7}" y="{24 - height:.1f}" width="6" height="{height:.1f}">'
            f"<title>{index / _BINS:.2f} to {(index + 1) / _BINS:.2f}: {count:,}</title></rect>"
        )
    return f'<svg class="histogram" width="{_BINS * 7}" height="24">{"".join(bars)}</svg>'


def _verifier_figures(step: Step) -> str:
    return "".join(
        f'<p class="means"><b>{escape(printable(kind))}</b> {escape(shorten(printable(figures), 2000))}</p>'
        for kind, figures in step.summary.figures().items()
    )


def _failures(step: Step) -> str:
    totals = step.summary.all
    if not totals.reasons:
        return '<p class="quiet">None.</p>'
    lines = (
        [f"<code>{escape(reason)}</code>", f"{count:,}", share(count, totals.rollouts)]
        for reason, count in totals.reasons.most_common()
    )
    return _table(["reason", "rollouts", "share"], lines)


def _invalid_rows(step: Step) -> str:
    count = step.summary.all.invalid_rows
    if not count:
        return ""
    items = [escape(printable(f"{', '.join(names)}: {error}")) for error, names in step.invalid.items()]
    if more := count - sum(map(len, step.invalid.values())):
        items.append(
            f"and {more:,} more, for which this page has no room; <code>trackscore view</code> lists all"
        )
    return (
        f'<details class="alert" id="invalid"><summary>Invalid rows, left out of the figures: {count:,}'
        f"</summary><ul>{''.join(f'<li>{item}</li>' for item in items)}</ul></details>"
    )
