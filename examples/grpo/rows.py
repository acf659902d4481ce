"""The rows that `trackscore build --format sft` wrote, with their pictures in memory."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
from PIL import Image


@dataclass(frozen=True)
class Rows:
    truths: list[str]
    """The `ground_truth` column, which the server scores against."""
    perfect_answers: list[str]
    paths: list[list[str]]
    pictures: torch.Tensor
    """Of the frames that are asked about: (rows, frames, height, width, 3), from 0 to 1."""

    @classmethod
    def read(cls, file: Path) -> "Rows":
        rows = pq.read_table(file).to_pylist()
        paths = [[image["path"] for image in row["images"]] for row in rows]
        pixels = np.array([[np.asarray(Image.open(path)) for path in clip[1:]] for clip in paths])
        return cls(
            [_without_rule(row["ground_truth"]) for row in rows],
            [row["completion"][0]["content"][0]["text"] for row in rows],
            paths,
            torch.from_numpy(pixels) / 255,
        )

    def save_rollouts(self, answers: Sequence[Sequence[str]], file: Path) -> None:
        """Each row with its answers, for `trackscore compare` and `trackscore report`."""
        with file.open("w") as lines:
            for truth, paths, texts in zip(self.truths, self.paths, answers, strict=True):
                print(json.dumps({"ground_truth": truth, "images": paths, "completions": texts}), file=lines)


def _without_rule(truth: str) -> str:
    """`build` names a rule for rows with one object, which would win over the two that the study compares."""
    return json.dumps({name: value for name, value in json.loads(truth).items() if name != "reward_rule"})
