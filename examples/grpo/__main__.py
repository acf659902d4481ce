"""Renders videos, builds rows, warms a policy up, trains it with GRPO, and measures the gain."""

import json
import time

import torch

from examples.grpo import train
from examples.grpo.commands import Trackscore, common_flags
from examples.grpo.plot import Point, draw
from examples.grpo.policy import CENTRE, write_answers
from trackscore import Client

_MEASURE_EVERY_STEPS = 20


def main() -> None:
    parser = common_flags("examples.grpo", __doc__, output="build/example")
    parser.add_argument("--seed", type=int, default=0, help="(%(default)s)")
    arguments = parser.parse_args()
    started, folder, trackscore = time.monotonic(), arguments.output, Trackscore(arguments.trackscore)
    training, held_out = trackscore.build(folder, arguments.videos)
    # The control: each row gets the pictures of the next, which is another video.
    other_pictures = held_out.pictures.roll(-1, 0)
    policy = train.new_policy(arguments.seed)
    curve: list[Point] = []

    with trackscore.serve() as target, Client(target) as client:

        def reward_with(pictures: torch.Tensor, save_as: str | None = None) -> float:
            answers = write_answers(train.try_out(policy, pictures))
            if save_as:
                held_out.save_rollouts(answers, folder / save_as)
            return float(train.rewards(client, held_out.truths, answers).mean())

        def measure(step: int, save_as: str | None = None) -> None:
            point = Point(step, reward_with(held_out.pictures, save_as), reward_with(other_pictures))
            curve.append(point)
            print(
                f"step {step:3}  held-out reward {point.reward:.3f}  "
                f"with another scene's pictures {point.control:.3f}",
                flush=True,
            )

        centre = write_answers(torch.full((*held_out.pictures.shape[:2], 1), CENTRE))
        chance = float(train.rewards(client, held_out.truths, centre).mean())
        print(f"\nPointing at the centre, without looking, earns {chance:.3f}.")
        train.warm_start(policy, training, train.WARM_STEPS)
        measure(0, "before.jsonl")
        for step in train.grpo(policy, training, client, arguments.steps):
            if step == arguments.steps:
                measure(step, "after.jsonl")
            elif step % _MEASURE_EVERY_STEPS == 0:
                measure(step)

        scoring = "--target", target
        trackscore.run("compare", folder / "before.jsonl", folder / "after.jsonl", *scoring)
        trackscore.run("report", folder / "after.jsonl", "-o", folder / "report.html", *scoring)

    figures = {"chance": chance, "curve": [point._asdict() for point in curve]}
    (folder / "curve.json").write_text(json.dumps(figures))
    draw(curve, chance, folder / "curve.png")
    print(f"\nThat took {time.monotonic() - started:.0f} s. See curve.png and report.html in {folder}.")


if __name__ == "__main__":
    main()
