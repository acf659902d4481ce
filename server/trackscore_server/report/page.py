"""Puts the page together."""

import base64
import hashlib
from html import escape
from importlib.resources import files
from string import Template

from trackscore_server.report.gallery import Gallery, script_json
from trackscore_server.report.overview import overview
from trackscore_server.report.step import Step
from trackscore_server.terminal import printable


def render(step: Step, gallery: Gallery, *, title: str) -> str:
    style, script = _asset("report.css"), "".join(map(_asset, ("frames.js", "spans.js", "report.js")))
    # Should any text ever get through as markup, the browser still runs nothing else and loads nothing.
    policy = (
        f"default-src 'none'; img-src data:; style-src '{_digest(style)}'; script-src '{_digest(script)}'; "
        "base-uri 'none'; form-action 'none'"
    )
    return Template(_asset("report.html")).substitute(
        title=escape(printable(title)),
        policy=policy,
        style=style,
        script=script,
        totals=f"{step.summary.all.rollouts:,} rollouts in {len(step.groups):,} groups",
        overview=overview(step),
        notes=escape(" ".join(notes(gallery))),
        data=script_json(gallery.to_dict()),
    )


def notes(gallery: Gallery) -> list[str]:
    """What the page lacks."""
    lines = []
    if gallery.missing:
        lines.append(
            f"Pictures not found or not readable, and left blank: {len(gallery.missing):,}. See --frames-dir."
        )
    if gallery.left_out:
        lines.append(f"Rollouts left out to keep the page under 10 MB: {gallery.left_out:,}.")
    return lines


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
