"""Made-up training steps, for the demo, the benchmark and the tests: blobs that drift, and a shaky policy."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

from pycocotools import mask as coco

from trackscore_server.verifiers.rows import Json
from trackscore_server.verifiers.tracks.options import TASKS, Task
from trackscore_server.verifiers.tracks.row import Claim, TrackingRow
from trackscore_tools.rows import tracking_row

_REASONING = "It passes behind the fence, so I keep to the part that stays in view. "


@dataclass(frozen=True)
class Shape:
    """The size of a step. Pairs are the least and the most, both included."""

    groups: int = 128
    completions: int = 16
    tasks: tuple[str, ...] = ("pt", "box", "ref")
    objects: tuple[int, int] = (1, 4)
    frames: tuple[int, int] = (4, 16)
    picture: tuple[int, int] = (848, 480)
    """Height and width in pixels."""
    sentences: tuple[int, int] = (5, 45)
    """Of reasoning before the answer."""


TYPICAL = Shape()
CROWDED = Shape(groups=16, tasks=("ref",), objects=(5, 12), frames=(16, 32))


def make_step(
    shape: Shape = TYPICAL, *, seed: int = 0, **options: object
) -> Iterator[tuple[Json, list[str]]]:
    """Pairs of a row and its completions, the same for the same seed. Every row gets the `options`."""
    rng = random.Random(seed)
    for index in range(shape.groups):
        task, frames = shape.tasks[index % len(shape.tasks)], rng.randint(*shape.frames)
        objects = [
            {"id": number, "targets": list(_drift(rng, TASKS[task], frames, shape.picture))}
            for number in range(1, rng.randint(*shape.objects) + 1)
        ]
        row = {"verifier": "tracks", "task": task, "objects": objects, **options}
        tracking = tracking_row(row)
        yield row, [_completion(rng, tracking, objects, shape) for _ in range(shape.completions)]


def blob_mask(x: float, y: float, radius: float, picture: tuple[int, int]) -> Json:
    """A lobed shape round the grid point (x, y), which it holds, as COCO RLE."""
    height, width = picture
    outline: list[float] = []
    for degrees in range(0, 360, 6):
        angle = math.radians(degrees)
        reach = radius * (1 + 0.3 * math.sin(5 * angle))
        outline += [
            (x + reach * math.cos(angle)) * width / 1000,
            (y + reach * math.sin(angle)) * height / 1000,
        ]
    return {
        "size": [height, width],
        "counts": coco.frPyObjects([outline], height, width)[0]["counts"].decode(),
    }


def _drift(rng: random.Random, task: Task, frames: int, picture: tuple[int, int]) -> Iterator[Json]:
    radius = rng.randint(25, 140)
    x, y = rng.randint(200, 800), rng.randint(200, 800)
    for frame in range(1, frames + 1):
        x, y = (min(max(value + rng.randint(-30, 30), 200), 800) for value in (x, y))
        if rng.random() < 0.15:
            yield {"frame": frame, "visible": False}
        elif not task.geometry.needs_masks:
            bbox = [float(value) for value in (x - radius, y - radius, x + radius, y + radius)]
            yield {"frame": frame, "visible": True, "bbox": bbox}
        else:
            yield {"frame": frame, "visible": True, "xy": [x, y], "mask": blob_mask(x, y, radius, picture)}


def _completion(rng: random.Random, row: TrackingRow, objects: list[Json], shape: Shape) -> str:
    task, error = row.task, rng.choice([5, 20, 50, 100])
    first_id = rng.randint(0, 50) if task.free_ids else 0
    claims: list[Claim] = []
    for track in objects:
        for target in track["targets"]:
            guess = None
            if target["visible"] == (rng.random() > 0.08):
                place = target.get(task.geometry.key) or [450, 450, 550, 550][: task.geometry.width]
                shift = [rng.randint(-error, error), rng.randint(-error, error)] * 2
                guess = [min(max(int(v) + d, 0), 1000) for v, d in zip(place, shift, strict=False)]
            if guess or task.has_reference:
                claims.append((first_id + track["id"], target["frame"], guess))
    text = f"<think>{_REASONING * rng.randint(*shape.sentences)}</think>\n{row.write(claims)}"
    # Some rollouts run out of tokens.
    return text if rng.random() > 0.03 else text[: len(text) // 2]
