"""Overlaps of time spans, the measures of temporal grounding. A span is (start, end), with start < end."""

from collections.abc import Iterable, Sequence

Span = tuple[float, float]


def tiou(one: Span, other: Span) -> float:
    """Their overlap, over the distance from the earlier start to the later end.

    >>> tiou((0, 6), (4, 10))
    0.2
    """
    shared = min(one[1], other[1]) - max(one[0], other[0])
    return shared / (max(one[1], other[1]) - min(one[0], other[0])) if shared > 0 else 0.0


def merge(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap or touch joined."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def set_iou(*, truth: Sequence[Span], predicted: Sequence[Span]) -> float:
    """The time that both cover, over the time that either does; 1 if both are empty. Each must be merged.

    >>> set_iou(truth=[(0, 4), (6, 10)], predicted=[(2, 8)])
    0.4
    """
    if len(truth) == len(predicted) == 1:
        return tiou(truth[0], predicted[0])
    shared, first, second = 0.0, 0, 0
    while first < len(truth) and second < len(predicted):
        (true_start, true_end), (start, end) = truth[first], predicted[second]
        shared += max(min(true_end, end) - max(true_start, start), 0)
        # The one that ends first can meet no later span of the other.
        first, second = (first + 1, second) if true_end < end else (first, second + 1)
    either = sum(end - start for start, end in merge([*truth, *predicted]))
    return min(shared / either, 1.0) if either else 1.0
