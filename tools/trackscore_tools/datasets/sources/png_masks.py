"""Videos whose masks are PNG files: one of object ids for each frame, or one folder for each object."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco
from scipy.ndimage import binary_dilation, binary_erosion

from trackscore_server.arrays import Bools
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import ObjectTrack, Size, Video
from trackscore_tools.datasets.context import CorruptFile, ReadContext, errors_in
from trackscore_tools.pictures import upright

_WHITE = 255
_RIM_PIXELS = 4


def read_label_folder(folder: Path, pictures_dir: Path, annotations_per_second: float) -> Video:
    """As DAVIS has them: `FRAME.png`, in which each pixel's value is an object's id."""
    with errors_in(folder):
        pngs = read.numbered(folder, [".png"])
        video = _without_tracks(folder, pngs, pictures_dir, annotations_per_second)
        video.tracks = [
            ObjectTrack(str(id_), read.mask_detections(rles, video.size, owner=f"object {id_}"))
            for id_, rles in sorted(read_objects(list(pngs.values()), video.size).items())
        ]
    return video


def read_object_folders(
    folder: Path, pictures_dir: Path, annotations_per_second: float, context: ReadContext
) -> Video:
    """As SA-V and SAM 2 write them: `OBJECT/FRAME.png`, in black and white."""
    context.depend_on(pictures_dir)
    with errors_in(folder):
        objects = {
            name: read.numbered(folder / name, [".png"]) for name in next(read.walk(folder), ("", []))[1]
        }
        by_frame = dict(sorted(item for pngs in objects.values() for item in pngs.items()))
        if not by_frame:
            raise ValueError("there is no OBJECT/FRAME.png in it")
        video = _without_tracks(folder, by_frame, pictures_dir, annotations_per_second)
        video.tracks = [_read_track(name, pngs, video) for name, pngs in objects.items()]
    return video


def _without_tracks(
    folder: Path, pngs: Mapping[int, Path], pictures_dir: Path, annotations_per_second: float
) -> Video:
    """`pngs` has a mask for each frame. The size is that of the pictures, or else of the first mask."""
    if not (size := read.first_size(pictures_dir) or read.picture_size(pngs[min(pngs)])):
        raise ValueError("its first mask is not a file")
    pictures = [pictures_dir / f"{png.stem}.jpg" for png in pngs.values()]
    return Video(folder.name, size, list(pngs), pictures, annotations_per_second, [])


def _read_track(name: str, pngs: Mapping[int, Path], video: Video) -> ObjectTrack:
    rles = {
        index: encode(_read_labels(pngs[frame], video.size)[0] > 0)
        for index, frame in enumerate(video.frames)
        if frame in pngs
    }
    # A hidden object has a black PNG, so a missing one says nothing.
    unknown = set(range(len(video.frames))) - set(rles)
    return ObjectTrack(name, read.mask_detections(rles, video.size, owner=f"object {name}"), unknown)


def read_objects(pngs: Sequence[Path], size: Size) -> dict[int, dict[int, Any]]:
    """For each id, its RLE by the place of the frame. Raises `CorruptFile`."""
    rles: defaultdict[int, dict[int, Any]] = defaultdict(dict)
    # Smoothing a mask's edges makes new greys, which lie in a rim round an object and are none themselves.
    real: set[int] = set()
    for index, png in enumerate(pngs):
        labels, is_palette = _read_labels(png, size)
        ids = np.unique(labels[labels > 0]).astype(int).tolist()
        if not is_palette and _WHITE in ids and len(ids) > 1:
            raise CorruptFile(
                png, "the mask has white and other greys, so its ids are lost; use a palette PNG"
            )
        if not real.issuperset(ids):
            real.update(ids if is_palette else set(ids) - _rims(labels, ids))
        for id_ in ids:
            rles[1 if id_ == _WHITE and not is_palette else id_][index] = encode(labels == id_)

    if _WHITE in rles:
        # In a palette it marks the void between objects. With no other index, it is a black-and-white mask.
        white = rles.pop(_WHITE)
        return dict(rles) or {1: white}
    if smoothed := sorted(rles.keys() - real - ({1} if _WHITE in real else set())):
        greys = ", ".join(map(str, smoothed[:8]))
        raise CorruptFile(
            pngs[0].parent,
            f"the greys {greys} only ever rim another object: its edges were smoothed, and must not be",
        )
    return dict(rles)


def _rims(labels: NDArray[Any], ids: list[int]) -> set[int]:
    """The values that are nowhere three pixels thick, and lie only round the objects that are."""
    thin = {id_ for id_ in ids if not binary_erosion(labels == id_).any()} if len(ids) > 1 else set()
    if not thin:
        return thin
    near = binary_dilation(np.isin(labels, list(set(ids) - thin)), np.ones((3, 3), bool), _RIM_PIXELS)
    return {id_ for id_ in thin if near[labels == id_].all()}


def _read_labels(path: Path, size: Size) -> tuple[NDArray[Any], bool]:
    """A PNG's stored values at the video's `size`, and whether they index a palette. Raises `CorruptFile`."""
    with errors_in(path), Image.open(path, formats=["PNG"]) as stored:
        image = upright(stored)
        read.check_shape((image.height, image.width), size, "the mask is")
        labels = np.asarray(image.resize(size[::-1], Image.Resampling.NEAREST))
        if labels.ndim == 3:
            if image.mode.startswith("RGB") and (labels[..., :3] != labels[..., :1]).any():
                raise ValueError("the mask was converted to RGB, which loses its ids; use the palette PNG")
            labels = labels[..., 0]
        return labels, image.mode == "P"


def encode(bitmap: Bools) -> Any:
    return coco.encode(np.asfortranarray(bitmap, np.uint8))
