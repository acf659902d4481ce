"""Puts a page together: the report's, and the frame of the viewer's."""

import base64
import hashlib
import json
from html import escape
from importlib.resources import files
from string import Template

from trackscore._rows.stored import data_url
from trackscore_server.verifiers.rows import MOST_PICTURES, Json, ShownPicture
from trackscore_tools.files.chats import Picture
from trackscore_tools.pictures import MEDIA_TYPE, MOST_PIXELS, Thumbnail, named_pictures
from trackscore_tools.report.cards import Cards
from trackscore_tools.report.overview import overview
from trackscore_tools.report.step import Rollout, Step
from trackscore_tools.runs.identity import MOST_SHOWN
from trackscore_tools.terminal import printable

_SHARED_SCRIPTS = ("elements.js", "frames.js", "spans.js", "cards.js", "drawings.js", "enlarge.js")

# The rest of the page, with its list of invalid rows, is smaller than what is left of 10 MB.
BUDGET_BYTES = 9_000_000
_PICTURE_BYTES = 6_000_000
# What a busy photograph takes, as base64.
_BYTES_PER_PIXEL = 0.13
_LEAST_PIXELS = 256 * 144


def make_page(package: str, name: str, scripts: list[str], *, title: str, allow: str, **parts: str) -> str:
    """From NAME.html, NAME.css and `scripts` in a package's assets. `parts` are HTML already.

    `scripts` may also name the style sheets of the libraries among them.
    """
    assets = [(__package__, file) for file in ("cards.css", *_SHARED_SCRIPTS)]
    assets += [(package, file) for file in (*scripts, f"{name}.css")]
    style, script = (
        "".join(_read(owner, file) for owner, file in assets if file.endswith(ending))
        for ending in (".css", ".js")
    )
    # Should any text ever get through as markup, the browser still runs nothing else and loads nothing.
    policy = (
        f"default-src 'none'; {allow}; style-src '{_digest(style)}'; script-src '{_digest(script)}'; "
        "base-uri 'none'; form-action 'none'"
    )
    return Template(_read(package, f"{name}.html")).substitute(
        title=escape(printable(title)), policy=policy, style=style, script=script, **parts
    )


def _read(package: str, name: str) -> str:
    return (files(package) / "assets" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def script_json(value: object) -> str:
    """JSON that is safe inside a <script> element: with no `<`, nothing in it can end the element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


class Gallery:
    """The chosen rollouts' cards and pictures, within a budget of bytes."""

    def __init__(self, step: Step) -> None:
        self._finder = step.finder
        chosen = list(step.selection.chosen())
        wanted = {
            p for _, rollout in chosen for p in named_pictures(rollout.item.record.fields)[:MOST_PICTURES]
        }
        pixels = _PICTURE_BYTES / max(len(wanted), 1) / _BYTES_PER_PIXEL
        self._pixels = min(max(pixels, _LEAST_PIXELS), MOST_PIXELS)
        self.rollouts: list[Json] = []
        self.left_out = 0
        """Chosen rollouts that there was no room for."""
        self.thumbnails: dict[Picture, Thumbnail | None] = {}
        self._rows: dict[int, Json] = {}
        self._urls: dict[str, int] = {}
        self._keys: dict[int, int] = {}
        self._bytes = 0
        for name, rollout in chosen:
            self._add(name, rollout)

    def to_dict(self) -> Json:
        return {"rollouts": self.rollouts, "rows": self._rows, "pictures": list(self._urls)}

    def _add(self, name: str, rollout: Rollout) -> None:
        item, urls = rollout.item, dict(self._urls)

        def show(place: int, picture: Picture) -> ShownPicture | None:
            if picture not in self.thumbnails:
                self.thumbnails[picture] = self._finder.thumbnail(picture, item.record, self._pixels)
            if not (made := self.thumbnails[picture]):
                return None
            return ShownPicture(
                urls.setdefault(data_url(made.contents, MEDIA_TYPE), len(urls)), made.width, made.height
            )

        # The line is no key: a JSON array may hold all its rows on one.
        key, cards = self._keys.setdefault(id(item), len(self._keys)), Cards(item)
        new_row = None if key in self._rows else cards.row(show)
        group = {"group": rollout.group.rewards[:MOST_SHOWN], "flat": rollout.group.is_tied}
        card = {"set": name, "row": key, **cards.rollout(rollout.index), **group}
        cost = len(script_json([card, new_row])) + sum(
            len(url) + 3 for url in urls.keys() - self._urls.keys()
        )
        if self._bytes + cost > BUDGET_BYTES:
            self.left_out += 1
            return
        self._bytes, self._urls = self._bytes + cost, urls
        self.rollouts.append(card)
        if new_row:
            self._rows[key] = new_row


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
        overview="".join(f'<p class="notice">{escape(printable(words))}</p>' for words in step.resumes)
        + overview(step),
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
    if step.summary.has_imported:
        lines.append(
            "IDF1 and HOTA are left out: an imported answer has only a row's few frames and objects, "
            "and a tracker's figures count all its tracks on whole sequences."
        )
    return lines
