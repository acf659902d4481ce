"""Results as folders of PNG masks, in the layouts of DAVIS, MeViS and SA-V."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trackscore import InvalidRowError
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import ObjectTrack
from trackscore_tools.datasets.context import CorruptFile, errors_in
from trackscore_tools.datasets.results.base import NoResults, Results, Run, Wanted
from trackscore_tools.datasets.sources.png_masks import encode, read_objects


class PngResults(Results):
    """`VIDEO/FRAME.png` holds object ids. In a folder for each object or expression, masks are binary."""

    keeps_ids = True

    def __init__(self, path: Path) -> None:
        self.folders: defaultdict[str, list[Path]] = defaultdict(list)
        """Those that hold masks, by their own name."""
        self._by_parent: defaultdict[str, list[Path]] = defaultdict(list)
        for folder, _, names in read.walk(path):
            if any(name.lower().endswith(".png") and read.frame_number(name) is not None for name in names):
                self.folders[folder.name].append(folder)
                self._by_parent[folder.parent.name].append(folder)

    def runs(self, wanted: Wanted) -> list[Run]:
        name, expression = Path(wanted.video).name, wanted.metadata.get("expression_id")
        inner = [folder for folder in self._by_parent.get(name, ()) if expression in (None, folder.name)]
        whole = [] if inner or expression is not None else self.folders.get(name, [])
        if len(places := sorted({*whole, *(folder.parent for folder in inner)})) > 1:
            raise InvalidRowError(
                f"both {places[0]} and {places[1]} are for one video: name the folder of one"
            )
        if not places:
            where = name if expression is None else f"{name}/{expression}"
            raise NoResults(f"there are no results for {where!r:.80}: they belong in {where:.80}/FRAME.png")
        tracks = [_track(folder.name, _binary(_files(folder, wanted)), wanted) for folder in inner]
        for folder in whole:
            files = _files(folder, wanted)
            indices = list(files)
            for id_, rles in read_objects(list(files.values()), wanted.size).items():
                tracks.append(_track(str(id_), {indices[place]: rle for place, rle in rles.items()}, wanted))
        return [tracks]


def _files(folder: Path, wanted: Wanted) -> dict[int, Path]:
    """By the place of the row's picture. Raises `CorruptFile`, as the kits stop, if one is missing."""
    pngs, frames = read.numbered(folder, [".png"]), wanted.integers("frame_numbers")
    needed = frames
    if wanted.has_reference:
        # An object's own folder may start where it first appears. No benchmark counts the last frame.
        start = min(pngs) if wanted.rules == "vos" else frames[0] + 1
        needed = [frame for frame in (frames[:-1] if wanted.rules else frames) if frame >= start]
    if missing := [frame for frame in needed if frame not in pngs]:
        raise CorruptFile(
            folder, f"it lacks the masks of {len(missing):,} frames, such as frame {missing[0]}"
        )
    files = {place: pngs[frame] for place, frame in enumerate(frames) if frame in pngs}
    for file in files.values():
        if (size := read.picture_size(file) or (0, 0)) != wanted.size:
            raise CorruptFile(
                file, "the mask is {1} x {0}, and the video {3} x {2}".format(*size, *wanted.size)
            )
    return files


def _binary(files: Mapping[int, Path]) -> dict[int, Any]:
    """Anything but black is the object, as MeViS's kit reads it."""
    rles = {}
    for place, file in files.items():
        with errors_in(file), Image.open(file, formats=["PNG"]) as image:
            rles[place] = encode(np.asarray(image.convert("L")) > 0)
    return rles


def _track(name: str, rles: Mapping[int, Any], wanted: Wanted) -> ObjectTrack:
    return ObjectTrack(name, read.mask_detections(rles, wanted.size, owner=f"object {name}"))
