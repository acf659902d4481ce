"""A transformer small enough for one CPU core. It looks at a frame, and points or says "not visible".

Its *choice* for a frame is a number: a patch of the picture, counted row by row, or `HIDDEN`.
"""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from examples.grpo.scenes import SIDE_PIXELS

_PATCH_PIXELS = 8
_PATCHES_A_SIDE = SIDE_PIXELS // _PATCH_PIXELS
_PATCH_ON_GRID = 1000 // _PATCHES_A_SIDE
_WIDTH = 48
HIDDEN = _PATCHES_A_SIDE**2
CENTRE = HIDDEN // 2


class Policy(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.read_patch = nn.Linear(3 * _PATCH_PIXELS**2, _WIDTH)
        self.places = nn.Parameter(torch.randn(HIDDEN, _WIDTH) * 0.1)
        self.layers = nn.Sequential(*(_layer() for _ in range(2)), nn.LayerNorm(_WIDTH))
        self.point_here = nn.Linear(_WIDTH, 1)
        self.say_hidden = nn.Linear(_WIDTH, 1)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        """From (rows, frames, height, width, 3) to log-probabilities, (rows, frames, choices)."""
        patches = pictures.unfold(2, _PATCH_PIXELS, _PATCH_PIXELS).unfold(3, _PATCH_PIXELS, _PATCH_PIXELS)
        tokens = self.read_patch(patches.reshape(-1, HIDDEN, 3 * _PATCH_PIXELS**2) * 4 - 1) + self.places
        states = self.layers(tokens)
        hidden, where = self.say_hidden(states.amax(1)), self.point_here(states)[..., 0].log_softmax(-1)
        choices = [nn.functional.logsigmoid(-hidden) + where, nn.functional.logsigmoid(hidden)]
        return torch.cat(choices, -1).unflatten(0, pictures.shape[:2])


def _layer() -> nn.Module:
    return nn.TransformerEncoderLayer(_WIDTH, 4, 2 * _WIDTH, dropout=0, batch_first=True, norm_first=True)


def sample(log_probabilities: torch.Tensor, answers: int) -> torch.Tensor:
    """Choices at temperature 1, with shape (rows, frames, answers)."""
    drawn = torch.multinomial(log_probabilities.flatten(0, 1).exp(), answers, replacement=True)
    return drawn.unflatten(0, log_probabilities.shape[:2])


def write_answers(choices: torch.Tensor) -> list[list[str]]:
    """Each row's texts, in the form that its prompt asks for."""
    return [[_write(answer) for answer in row] for row in choices.transpose(1, 2).tolist()]


def _write(choices: Sequence[int]) -> str:
    tracks = []
    for frame, choice in enumerate(choices, 1):
        entry: dict[str, Any] = {"point": 1, "frame": frame, "visible": choice != HIDDEN}
        if entry["visible"]:
            y, x = divmod(choice, _PATCHES_A_SIDE)
            entry["xy"] = [patch * _PATCH_ON_GRID + _PATCH_ON_GRID // 2 for patch in (x, y)]
        tracks.append(entry)
    return f"<answer>{json.dumps({'tracks': tracks})}</answer>"


def read_answer(text: str) -> list[int]:
    """The choices that come nearest to a perfect answer."""
    tracks = json.loads(text.removeprefix("<answer>").removesuffix("</answer>"))["tracks"]
    return [_patch_at(*entry["xy"]) if entry["visible"] else HIDDEN for entry in tracks]


def _patch_at(x: int, y: int) -> int:
    column, row = (min(value // _PATCH_ON_GRID, _PATCHES_A_SIDE - 1) for value in (x, y))
    return row * _PATCHES_A_SIDE + column
