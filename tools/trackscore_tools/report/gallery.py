"""The chosen rollouts' cards and pictures, within a budget of bytes."""

import json

from trackscore._rows.stored import data_url
from trackscore_server.scoring.in_process import InProcessScorer
from trackscore_tools.files.chats import Picture
from trackscore_tools.report.cards import Cards, Json
from trackscore_tools.report.finding import named_pictures
from trackscore_tools.report.pictures import MEDIA_TYPE, MOST_PIXELS, Thumbnail, thumbnail
from trackscore_tools.report.selection import Rollout
from trackscore_tools.report.step import Step
from trackscore_tools.report.tracking_cards import MOST_FRAMES, Shown
from trackscore_tools.runs.groups import MOST_SHOWN

# The rest of the page, with its list of invalid rows, is smaller than what is left of 10 MB.
BUDGET_BYTES = 9_000_000
_PICTURE_BYTES = 6_000_000
# What a busy photograph takes, as base64.
_BYTES_PER_PIXEL = 0.13
_LEAST_PIXELS = 256 * 144


def script_json(value: object) -> str:
    """JSON that is safe inside a <script> element: with no `<`, nothing in it can end the element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


class Gallery:
    def __init__(self, step: Step, scorer: InProcessScorer) -> None:
        self._finder, self._scorer = step.finder, scorer
        chosen = list(step.selection.chosen())
        wanted = {
            p for _, rollout in chosen for p in named_pictures(rollout.item.record.fields)[:MOST_FRAMES]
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

        def show(place: int, picture: Picture) -> Shown | None:
            if picture not in self.thumbnails:
                self.thumbnails[picture] = thumbnail(self._finder, picture, item.record, self._pixels)
            if not (made := self.thumbnails[picture]):
                return None
            return Shown(
                urls.setdefault(data_url(made.contents, MEDIA_TYPE), len(urls)), made.width, made.height
            )

        # The line is no key: a JSON array may hold all its rows on one.
        key, cards = self._keys.setdefault(id(item), len(self._keys)), Cards(item, self._scorer)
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
