"""The account of what a build did."""

import math
import os
from collections import Counter
from collections.abc import Callable

from trackscore_server.verifiers.tracks.formats.qwen import QWEN_LEAST_PIXELS
from trackscore_tools.datasets.annotations import Notes
from trackscore_tools.datasets.resizing import EASYR1_LEAST_PIXELS
from trackscore_tools.datasets.writers import Example
from trackscore_tools.files.chats import pictures_of, videos_of
from trackscore_tools.terminal import format_table, printable


class Ledger:
    def __init__(self, warn: Callable[[str], None], *, for_easyr1: bool) -> None:
        self._warn, self._watches_size = warn, for_easyr1
        self.rows: Counter[tuple[str, str]] = Counter()
        """By kind and side."""
        self.left_out: Counter[str] = Counter()
        self.skipped = 0
        self._missing: set[str] = set()

    def add(self, example: Example, side: str) -> None:
        self.rows[example.kind, side] += 1
        size = example.row.get("answer_size")
        if self._watches_size and size and math.prod(size) < EASYR1_LEAST_PIXELS:
            self._watches_size = False
            self._warn(
                f"warning: --max-side gives pictures of {size[0]} x {size[1]}. EasyR1 enlarges those by "
                "default, and the model then answers in other pixels: "
                f"train with data.min_pixels={QWEN_LEAST_PIXELS}"
            )
        for what, shown, hint in (
            (
                "pictures",
                pictures_of(example.chat),
                "--frames-dir, or --videos-dir for frames of video files",
            ),
            ("videos", videos_of(example.chat), "--videos-dir"),
        ):
            paths = () if what in self._missing else (item.path for item in shown if item.path)
            if absent := next((path for path in paths if not os.path.isfile(path)), None):
                self._missing.add(what)
                self._warn(
                    f"warning: {what} are missing, such as {absent}. "
                    f"Rows name the places where they belong; see {hint}"
                )

    def take(self, notes: Notes) -> None:
        """Empties them."""
        for fault in notes.corrupt:
            self._warn(f"skipped {fault}")
        self.skipped += len(notes.corrupt)
        self.left_out += notes.left_out
        notes.corrupt.clear()
        notes.left_out.clear()

    def count(self, *, kind: str | None = None, side: str | None = None) -> int:
        return sum(n for key, n in self.rows.items() if kind in (None, key[0]) and side in (None, key[1]))

    def describe(self, sides: list[str]) -> str:
        lines = []
        if self.rows:
            table = [["task", *(sides if len(sides) > 1 else ["rows"])]]
            for kind in (*sorted({kind for kind, _ in self.rows}), None):
                table.append([kind or "all", *(f"{self.count(kind=kind, side=side):,}" for side in sides)])
            lines.append(format_table(table))
        lines += (f"left out {printable(what)}: {count:,}" for what, count in self.left_out.most_common())
        if self.skipped:
            lines.append(f"skipped as corrupt: {self.skipped:,}")
        return "\n".join(lines)
