"""Truth that can be scored against, but looks like a converter's mistake."""

from collections import Counter
from collections.abc import Iterator

from trackscore_tools.rows.tracking import TrackingRow, as_place


def suspicions(row: TrackingRow) -> Iterator[tuple[str, str]]:
    """Each finding's name and particulars."""
    if not row.task.geometry.needs_masks:
        for target in row.visible:
            left, top, right, bottom = target.box
            if left == right or top == bottom:
                yield "empty_box", f"{target}: bbox {target.box}"
        return
    if not row.visible:
        return

    shapes = row.shapes
    usual, whose = (
        (row.video_size, "the video")
        if row.video_size
        else (Counter(shapes.sizes).most_common(1)[0][0], "the row's other masks")
    )
    for index, target in enumerate(row.visible):
        if (size := shapes.sizes[index]) != usual:
            yield "mask_size", f"{target}: the mask is {size[1]} x {size[0]}, {whose} {usual[1]} x {usual[0]}"
        if shapes.bounds(index) is None:
            yield "empty_mask", str(target)
        elif target.xy is not None and not ((xy := as_place(target.xy, 2)) and shapes.holds(index, xy)):
            yield "xy_outside_mask", f"{target}: xy {target.xy!r:.60}"
