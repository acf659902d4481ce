"""Small datasets: a camera pans over Matplotlib's sample portrait, and the face is tracked.

Run it in the server's environment, which has the encoder:
`python -m tests.models.videos sa-v|cvat FOLDER PICTURE`.
"""

import json
import sys
import zipfile
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco

SIDE, FRAMES, FRAMES_PER_ANNOTATION = 384, 12, 4
FACE = (175, 120, 350, 330)
PANS = {"sav_train": [(0, 0, 10, 0), (120, 100, -10, -8)], "sav_val": [(0, 110, 8, -10), (110, 0, -9, 9)]}


def write_video(path, photograph, left, top, across, down):
    """Gives the part of the photograph that each frame shows."""
    corners = [(left + across * frame, top + down * frame) for frame in range(FRAMES)]
    views = [(x, y, x + SIDE, y + SIDE) for x, y in corners]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=24, width=SIDE, height=SIDE, options={"qmax": "3"})
        for view in views:
            container.mux(stream.encode(av.VideoFrame.from_image(photograph.crop(view))))
        container.mux(stream.encode())
    return views


def write_sa_v(path, photograph, views):
    face = Image.new("L", photograph.size)
    ImageDraw.Draw(face).ellipse(FACE, 1)
    masks = (coco.encode(np.asfortranarray(face.crop(view))) for view in views[::FRAMES_PER_ANNOTATION])
    annotations = {
        "video_id": path.stem,
        "video_height": SIDE,
        "video_width": SIDE,
        "masklet_id": [0],
        "masklet": [[{"size": mask["size"], "counts": mask["counts"].decode()}] for mask in masks],
    }
    path.with_name(f"{path.stem}_manual.json").write_text(json.dumps(annotations))


def write_cvat(path, movie, views):
    boxes = "".join(
        f'<box frame="{frame}" keyframe="{int(frame == 0)}" outside="0" occluded="0" xtl="{FACE[0] - x}" '
        f'ytl="{FACE[1] - y}" xbr="{FACE[2] - x}" ybr="{FACE[3] - y}"/>'
        for frame, (x, y, *_) in enumerate(views)
    )
    task = (
        f"<id>1</id><name>{movie.stem}</name><size>{FRAMES}</size><start_frame>0</start_frame>"
        f"<stop_frame>{FRAMES - 1}</stop_frame><frame_filter/><source>{movie.name}</source>"
        f"<original_size><width>{SIDE}</width><height>{SIDE}</height></original_size>"
    )
    text = f'<meta><task>{task}</task></meta><track id="0" label="face">{boxes}</track>'
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("annotations.xml", f"<annotations>{text}</annotations>")


if __name__ == "__main__":
    layout, folder, photograph = sys.argv[1], Path(sys.argv[2]), Image.open(sys.argv[3])
    if layout == "cvat":
        for name, pan in zip(("pond", "yard"), PANS["sav_train"], strict=True):
            movie = folder / f"clips/{name}.mp4"
            write_cvat(folder / f"exports/{name}.zip", movie, write_video(movie, photograph, *pan))
    else:
        for side, pans in PANS.items():
            for number, pan in enumerate(pans):
                movie = folder / side / f"sav_000/{side}_{number}.mp4"
                write_sa_v(movie, photograph, write_video(movie, photograph, *pan))
