"""Point-in-mask tests straight on COCO run-length masks, with no bitmap.

A row's masks are laid end to end on one line of pixels, so that one binary search serves them all.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.arrays import GRID, Bools, Floats, Ints, integers, pixel, stretches
from trackscore_server.metrics.masks import Runs
from trackscore_server.verifiers.base import InvalidRow, check_limit
from trackscore_server.verifiers.settings import Limits

# A character of the compressed form is 48 plus five bits of a number, least significant first.
_FIRST_CHARACTER, _MORE, _SIGN, _DIGIT = 48, 0x20, 0x10, 0x1F
_AS_LAST_DIGIT = bytes((((byte - _FIRST_CHARACTER) & _DIGIT ^ _SIGN) - _SIGN) & 0xFF for byte in range(256))
_EARLIER_DIGITS = bytes(range(_FIRST_CHARACTER + _MORE, 256))
# Twelve characters make 60 bits, which cannot overflow.
_MAX_DIGITS = 12
# Decoding takes some 50 bytes a character, so large rows go in batches.
_BATCH_CHARACTERS = 1 << 18
_FOREIGN = "hold a character that COCO RLE does not use"


class BadShape(Exception):
    """The true mask or box at `index` has the fault `error`."""

    def __init__(self, index: int, error: InvalidRow | str) -> None:
        super().__init__(error)
        self.index = index
        self.error = InvalidRow(error) if isinstance(error, str) else error


class Masks:
    """Validated masks. Raises `BadShape` for one that is not a whole picture.

    >>> masks = Masks([Mask(height=4, width=5, counts="52207")], Limits())
    >>> masks.contain(np.array([0, 0]), np.array([300.0, 0.0]), np.array([400.0, 0.0])).tolist()
    [True, False]
    """

    def __init__(self, masks: Sequence[Mask], limits: Limits) -> None:
        heights, widths, encoded = _read(masks, limits)
        self._heights, self._widths = integers(heights), integers(widths)
        self._only_size = (heights[0], widths[0]) if len({*heights}) == len({*widths}) == 1 else None
        areas = self._heights * self._widths
        runs, lengths = _decode(encoded)
        self._last_run = last_run = lengths.cumsum() - 1
        self._first_run = last_run - lengths + 1

        # As unsigned numbers, negative runs are too long as well.
        if len(runs) and (wrong := runs.view(np.uint64) > int(areas.max())).any():
            run = int(wrong.argmax())
            fault = "a negative run" if runs[run] < 0 else "a run longer than height x width"
            raise BadShape(int(last_run.searchsorted(run)), f"mask counts hold {fault}")
        self._run_ends = runs.cumsum(out=runs)
        mask_ends = areas.cumsum()
        self._offsets = mask_ends - areas
        if (wrong := self._run_ends[last_run] != mask_ends).any():
            index = int(wrong.argmax())
            total = self._run_ends[last_run[index]] - self._offsets[index]
            raise BadShape(index, f"mask counts sum to {total}, not to height x width = {areas[index]}")

        # Most points miss the span of the foreground, and need no search.
        self._span_starts = self._run_ends[self._first_run]
        self._span_ends = self._run_ends[np.maximum(last_run - lengths % 2, self._first_run)]

    @property
    def first_size(self) -> tuple[int, int] | None:
        """The first mask's height and width."""
        return (int(self._heights[0]), int(self._widths[0])) if len(self._heights) else None

    @cached_property
    def runs(self) -> Runs:
        # Background comes first, so the foreground is every second run.
        counts = (self._last_run - self._first_run + 1) // 2
        before = 2 * stretches(np.zeros_like(counts), counts) + self._first_run.repeat(counts)
        offsets = self._offsets.repeat(counts)
        starts, stops = self._run_ends[before] - offsets, self._run_ends[before + 1] - offsets
        if not (filled := stops > starts).all():
            counts = np.bincount(np.arange(len(counts)).repeat(counts)[filled], minlength=len(counts))
            starts, stops = starts[filled], stops[filled]
        return Runs(starts, stops, np.append(counts, 0))

    @cached_property
    def pixel_boxes(self) -> Ints:
        """The tightest box round each mask, as a column whose right and bottom lie just outside it."""
        return self.runs.bounds(self._heights)

    @cached_property
    def boxes(self) -> Floats:
        """The same on the grid. An empty mask's is all 0."""
        boxes: Floats = self.pixel_boxes * GRID / np.array([self._widths, self._heights] * 2)
        return boxes

    def contain(self, index: Ints, x: Floats, y: Floats) -> Bools:
        """For each i, whether mask `index[i]` holds the grid point (`x[i]`, `y[i]`)."""
        heights, widths = self._only_size or (self._heights[index], self._widths[index])
        place = pixel(x, widths)
        place *= heights
        place += pixel(y, heights)
        place += self._offsets[index]
        inside: Bools = (place >= self._span_starts[index]) & (place < self._span_ends[index])
        near = inside.nonzero()[0]
        # In order, each search retraces the last one's steps, which more than pays for the sort.
        near = near[place[near].argsort()]
        run = self._run_ends.searchsorted(place[near], side="right") - self._first_run[index[near]]
        inside[near] = run & 1
        return inside


