"""Which side of the split a video is on: the dataset's own, where it has one."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from trackscore_server.build.annotations import Found

_SPLIT_NAME = re.compile(r"(?i)(?:^|[-_])(?:(train)|val(?:id|idation)?|test)(?:$|[-_.])")


def is_validation(key: str | bytes, share: float) -> bool:
    """Goes by the key alone, so that builds with other seeds, tasks or folders never leak into each other."""
    digest = hashlib.sha256(key if isinstance(key, bytes) else key.encode(errors="replace")).digest()
    return int.from_bytes(digest[:6], "big") < share * (1 << 48)


def official_sides(videos: Sequence[Found], root: Path) -> list[bool | None]:
    """Whether each is held out, by its dataset's list or else by its folder or file; None where neither says.

    Names count only if `root` holds both sides: whoever names one split wants that one split up.
    """
    named = [_by_name(video.where, root) for video in videos]
    has_both = True in named and False in named
    return [
        (side if has_both else None) if video.is_held_out is None else video.is_held_out
        for video, side in zip(videos, named, strict=True)
    ]


def _by_name(where: Path, root: Path) -> bool | None:
    parts = where.relative_to(root).parts if where.is_relative_to(root) else ()
    return next((not found[1] for part in parts if (found := _SPLIT_NAME.search(part))), None)
