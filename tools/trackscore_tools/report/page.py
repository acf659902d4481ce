"""Puts the page together."""

from html import escape

from trackscore_tools.report.bundle import make_page
from trackscore_tools.report.gallery import Gallery, script_json
from trackscore_tools.report.overview import overview
from trackscore_tools.report.step import Step


def render(step: Step, gallery: Gallery, *, title: str) -> str:
    shown, rollouts = len(gallery.rollouts), step.summary.all.rollouts
    selection = (
        f"A selection of {shown:,} of the {rollouts:,} rollouts: each task's worst and best, "
        "one to a prompt, and some at random. Filters see only these. "
        "<code>trackscore view</code> has them all."
    )
    return make_page(
        __package__,
        "report",
        ["report.js"],
        title=title,
        allow="img-src data:",
        totals=f"{rollouts:,} rollouts in {len(step.groups):,} groups",
        overview=overview(step),
        selection=selection if shown < rollouts else "Every rollout is shown.",
        notes=escape(" ".join(notes(step, gallery))),
        data=script_json(gallery.to_dict()),
    )


def notes(step: Step, gallery: Gallery) -> list[str]:
    """What the page lacks."""
    lines = []
    if missing := list(gallery.thumbnails.values()).count(None):
        lines.append(f"Pictures not found or not readable, and left blank: {missing:,}. See --frames-dir.")
    if gallery.left_out:
        lines.append(f"Rollouts left out to keep the page under 10 MB: {gallery.left_out:,}.")
    if step.imported:
        lines.append(
            "IDF1 and HOTA are left out: an imported answer has only a row's few frames and objects, "
            "and a tracker's figures count all its tracks on whole sequences."
        )
    return lines