def _read(masks: Sequence[Mask], limits: Limits) -> tuple[list[int], list[int], list[str | Ints]]:
    heights, widths = [mask.height for mask in masks], [mask.width for mask in masks]
    encoded: list[str | Ints] = []
    checked_size = None
    try:
        for mask, size in zip(masks, zip(heights, widths, strict=True), strict=True):
            if size != checked_size:
                _check_size(*size, limits)
                checked_size = size
            counts = mask.counts
            length = len(counts) or len(mask.runs)
            if not 0 < length <= limits.max_mask_bytes:
                check_limit(
                    length, "bytes or runs of mask counts", limit=limits.max_mask_bytes, key="max_mask_bytes"
                )
                raise InvalidRow("mask counts are empty")
            if not counts.isascii():
                raise InvalidRow(f"mask counts {_FOREIGN}")
            encoded.append(counts or integers(mask.runs[:]))
    except InvalidRow as error:
        raise BadShape(len(encoded), error) from None
    return heights, widths, encoded


def _check_size(height: int, width: int, limits: Limits) -> None:
    if height < 1 or width < 1:
        raise InvalidRow(f"mask size [{height}, {width}] is not two positive numbers")
    check_limit(height * width, "mask pixels", limit=limits.max_mask_pixels, key="max_mask_pixels")


def _decode(encoded: Sequence[str | Ints]) -> tuple[Ints, Ints]:
    """All masks' runs, end to end, and how many each mask has."""
    parts: list[tuple[Ints, Ints]] = []
    batch: list[str] = []
    characters = 0
    for index, item in enumerate(encoded):
        if batch and (characters > _BATCH_CHARACTERS or not isinstance(item, str)):
            parts.append(_decompress(batch, first_index=index - len(batch)))
            batch, characters = [], 0
        if isinstance(item, str):
            batch.append(item)
            characters += len(item)
        else:
            parts.append((item, np.array([len(item)])))
    if batch:
        parts.append(_decompress(batch, first_index=len(encoded) - len(batch)))
    if len(parts) == 1 and batch:
        return parts[0]
    empty = np.zeros(0, np.int64)
    return np.concatenate([empty, *(p[0] for p in parts)]), np.concatenate([empty, *(p[1] for p in parts)])


def _decompress(strings: Sequence[str], *, first_index: int) -> tuple[Ints, Ints]:
    text = "".join(strings).encode("ascii")
    codes = np.frombuffer(text, np.uint8) - np.uint8(_FIRST_CHARACTER)
    last_character = np.array([len(string) for string in strings]).cumsum() - 1

    def refuse(character: int, fault: str) -> BadShape:
        return BadShape(first_index + int(last_character.searchsorted(character)), f"mask counts {fault}")

    if codes.max() > _MORE | _DIGIT:
        raise refuse(int(codes.argmax()), _FOREIGN)
    if (unfinished := codes[last_character] >= _MORE).any():
        raise refuse(last_character[unfinished.argmax()], "end in the middle of a number")

    # Start from each number's last, signed digit, and take in the earlier digits of those that have any.
    more = codes >= _MORE
    padded = np.frombuffer(b"\0\0" + text.translate(_AS_LAST_DIGIT, _EARLIER_DIGITS), np.int8).astype(
        np.int64
    )
    numbers = padded[2:]
    earlier = more.nonzero()[0]
    before_last = (~more[earlier + 1]).nonzero()[0]
    place = earlier[before_last]
    longer = place - before_last
    for _ in range(_MAX_DIGITS - 1):
        if not len(longer):
            break
        numbers[longer] = numbers[longer] * 32 + (codes[place] & _DIGIT)
        place -= 1
        going_on = more[place]
        longer, place = longer[going_on], place[going_on]
    if len(longer):
        raise refuse(place[0], "hold a number that is too long")

    # From a mask's fourth run on, a number is the difference from the run two before.
    bounds = np.concatenate(([0], last_character + 1 - earlier.searchsorted(last_character)))
    starts = bounds[:-1]
    first_runs = numbers[starts]
    numbers[starts] = 0
    for parity in (0, 1):
        # The padding puts a 0 before each chain. The sum that a mask inherits is then taken off again.
        totals = padded[parity::2].cumsum()
        chain_bounds = (bounds + (1 - parity)) >> 1
        inherited = totals[chain_bounds[:-1]].repeat(chain_bounds[1:] - chain_bounds[:-1])
        np.subtract(totals[1:], inherited, out=numbers[parity::2])
    numbers[starts] = first_runs
    return numbers, bounds[1:] - starts
