"""The learning curve as a picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure


class Point(NamedTuple):
    step: int
    reward: float
    control: float
    """The reward when the policy is shown another scene's pictures."""


def draw(curve: Sequence[Point], chance: float, path: Path) -> None:
    steps, rewards, controls = zip(*curve, strict=True)
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(steps, rewards, label="its own pictures")
    axes.plot(steps, controls, label="another scene's pictures")
    axes.axhline(chance, color="grey", linestyle="--", label="always pointing at the centre")
    axes.set(xlabel="GRPO step, after the warm start", ylabel="Reward on held-out videos", ylim=(0, 1))
    axes.set_title("A tiny policy learns to find the disc in the pixels")
    axes.margins(x=0)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="center right", frameon=False)
    figure.savefig(path, dpi=120, metadata={"Software": None})
