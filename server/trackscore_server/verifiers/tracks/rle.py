"""Point-in-mask tests straight on COCO run-length masks, with no bitmap.

A row's masks are laid end to end on one line of pixels, so that one binary search serves them all.
"""

from collections.abc import Sequence

import numpy as np

from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.verifiers.base import InvalidRow, check_limit
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.arrays import Bools, Floats, Ints, pixel

# A character of the compressed form is 48 plus five bits of a number, least significant first.
_FIRST_CHARACTER, _MORE, _SIGN, _DIGIT = 48, 0x20, 0x10, 0x1F
# Twelve characters make 60 bits, which cannot overflow.
_MAX_DIGITS = 12
# Decoding takes some 50 bytes a character, so large rows go in batches.
_BATCH_CHARACTERS = 1 << 18


class BadMask(Exception):
    """The mask at `index` has the fault `error`."""

    def __init__(self, index: int, error: InvalidRow | str) -> None:
        super().__init__(error)
        self.index = index
        self.error = InvalidRow(error) if isinstance(error, str) else error


class Masks:
    """Validated masks. Raises `BadMask` for one that is not a whole picture.

    >>> masks = Masks([Mask(height=4, width=5, counts="52207")], Limits())
    >>> masks.contain(np.array([0, 0]), np.array([300.0, 0.0]), np.array([400.0, 0.0])).tolist()
    [True, False]
    """

    def __init__(self, masks: Sequence[Mask], limits: Limits) -> None:
        heights, widths, encoded = _read(masks, limits)
        self._heights, self._widths = np.array(heights, np.int64), np.array(widths, np.int64)
        areas = self._heights * self._widths
        runs, lengths = _decode(encoded)
        last_run = lengths.cumsum() - 1
        self._first_run = last_run - lengths + 1

        # As unsigned numbers, negative runs are too long as well.
        if len(runs) and (wrong := runs.view(np.uint64) > int(areas.max())).any():
            run = int(wrong.argmax())
            fault = "a negative run" if runs[run] < 0 else "a run longer than height x width"
            raise BadMask(int(last_run.searchsorted(run)), f"mask counts hold {fault}")
        self._run_ends = runs.cumsum(out=runs)
        mask_ends = areas.cumsum()
        self._offsets = mask_ends - areas
        if (wrong := self._run_ends[last_run] != mask_ends).any():
            index = int(wrong.argmax())
            total = self._run_ends[last_run[index]] - self._offsets[index]
            raise BadMask(index, f"mask counts sum to {total}, not to height x width = {areas[index]}")

        # Most points miss the span of the foreground, and need no search.
        self._span_starts = self._run_ends[self._first_run]
        self._span_ends = self._run_ends[np.maximum(last_run - lengths % 2, self._first_run)]

    def contain(self, index: Ints, x: Floats, y: Floats) -> Bools:
        """For each i, whether mask `index[i]` holds the grid point (`x[i]`, `y[i]`)."""
        heights = self._heights[index]
        place = self._offsets[index] + pixel(x, self._widths[index]) * heights + pixel(y, heights)
        inside: Bools = (place >= self._span_starts[index]) & (place < self._span_ends[index])
        near = inside.nonzero()[0]
        run = self._run_ends.searchsorted(place[near], side="right") - self._first_run[index[near]]
        inside[near] = run & 1
        return inside


def _read(masks: Sequence[Mask], limits: Limits) -> tuple[list[int], list[int], list[str | Ints]]:
    heights, widths = [], []
    encoded: list[str | Ints] = []
    for index, mask in enumerate(masks):
        height, width, counts, runs = mask.height, mask.width, mask.counts, mask.runs
        try:
            if height < 1 or width < 1:
                raise InvalidRow(f"mask size [{height}, {width}] is not two positive numbers")
            check_limit(height * width, "mask pixels", limit=limits.max_mask_pixels, key="max_mask_pixels")
            size = len(counts) or len(runs)
            check_limit(
                size, "bytes or runs of mask counts", limit=limits.max_mask_bytes, key="max_mask_bytes"
            )
            if not size:
                raise InvalidRow("mask counts are empty")
            if counts and runs:
                raise InvalidRow("the mask has both counts and runs")
            if not counts.isascii():
                raise InvalidRow("mask counts hold a character that COCO RLE does not use")
        except InvalidRow as error:
            raise BadMask(index, error) from None
        heights.append(height)
        widths.append(width)
        encoded.append(counts or np.fromiter(runs, np.int64, size))
    return heights, widths, encoded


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
    if len(parts) == 1:
        return parts[0]
    empty = np.zeros(0, np.int64)
    return np.concatenate([empty, *(p[0] for p in parts)]), np.concatenate([empty, *(p[1] for p in parts)])


def _decompress(strings: Sequence[str], *, first_index: int) -> tuple[Ints, Ints]:
    codes = np.frombuffer("".join(strings).encode("ascii"), np.uint8) - np.uint8(_FIRST_CHARACTER)
    last_character = np.array([len(string) for string in strings]).cumsum() - 1

    def refuse(character: int, fault: str) -> BadMask:
        return BadMask(first_index + int(last_character.searchsorted(character)), f"mask counts {fault}")

    if codes.max() > _MORE | _DIGIT:
        raise refuse(int(codes.argmax()), "hold a character that COCO RLE does not use")
    if (unfinished := codes[last_character] >= _MORE).any():
        raise refuse(last_character[unfinished.argmax()], "end in the middle of a number")

    # Start from each number's last, signed digit, and take in the earlier digits of those that have any.
    more = codes >= _MORE
    tops = (~more).nonzero()[0]
    numbers = ((codes[tops] ^ _SIGN).view(np.int8) - np.int8(_SIGN)).astype(np.int64)
    longer = more[tops - 1].nonzero()[0]
    place = tops[longer] - 1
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
    bounds = np.concatenate(([0], tops.searchsorted(last_character) + 1))
    starts = bounds[:-1]
    first_runs = numbers[starts]
    numbers[starts] = 0
    for parity in (0, 1):
        chain = numbers[parity::2]
        totals = np.concatenate(([0], chain.cumsum()))
        chain_bounds = (bounds + 1 - parity) // 2
        chain[:] = totals[1:] - totals[chain_bounds[:-1]].repeat(chain_bounds[1:] - chain_bounds[:-1])
    numbers[starts] = first_runs
    return numbers, bounds[1:] - starts
