"""Measures how well the `seg` reward, and OraRL's, rank prompts by the masks that SAM 2 makes of them.

    python -m examples.sam2.evidence DAVIS

Each object in each frame gets good, poor and lazy prompts, which make one group, as in GRPO.
"""

import argparse
import json
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from statistics import fmean

import numpy as np
from PIL import Image
from scipy.ndimage import binary_dilation, binary_erosion
from scipy.stats import spearmanr

from examples.sam2.segmenter import Bitmap, Clip, Json, as_rle, load

_VOID = 255
# Two masks whose IoUs are closer than this are equally good.
_CLEARLY = 0.05
_OFF_THE_PICTURE = [[-50.0, -50.0]] * 3


def box_of(mask: Bitmap) -> list[float]:
    (ys, xs), (height, width) = mask.nonzero(), mask.shape
    corners = xs.min() / width, ys.min() / height, (xs.max() + 1) / width, (ys.max() + 1) / height
    return [1000 * float(corner) for corner in corners]


def prompts_for(mask: Bitmap, rng: np.random.Generator, draws: int) -> Iterator[tuple[str, Json]]:
    box, (height, width) = np.array(box_of(mask)), mask.shape
    sides = np.tile(box[2:] - box[:2], 2)
    core, near = binary_erosion(mask, iterations=2), binary_dilation(mask, iterations=40)
    on, off = core if core.any() else mask, near & ~binary_dilation(mask, iterations=5)

    def points(region: Bitmap, count: int) -> list[list[float]]:
        chosen = rng.choice(np.argwhere(region), count)
        return [[(x + 0.5) * 1000 / width, (y + 0.5) * 1000 / height] for y, x in chosen.tolist()]

    def moved(error: float) -> list[float]:
        """Each edge is off by this share of the box's side, give or take."""
        corners = (box + rng.normal(0, error, 4) * sides).clip(0, 999).reshape(2, 2)
        return [*corners.min(axis=0).tolist(), *(corners.max(axis=0) + 1).tolist()]

    def prompt(bbox: list[float], positive: list[list[float]], negative: list[list[float]]) -> Json:
        return {"bbox": bbox, "positive_points": positive, "negative_points": negative}

    def lazy(bbox: list[float]) -> Json:
        return prompt(bbox, [[(bbox[0] + bbox[2]) / 2, (bbox[1] + bbox[3]) / 2]] * 3, _OFF_THE_PICTURE)

    for _ in range(draws):
        yield "good: tight box, right points", prompt(moved(0.03), points(on, 3), points(off, 3))
        yield "good: tight box, no points", prompt(moved(0.03), [], [])
        yield "poor: loose box, right points", prompt(moved(0.25), points(on, 3), points(off, 3))
        yield "poor: loose box, no points", prompt(moved(0.25), [], [])
        yield (
            "poor: one positive point off it",
            prompt(moved(0.03), points(on, 2) + points(off, 1), points(off, 3)),
        )
        yield (
            "poor: one negative point on it",
            prompt(moved(0.03), points(on, 3), points(off, 2) + points(on, 1)),
        )
        yield "poor: points at random", prompt(moved(0.03), points(near, 3), points(near, 3))
        yield "poor: points the wrong way round", prompt(moved(0.03), points(off, 3), points(on, 3))
        yield "lazy: tight box, its centre, negatives off the picture", lazy(moved(0.03))
        yield "lazy: loose box, the same points", lazy(moved(0.25))
    yield "lazy: the middle of the picture", lazy([250, 250, 750, 750])
    yield "lazy: the whole picture, right points", prompt([0, 0, 1000, 1000], points(on, 3), points(off, 3))


def orarl_reward(prompt: Json, mask: Bitmap, *, is_video: bool) -> float:
    """From a description of its reward, but for its format rule, which wants three points of each kind."""
    (height, width), true, box = mask.shape, np.array(box_of(mask)), np.array(prompt["bbox"])
    shared = np.prod(np.maximum(np.minimum(true[2:], box[2:]) - np.maximum(true[:2], box[:2]), 0))
    iou = float(shared / (np.prod(true[2:] - true[:2]) + np.prod(box[2:] - box[:2]) - shared))

    def is_inside(point: list[float]) -> bool:
        x, y = round(point[0] / 1000 * width), round(point[1] / 1000 * height)
        in_picture = 0 <= x < width and 0 <= y < height
        return in_picture and bool(mask[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4].any())

    positive = fmean([is_inside(point) for point in prompt["positive_points"]] or [0])
    negative = fmean([not is_inside(point) for point in prompt["negative_points"]] or [0])
    weights = (0.35, 0.1, 0.4, 0.15) if is_video else (0.5, 0, 0.25, 0.25)
    reward = float(np.dot(weights, (iou, 1, positive, negative)))
    return min(reward, 0.1 if not positive else 0.2 if iou < 0.1 else 1)


