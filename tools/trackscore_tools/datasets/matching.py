"""Holds every source's annotations against the pictures that are really there."""

from collections.abc import Collection, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import median

from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import CorruptFile, Reading, Video


def match_pictures(video: Video, reading: Reading) -> None:
    """Finds each frame's picture, whatever its digits or ending, and drops the frames that have none.

    A video with no picture at all stays as it is: its rows name the places where they belong.
    Raises `CorruptFile` if the pictures are of other frames, or of another shape.
    """
    if video.movie or not video.pictures:
        return
    by_stem = cache(lambda folder: {path.stem: path for path in read.listed(folder)})
    by_number = cache(read.numbered)

    def find(path: Path) -> Path | None:
        if path.is_file():
            return path
        number = read.frame_number(path)
        return by_stem(path.parent).get(path.stem) or (
            None if number is None else by_number(path.parent).get(number)
        )

    found = {index: path for index, wanted in enumerate(video.pictures) if (path := find(wanted))}
    folder = video.pictures[0].parent
    if not found:
        # Frames that are extracted are only those that earlier rows used.
        if by_stem(folder) and not video.is_extracted:
            raise CorruptFile(
                folder, f"none of its pictures is of an annotated frame, such as {video.pictures[0].name}"
            )
        return
    check_shapes(video, [found[min(found)]])
    video.pictures = [found.get(index, wanted) for index, wanted in enumerate(video.pictures)]
    if (missing := len(video.pictures) - len(found)) and not video.is_extracted:
        reading.leave_out("annotated frames that have no picture", missing)
        keep_frames(video, list(found))


def check_shapes(video: Video, pictures: Sequence[Path]) -> None:
    """A picture may be scaled, since rows are on the grid. Raises `CorruptFile` for one of another shape."""
    for picture in pictures:
        if size := read.picture_size(picture):
            read.check_shape(picture, size, (video.height, video.width), "it is")


def keep_one_size(video: Video, used: Collection[int], reading: Reading) -> bool:
    """Drops the frames at another size, if the pictures change size. It says whether it did.

    A mask has a size of its own, but a box does not say in which picture's pixels it is. The ends and the
    `used` frames are looked at first, since opening all of a dataset's pictures would take hours.
    """
    if all(seen.mask is not None for track in video.tracks for seen in track.sightings.values()):
        return False
    size_of = cache(lambda index: read.picture_size(video.pictures[index]))
    every = range(len(video.pictures))
    if len({size_of(index) for index in (*every[:1], *used, *every[-1:])} - {None}) < 2:
        return False
    sizes = list(dict.fromkeys(filter(None, map(size_of, every))))
    kept = (video.height, video.width) if (video.height, video.width) in sizes else sizes[0]
    indices = [index for index in every if size_of(index) == kept]
    other = next(size for size in sizes if size != kept)
    reading.leave_out(
        f"frames of {video.name} whose size changes from {kept[1]} x {kept[0]} to {other[1]} x {other[0]}",
        len(every) - len(indices),
    )
    keep_frames(video, indices)
    return True


def keep_frames(video: Video, indices: Sequence[int]) -> None:
    """Drops every other frame, so that no row can say anything about it."""
    new = {old: place for place, old in enumerate(indices)}
    for track in video.tracks:
        track.sightings = {new[old]: seen for old, seen in track.sightings.items() if old in new}
        track.unknown = {new[old] for old in track.unknown if old in new}
        track.covered = {new[old] for old in track.covered if old in new}
    video.frames, video.pictures = [video.frames[i] for i in indices], [video.pictures[i] for i in indices]
    video.places = [video.places[i] for i in indices] if video.places else ()
    video.annotations_per_second /= median([later - earlier for earlier, later in pairwise(indices)] or [1])
