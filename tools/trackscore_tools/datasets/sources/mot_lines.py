"""MOTChallenge's lines, in which its truth and its trackers' results are both written."""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import CorruptFile, Sighting

_COLUMNS = "frame, id, left, top, width, height[, flag, class, visibility]"
# With ten columns, as in MOT15, the last three are a position in the world.
_COLUMNS_WITH_VISIBILITY = 9
# A spreadsheet's error in the first column, such as #N/A or #REF!, is a damaged line and no comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")
_MOST_FRAMES = 1_000_000
UNTRACKED = -1
"""The id of a box that belongs to no track."""


class Line(NamedTuple):
    number: int
    frame: int
    id: int
    box: tuple[float, float, float, float]
    """Left, top, width and height, in pixels that count from 1."""
    flag: float
    """In the truth, 1 for a box that counts. In results, the tracker's confidence."""
    is_hidden: bool

    def sighting(self, size: read.Size) -> Sighting | None:
        left, top, width, height = self.box
        return read.box_sighting(left - 1, top - 1, width, height, size)


def read_lines(file: Path, skip: Callable[[CorruptFile], None]) -> list[Line]:
    """An odd line is given to `skip`. Raises `CorruptFile` if most are."""
    with read.blaming(file):
        texts = enumerate(read.read_text(file).split("\n"), 1)
    rows = [(n, cells) for n, text in texts if (cells := _cells(text.strip())) and not _COMMENT.match(text)]
    if rows and rows[0][1][0].lower().startswith("frame"):
        del rows[0]
    if not rows:
        raise CorruptFile(file, "it holds no boxes")
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    lines, faults = [], []
    for number, cells in rows:
        try:
            lines.append(_line(number, cells, width))
        except ValueError as error:
            faults.append(CorruptFile(f"{file}, line {number}", error))
    if len(faults) >= len(lines):
        raise faults[0]
    for fault in faults:
        skip(fault)
    return lines


def _line(number: int, cells: list[str], width: int) -> Line:
    if len(cells) < 6 or len(cells) != width:
        raise ValueError(f"{len(cells)} columns, not {width if width >= 6 else _COLUMNS}")
    frame, id_, left, top, wide, high, *more = (
        as_number(cell, f"column {n}") for n, cell in enumerate(cells, 1)
    )
    if not (frame.is_integer() and id_.is_integer() and 1 <= frame <= _MOST_FRAMES and id_ >= UNTRACKED):
        raise ValueError(f"frame {cells[0]}, id {cells[1]}: frames count from 1, and ids from 0 or 1")
    if min(wide, high) < 0:
        raise ValueError(f"the box {[left, top, wide, high]} is not left, top, width and height")
    is_hidden = width == _COLUMNS_WITH_VISIBILITY and more[2] == 0
    box = left, top, wide, high
    return Line(number, int(frame), values.as_integer(id_, "the id"), box, more[0] if more else 1, is_hidden)


def _cells(line: str) -> list[str]:
    """Split at whatever a spreadsheet or a script put between the columns."""
    delimiter = next((mark for mark in ";\t," if mark in line), " ")
    try:
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
    except csv.Error:
        cells = [line]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def as_number(text: str, name: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f"{name} is {text[:40]!r}, not a number such as 12.5")