def our_rewards(program: str, masks: list[Bitmap], prompts: list[Json]) -> list[float]:
    targets = [{"frame": frame, "mask": as_rle(mask)} for frame, mask in enumerate(masks, 1)]
    texts = [f"<answer>{json.dumps({'tracks': [prompt]})}</answer>" for prompt in prompts]
    line = json.dumps({"task": "seg", "objects": [{"id": 1, "targets": targets}], "completions": texts})
    scored = subprocess.run([program, "score", "-"], input=line, capture_output=True, text=True, check=True)
    return [json.loads(score)["reward"] for score in scored.stdout.splitlines()]


def trials(arguments: argparse.Namespace) -> Iterator[Json]:
    model, rng = load(), np.random.default_rng(arguments.seed)
    for folder in sorted((arguments.davis / "JPEGImages/480p").iterdir()):
        pictures = sorted(folder.glob("*.jpg"))[: arguments.frames]
        annotations = arguments.davis / "Annotations/480p" / folder.name
        labels = [np.array(Image.open(annotations / f"{picture.stem}.png")) for picture in pictures]
        clip = Clip(model, pictures, labels[0].shape)
        for id_ in sorted(set(np.unique(labels[0]).tolist()) - {0, _VOID}):
            masks = [frame == id_ for frame in labels]
            # As a video, the object's frames are one row and one group. Else each is a picture of its own.
            for shown in [range(len(masks))] if arguments.video else [[at] for at in range(len(masks))]:
                made = [
                    (kind, at, {"frame": frame, **prompt})
                    for frame, at in enumerate(shown, 1)
                    if masks[at].any()
                    for kind, prompt in prompts_for(masks[at], rng, arguments.draws)
                ]
                ours = our_rewards(arguments.trackscore, [masks[at] for at in shown], [p for *_, p in made])
                for (kind, at, prompt), reward in zip(made, ours, strict=True):
                    cut = clip.segment(prompt, at, propagate=arguments.video)
                    yield {
                        "group": f"{folder.name} {id_} {shown[0]}",
                        "kind": kind,
                        "prompt": prompt,
                        "SAM 2": fmean(
                            (m & masks[i]).sum() / max((m | masks[i]).sum(), 1) for i, m in cut.items()
                        ),
                        "ours": reward,
                        "OraRL": orarl_reward(prompt, masks[at], is_video=arguments.video),
                    }


def ranking(results: list[Json], reward: str) -> tuple[float, float]:
    """Means over the groups: Spearman's correlation, and the share of clear pairs in the right order."""
    groups: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for result in results:
        groups[result["group"]].append((result[reward], result["SAM 2"]))
    correlations = [spearmanr(*zip(*group, strict=True)).statistic for group in groups.values()]
    orders = [
        fmean(
            (np.sign((a - b) * (x - y)) + 1) / 2
            for (a, x), (b, y) in combinations(group, 2)
            if abs(x - y) > _CLEARLY
        )
        for group in groups.values()
    ]
    return fmean(correlations), fmean(orders)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.sam2.evidence", description=__doc__)
    parser.add_argument("davis", type=Path, help="a folder with JPEGImages/480p and Annotations/480p")
    parser.add_argument(
        "--video", action="store_true", help="carry each mask through the frames, which is slow"
    )
    parser.add_argument("--frames", type=int, default=2, help="of each video (%(default)s)")
    parser.add_argument("--draws", type=int, default=5, help="of each kind of prompt (%(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, help="a JSON file for every prompt and its figures")
    parser.add_argument("--trackscore", default="trackscore", metavar="PROGRAM", help="(%(default)s)")
    arguments = parser.parse_args()
    results = list(trials(arguments))
    if arguments.output:
        arguments.output.write_text(json.dumps(results))

    print(f"{'prompt':56}{'count':>6}{'SAM 2':>7}{'ours':>7}{'OraRL':>7}")
    for kind in dict.fromkeys(result["kind"] for result in results):
        some = [result for result in results if result["kind"] == kind]
        means = "".join(
            f"{fmean(result[name] for result in some):7.2f}" for name in ("SAM 2", "ours", "OraRL")
        )
        print(f"{kind:56}{len(some):6}{means}")
    # OraRL asks for three points of each kind, so only such prompts compare the two rewards fairly.
    with_points = [result for result in results if result["prompt"]["positive_points"]]
    for words, some in (("with points", with_points), ("all", results)):
        for reward in ("ours", "OraRL"):
            correlation, in_order = ranking(some, reward)
            print(
                f"{words}, {len(some)} prompts, {reward}: Spearman {correlation:.3f}, "
                f"pairs in order {in_order:.1%}"
            )


if __name__ == "__main__":
    main()
