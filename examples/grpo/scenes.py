"""Small videos, saved as a DAVIS dataset: a disc bounces about, and a grey card often hides it."""

import colorsys
import math
import random
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw

SIDE_PIXELS = 40
FRAMES = 5
"""The first shows the disc, and the policy is asked about the others."""
_RADIUS = 6
_HALF_CARD = 8
_SPEED = 10
_COVERED_SHARE = 0.6

Point = tuple[float, float]


def render(folder: Path, videos: int) -> None:
    for number in range(videos):
        pictures, masks = (folder / kind / f"{number:05}" for kind in ("JPEGImages", "Annotations"))
        pictures.mkdir(parents=True, exist_ok=True)
        masks.mkdir(parents=True, exist_ok=True)
        for frame, (picture, mask) in enumerate(_video(random.Random(number))):
            picture.save(pictures / f"{frame:05}.jpg", quality=90)
            mask.save(masks / f"{frame:05}.png")


def _video(rng: random.Random) -> Iterator[tuple[Image.Image, Image.Image]]:
    """Each frame's picture, and the mask of what can be seen of the disc."""
    colour, background = _colour(rng, brightness=1), _colour(rng, brightness=0.25)
    (x, y), angle = _anywhere(rng), rng.uniform(0, math.tau)
    for frame in range(FRAMES):
        disc = _bounce(x + frame * _SPEED * math.cos(angle)), _bounce(y + frame * _SPEED * math.sin(angle))
        # Elsewhere, the card may still cover a part of the disc.
        card = disc if frame and rng.random() < _COVERED_SHARE else _anywhere(rng)
        picture, mask = Image.new("RGB", (SIDE_PIXELS,) * 2, background), Image.new("L", (SIDE_PIXELS,) * 2)
        for image, disc_ink, card_ink in ((picture, colour, "grey"), (mask, 255, 0)):
            pen = ImageDraw.Draw(image)
            pen.ellipse(_square(disc, _RADIUS), disc_ink)
            if frame:
                pen.rectangle(_square(card, _HALF_CARD), card_ink)
        yield picture, mask


def _colour(rng: random.Random, *, brightness: float) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(rng.random(), 0.8, brightness))


def _anywhere(rng: random.Random) -> Point:
    return rng.uniform(_RADIUS, SIDE_PIXELS - _RADIUS), rng.uniform(_RADIUS, SIDE_PIXELS - _RADIUS)


def _bounce(place: float) -> float:
    """Folds a straight path back into the picture."""
    room = SIDE_PIXELS - 2 * _RADIUS
    return _RADIUS + abs((place - _RADIUS + room) % (2 * room) - room)


def _square(centre: Point, half: int) -> tuple[float, float, float, float]:
    x, y = centre
    return x - half, y - half, x + half, y + half
