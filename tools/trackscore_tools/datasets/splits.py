"""Which side of the split a video is on: the dataset's own, where it has one."""

import hashlib
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from trackscore_tools.datasets.context import FoundVideo, ReadContext


class _HasSide(Protocol):
    @property
    def is_held_out(self) -> bool | None: ...


Item = TypeVar("Item")
SidedItem = TypeVar("SidedItem", bound=_HasSide)
# Each is a whole word of a name, as in val_2, val2017 and testA, but not in latest or a random id.
_TRAINING = r"(?<![a-z0-9])train(ing)?[0-9]*(?![a-z0-9])"
_HELD_OUT = r"(?<![a-z0-9])(val|valid|validation|minival|dev|test(ing|dev|mini|[ab])?)[0-9]*(?![a-z0-9])"
HELD_OUT = "of the dataset's own validation or test split, which --validation FILE builds"
"""Ends the description of videos or files that were left out for this reason."""


def is_validation(key: str | bytes, share: float) -> bool:
    """Goes by the key alone, so that builds with other seeds, tasks or folders never leak into each other."""
    digest = hashlib.sha256(key if isinstance(key, bytes) else key.encode(errors="replace")).digest()
    return int.from_bytes(digest[:6], "big") < share * (1 << 48)


def side_in_name(name: str) -> bool | None:
    """True for the name of a held-out split, False for a training split's, and None for neither or both.

    >>> [side_in_name(name) for name in ("sav_val", "train2017.json", "latest.json", "train_val")]
    [True, False, None, None]
    """
    is_training, is_held_out = (bool(re.search(words, name.lower())) for words in (_TRAINING, _HELD_OUT))
    return None if is_training == is_held_out else is_held_out


def side_by_path(where: Path, root: Path) -> bool | None:
    """Whether the annotations in a file, or in one video's folder, are held out. `root` is the user's PATH.

    A file's name is asked first. A video's folder is asked last, since a video of a train may be called so.
    """
    below = where.relative_to(root).parts[:-1] if where.is_relative_to(root) else ()
    around = [folder.name for folder in (root, where.parent) if folder.is_dir() and _is_a_split(folder.name)]
    names = [*below, *around, where.name] if where.is_dir() else [where.name, *below, *around]
    return next((side for name in names if (side := side_in_name(name)) is not None), None)


def official_side(video: FoundVideo, root: Path) -> bool | None:
    """Whether it is held out, by its dataset's list or else by its path; None where neither says."""
    if video.is_held_out is not None:
        return video.is_held_out
    in_file = side_in_name(video.where.name) if video.folder else None
    return side_by_path(video.folder or video.where, root) if in_file is None else in_file


def without_leaks(
    items: Sequence[SidedItem], media_of: Callable[[SidedItem], Hashable]
) -> tuple[list[tuple[SidedItem, bool | None]], list[SidedItem]]:
    """The items to keep, with their sides, and the training ones whose video or picture is also held out."""
    held_out = {media_of(item) for item in items if item.is_held_out}
    sided, leaks = [], []
    for item in items:
        if item.is_held_out or media_of(item) not in held_out:
            sided.append((item, item.is_held_out))
        else:
            leaks.append(item)
    return sided, leaks


def _is_a_split(folder: str) -> bool:
    """Users name these folders freely, so `sav_test` and `valid_u` count, but `test_run` does not."""
    return folder != "dev" and bool(re.search(f"({_TRAINING}|{_HELD_OUT})([-_].)?$", folder.lower()))


@dataclass(frozen=True)
class Split:
    """How the user wants the rows divided between training and validation."""

    share: float
    """Of the videos, to hold out where the dataset does not. 0: there is no file for validation."""
    is_for_training: bool
    """Whether the main output's name says so."""
    is_for_evaluation: bool = False
    """Whether rows are wanted to evaluate on, for which a dataset has its own held-out split."""

    def holds_out(self, key: str | bytes, official: bool | None) -> bool:
        return is_validation(key, self.share) if official is None else official

    def chosen(
        self, sided: Sequence[tuple[Item, bool | None]], what: str, context: ReadContext
    ) -> list[tuple[Item, bool | None]]:
        """The items to build, each with whether its dataset holds it out. `what` names them in the plural."""
        held = sum(side is True for _, side in sided)
        if not held:
            # With the training split alone, the rows for validation have to come out of it.
            return [(item, None) for item, _ in sided]
        if self.is_for_evaluation and not self.is_for_training:
            context.leave_out(
                f"{what} that are not of the dataset's own validation or test split", len(sided) - held
            )
            return [(item, side) for item, side in sided if side]
        # Whoever names nothing but a held-out split wants rows to evaluate on.
        if self.share or (held == len(sided) and not self.is_for_training):
            return list(sided)
        context.leave_out(f"{what} {HELD_OUT}", held)
        return [(item, side) for item, side in sided if not side]
