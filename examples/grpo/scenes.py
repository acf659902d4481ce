"""The task: a shape moves across the picture, and the policy must point at it in the next two frames."""

import itertools
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass

Point = tuple[int, int]

FRAMES = (1, 2)
PLACES = (100, 300, 500, 700, 900)
"""Where a shape's centre can be along either axis, on the 0 to 1000 grid."""
ACROSS = {"left": -200, "straight": 0, "right": 200}
DOWN = {"up": -200, "level": 0, "down": 200}
SHAPES = {
    "circle": lambda dx, dy: dx * dx + dy * dy <= _RADIUS * _RADIUS,
    "square": lambda dx, dy: max(abs(dx), abs(dy)) <= _RADIUS,
    "diamond": lambda dx, dy: abs(dx) + abs(dy) <= _RADIUS,
}
_RADIUS = 90
_PIXELS = 25


@dataclass(frozen=True)
class Scene:
    shape: str
    x: int
    y: int
    across: str
    down: str

    def prompt(self) -> str:
        return f"A {self.shape} at x={self.x} y={self.y} moves {self.across} and {self.down}."

    def path(self) -> list[Point]:
        """The centre in each frame. A shape stops at the edge of the picture."""
        return [
            (_inside(self.x + frame * ACROSS[self.across]), _inside(self.y + frame * DOWN[self.down]))
            for frame in FRAMES
        ]

    def ground_truth(self) -> str:
        """The row that trackscore scores against: a mask for each frame."""
        targets = [
            {"frame": frame, "mask": _mask(self.shape, centre)}
            for frame, centre in zip(FRAMES, self.path(), strict=True)
        ]
        return json.dumps({"task": "pt", "objects": [{"id": 1, "targets": targets}]})


def split() -> tuple[list[Scene], list[Scene]]:
    """Training and held-out scenes. No start and direction is in both, whatever the shape."""
    motions = list(itertools.product(PLACES, PLACES, ACROSS, DOWN))
    random.Random(0).shuffle(motions)
    scenes = [Scene(shape, *motion) for motion in motions for shape in SHAPES]
    return scenes[len(scenes) // 5 :], scenes[: len(scenes) // 5]


def answer(points: Sequence[Point]) -> str:
    tracks = [{"point": 1, "frame": frame, "xy": xy} for frame, xy in zip(FRAMES, points, strict=True)]
    return f"<answer>{json.dumps({'tracks': tracks}, separators=(',', ':'))}</answer>"


def random_answer(rng: random.Random) -> str:
    """Well formed, and blind to the scene."""
    return answer([(rng.choice(PLACES), rng.choice(PLACES)) for _ in FRAMES])


def _inside(value: int) -> int:
    return min(max(value, PLACES[0]), PLACES[-1])


def _mask(shape: str, centre: Point) -> dict[str, list[int]]:
    """COCO run lengths: down the columns, background first."""
    axis = [(pixel + 0.5) * 1000 / _PIXELS for pixel in range(_PIXELS)]
    pixels = [SHAPES[shape](x - centre[0], y - centre[1]) for x in axis for y in axis]
    runs = [len(list(run)) for _, run in itertools.groupby(pixels)]
    return {"size": [_PIXELS, _PIXELS], "counts": [0, *runs] if pixels[0] else runs}
