"""The figures at the top of the page, as HTML that needs no script."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from statistics import fmean

import numpy as np

from trackscore_server.metrics.tracking import Counts
from trackscore_tools.report.cards import shorten
from trackscore_tools.report.numbers import fixed, share
from trackscore_tools.report.step import Step
from trackscore_tools.terminal import printable

_BINS, _MOST_RULES = 20, 20
_MEANINGS = {
    "mean reward": "over all rollouts",
    "best of k": "each group's best reward, averaged",
    "no spread": "groups whose rewards are all equal: GRPO learns nothing from them",
    "format ok": "rollouts whose answer was read without fault",
    "IDF1": "identity F1, on the rows' own frames and objects",
    "HOTA": "detection and association, on the rows' own frames and objects",
}


@dataclass(frozen=True)
class Figures:
    rewards: list[float]
    texts: dict[str, str]
    """By heading."""
    counts: dict[str, str]
    """What each share is a share of, by heading."""


def overview(step: Step) -> str:
    kinds = sorted({group.kind for group in step.groups.values()})
    whole = _figures(step, kinds)
    sizes = sorted({len(group.rewards) for group in step.groups.values()}) or [0]
    k = str(sizes[0]) if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"
    tiles = "".join(
        f'<div class="tile" data-figure="{name}"><h3>{f"best of {k}" if name == "best of k" else name}</h3>'
        f"<b>{whole.texts[name]}</b> {whole.counts.get(name, '')}<p>{meaning}</p></div>"
        for name, meaning in _MEANINGS.items()
    )
    lines = [(kind, _figures(step, [kind])) for kind in kinds]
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


def _figures(step: Step, kinds: Sequence[str]) -> Figures:
    groups = [group for group in step.groups.values() if group.kind in kinds]
    rewards = [reward for group in groups for reward in group.rewards]
    totals = [step.summary.by_kind[kind] for kind in kinds]
    scored = sum(total.rollouts for total in totals)
    counts = Counts()
    for kind in kinds:
        counts.add(step.counts[kind])
    well_formed, tied = sum(total.format_ok for total in totals), sum(group.is_tied for group in groups)
    could_tie = sum(len(group.rewards) > 1 for group in groups)
    texts = {
        "groups": f"{len(groups):,}",
        "rollouts": f"{len(rewards):,}",
        "mean reward": fixed(fmean(rewards)),
        "best of k": fixed(fmean(max(group.rewards) for group in groups)),
        "no spread": share(tied, could_tie),
        "format ok": share(well_formed, scored),
        "IDF1": fixed(None if step.imported else counts.idf1),
        "HOTA": fixed(None if step.imported else counts.hota),
    }
    parts = {"no spread": (tied, could_tie), "format ok": (well_formed, scored)}
    return Figures(rewards, texts, {name: f"<small>{a:,} of {b:,}</small>" for name, (a, b) in parts.items()})


def _cells(figures: Figures) -> list[str]:
    """The table has the number of rollouts already."""
    counts = {"no spread": " " + figures.counts["no spread"]}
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
