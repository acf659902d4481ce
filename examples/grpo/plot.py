"""The learning curves as a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def draw(runs: Sequence[Mapping[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for run in sorted(runs, key=lambda run: (run["shuffled"], run["seed"])):
        control = run["shuffled"]
        axes.plot(
            [point["step"] for point in run["curve"]],
            [point["reward"] for point in run["curve"]],
            "--" if control else "-",
            color="grey" if control else None,
            label=f"seed {run['seed']}{', shuffled rewards' * control}",
        )
    axes.set(xlabel="GRPO step", ylabel="Reward on held-out scenes", ylim=(0, 1.02))
    axes.set_title("A tiny policy learns to track from the reward alone")
    axes.margins(x=0)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", frameon=False)
    figure.savefig(path, dpi=120, metadata={"Software": None})
