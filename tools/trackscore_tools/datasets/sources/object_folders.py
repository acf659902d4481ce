"""A video with one folder of black-and-white PNGs for each object, as SA-V and SAM 2 write them."""

from pathlib import Path

from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import CorruptFile, Reading, Track, Video


def read_object_folders(folder: Path, home: Path, annotations_per_second: float, reading: Reading) -> Video:
    """`home` is the folder of its pictures."""
    reading.depend_on(home)
    with read.blaming(folder):
        objects = {name: read.numbered_pngs(folder / name) for name in next(read.walk(folder), ("", []))[1]}
    stems = dict(sorted((frame, png.stem) for pngs in objects.values() for frame, png in pngs.items()))
    if not stems:
        raise CorruptFile(folder, "there is no OBJECT/FRAME.png in it")
    pictures = [home / f"{stem}.jpg" for stem in stems.values()]
    size = read.first_size(home) or read.picture_size(
        next(png for pngs in objects.values() for png in pngs.values())
    )
    if size is None:
        raise CorruptFile(folder, "its first mask is not a file")
    tracks = []
    for name, pngs in objects.items():
        rles = {
            index: read.encode(read.read_labels(pngs[frame], size)[0] > 0)
            for index, frame in enumerate(stems)
            if frame in pngs
        }
        with read.blaming(folder):
            sightings = read.mask_sightings(rles, size, owner=f"object {name}")
        # A hidden object has a black PNG, so a missing one says nothing.
        tracks.append(Track(name, sightings, unknown=set(range(len(stems))) - set(rles)))
    return Video(folder.name, *size, list(stems), pictures, annotations_per_second, tracks)
