"""Which id an answer means by an `id` or a `label`. Both classes work each identity out once."""

import re
from collections.abc import Sequence
from itertools import count

Identity = int | str

# 18 digits always fit 64 bits.
_PLAIN_NUMBER = re.compile("0|[1-9][0-9]{0,17}")
# The dash in `object-2` is no sign.
_INTEGER = re.compile(r"(?:(?<!\w)-)?[0-9]+")
_LONGEST_ID = 20


class ObjectIds(dict[Identity, int]):
    """For a row whose prompt gave the ids: an identity's last integer names the object.

    >>> ids = ObjectIds([1, 2])
    >>> ids["object 2"], ids[1], ids["duck"] in (1, 2), ObjectIds([7])["duck"]
    (2, 1, False, 7)
    """

    def __init__(self, ids: Sequence[int]) -> None:
        self._ids = set(ids)
        # A row's only object gets every entry.
        self._otherwise = ids[0] if len(ids) == 1 else next(n for n in count(-1, -1) if n not in self._ids)

    def __missing__(self, identity: Identity) -> int:
        integers = _INTEGER.findall(str(identity))
        named = int(integers[-1]) if integers and len(integers[-1]) <= _LONGEST_ID else None
        self[identity] = result = named if named is not None and named in self._ids else self._otherwise
        return result


class TrackIds(dict[Identity | tuple[str, int], int]):
    """For one answer that chooses its own ids. A number stands for itself, and other texts for -1, -2...

    A label's second use within a frame is asked for as `(label, 2)`.

    >>> ids = TrackIds()
    >>> ids["duck"], ids["duck", 2], ids["duck"], ids[5], ids["5"]
    (-1, -2, -1, 5, 5)
    """

    def __init__(self) -> None:
        self._unused = count(-1, -1)

    def __missing__(self, identity: Identity | tuple[str, int]) -> int:
        if isinstance(identity, int):
            result = self[str(identity)]
        elif isinstance(identity, str) and _PLAIN_NUMBER.fullmatch(identity):
            result = int(identity)
        else:
            result = next(self._unused)
        self[identity] = result
        return result
