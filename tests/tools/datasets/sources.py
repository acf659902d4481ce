"""Small made-up datasets in each format, and the commands run on them in this process."""

import contextlib
import io
import json
import re
import warnings
from typing import NamedTuple

import av
import numpy as np
from PIL import Image
from pycocotools import mask as coco

from trackscore_tools.cli import main

HEIGHT, WIDTH = 48, 80


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


def run(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as refusal:
            status = refusal.code
    return Result(status, out.getvalue(), err.getvalue())


def build(*arguments):
    result = run("build", *arguments)
    assert result.status == 0, result.err
    assert result.rows
    return result.rows


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def ring(step):
    """It moves right. Its centroid and the centre of its box are both outside it."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    distance = np.hypot(x - 14 - step, y - 14)
    return (distance > 6) & (distance < 11)


def block(step):
    """It appears at step 2, and is hidden again at step 5."""
    bitmap = np.zeros((HEIGHT, WIDTH), bool)
    bitmap[32:44, 60 - step : 72 - step] = step >= 2 and step != 5
    return bitmap


def rle(bitmap):
    encoded = coco.encode(np.asfortranarray(bitmap, np.uint8))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def decode(mask):
    # pycocotools uses a numpy interface that is on its way out.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return coco.decode(mask).astype(bool)


def holds(bitmap, xy):
    height, width = bitmap.shape
    return bitmap[min(int(xy[1] / 1000.0 * height), height - 1), min(int(xy[0] / 1000.0 * width), width - 1)]


def pictures(row):
    [message] = row["responses_create_params"]["input"]
    return [part["image_url"] for part in message["content"] if part["type"] == "input_image"]


def prompt(row):
    parts = row["responses_create_params"]["input"][-1]["content"]
    return "".join(part.get("text", "") for part in parts)


def prompt_gives(row, *numbers):
    """Whether one line of the prompt holds just these numbers, in any words."""
    return any(re.findall(r"\d+", line) == list(map(str, numbers)) for line in prompt(row).splitlines())


def sa_v_json(folder, name="sav_1", kind="manual", shapes=(ring, block), steps=10):
    fields = {
        "video_id": name,
        "video_height": float(HEIGHT),
        "video_width": float(WIDTH),
        "masklet": [[rle(shape(step)) for shape in shapes] for step in range(steps)],
        "masklet_id": list(range(len(shapes))),
    }
    return write_json(folder / f"{name}_{kind}.json", fields)


def movie(path, frames=40, size=(HEIGHT, WIDTH), rotation=0):
    """Frame n is grey, with the value 5n. A film to be turned is white along its right edge."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=24, options={"qmin": "1", "qmax": "1"})
        stream.height, stream.width = size
        if rotation:
            stream.set_display_rotation(rotation)
        for number in range(frames):
            picture = np.full((*size, 3), 5 * number, np.uint8)
            if rotation:
                picture[:, -16:] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())


def palette_png(labels):
    image = Image.fromarray(labels.astype(np.uint8))
    # One colour for every id: only the indices tell them apart.
    image.putpalette([0, 0, 0] + [128, 0, 0] * 255)
    return image


def davis(root, name="toy", numbers=range(10), with_pictures=True):
    for step, number in enumerate(numbers):
        labels = ring(step) + 2 * block(step)
        labels[-2:] = 255
        save(palette_png(labels), root / "Annotations/480p" / name / f"{number:05d}.png")
        if with_pictures:
            picture = Image.fromarray((ring(step) * 255).astype(np.uint8)).convert("RGB")
            save(picture, root / "JPEGImages/480p" / name / f"{number:05d}.jpg")
    return root


def expressions(path, name="toy", **ids):
    listed = {str(n): {"exp": text, "obj_id": id_} for n, (text, id_) in enumerate(ids.items())}
    return write_json(path, {"videos": {name: {"expressions": listed}}})


def sa_co(steps=10):
    def track(id_, category, shape):
        masks = [rle(shape(step)) if shape(step).any() else None for step in range(steps)]
        return {"id": id_, "video_id": 7, "category_id": category, "iscrowd": 0, "segmentations": masks}

    names = [f"clip/{4 * step:05d}.jpg" for step in range(steps)]
    return {
        "videos": [{"id": 7, "file_names": names, "height": HEIGHT, "width": WIDTH, "length": steps}],
        "annotations": [track(11, 1, ring), track(12, 1, block)],
        "video_np_pairs": [
            {"video_id": 7, "category_id": 1, "noun_phrase": "a shape", "num_masklets": 2},
            {"video_id": 7, "category_id": 2, "noun_phrase": "a giraffe", "num_masklets": 0},
        ],
    }


def mot(root, lines, name="SEQ-01"):
    (root / name / "gt").mkdir(parents=True)
    (root / name / "seqinfo.ini").write_text(f"[Sequence]\nname={name}\nimWidth=200\nimHeight=100\n")
    (root / name / "gt/gt.txt").write_bytes("".join(line + "\r\n" for line in lines).encode())
    return root / name
