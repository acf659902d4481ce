"""The form in which a benchmark's figures are added up over sequences."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from trackscore_server.arrays import Floats


class Benchmark(NamedTuple):
    name: str
    figures: tuple[str, ...]
    """The names of those that it defines."""
    from_sums: Callable[[Floats], Mapping[str, Floats]] | None = None
    """Its figures, from the total of its tallies' `sums`. Those lie along the last axis, so that many totals
    can be worked out at once. None: the figures are plain means over rollouts, and there are no tallies."""
    may_be_negative: tuple[str, ...] = ()
    """All its other figures lie within 0 to 1."""


class Tally(NamedTuple):
    """What one rollout adds to a benchmark."""

    sums: Floats
    """The first says how much the sequence counts: its frames, its objects, or just 1."""
    is_missing: bool = False
    """Whether there was no answer. The sums then count everything in the sequence as missed."""


class CannotMeasure(Exception):
    """A figure cannot be computed as its field defines it. The message says why."""
