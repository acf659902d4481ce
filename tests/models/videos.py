"""A small dataset laid out as SA-V: a camera pans over Matplotlib's sample portrait, and the face is tracked.

Run it in the server's environment, which has the encoder: `python -m tests.models.videos FOLDER PICTURE`.
"""

import json
import sys
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco

SIDE, FRAMES, FRAMES_PER_ANNOTATION = 384, 12, 4
FACE = (175, 120, 350, 330)
PANS = {"sav_train": [(0, 0, 10, 0), (120, 100, -10, -8)], "sav_val": [(0, 110, 8, -10), (110, 0, -9, 9)]}


def write_video(path, photograph, left, top, across, down):
    face = Image.new("L", photograph.size)
    ImageDraw.Draw(face).ellipse(FACE, 1)
    corners = [(left + across * frame, top + down * frame) for frame in range(FRAMES)]
    views = [(x, y, x + SIDE, y + SIDE) for x, y in corners]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=24, width=SIDE, height=SIDE, options={"qmax": "3"})
        for view in views:
            container.mux(stream.encode(av.VideoFrame.from_image(photograph.crop(view))))
        container.mux(stream.encode())
    masks = (coco.encode(np.asfortranarray(face.crop(view))) for view in views[::FRAMES_PER_ANNOTATION])
    annotations = {
        "video_id": path.stem,
        "video_height": SIDE,
        "video_width": SIDE,
        "masklet_id": [0],
        "masklet": [[{"size": mask["size"], "counts": mask["counts"].decode()}] for mask in masks],
    }
    path.with_name(f"{path.stem}_manual.json").write_text(json.dumps(annotations))


if __name__ == "__main__":
    folder, picture = map(Path, sys.argv[1:])
    for side, pans in PANS.items():
        for number, pan in enumerate(pans):
            write_video(folder / side / f"sav_000/{side}_{number}.mp4", Image.open(picture), *pan)
