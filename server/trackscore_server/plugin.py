"""The public face for users' own verifiers. docs/rewards/plugins.md is the guide.

A plug-in is a plain or `async` function. It gets the whole completion; `answer_text` takes the reasoning off.
"""

from collections.abc import Awaitable, Mapping
from typing import Any, Protocol

from trackscore._rows.reasoning import answer_text

__all__ = ["ENTRY_POINT_GROUP", "Plugin", "answer_text"]

ENTRY_POINT_GROUP = "trackscore.plugins"
"""An installed package's entry points in this group are plug-ins, under the entry points' names."""
_Reward = float | Mapping[str, Any]


class Plugin(Protocol):
    """Scores one completion against one row.

    It returns the reward, from 0 to 1, or a dict with `reward`. In a dict, `format_ok` says whether an answer
    could be read (by default, yes), and every other number becomes a figure.

    >>> def brevity(row, completion):
    ...     words = len((answer_text(completion) or "").split())
    ...     return {"reward": float(0 < words <= row["most_words"]), "words": words}
    >>> brevity({"most_words": 3}, "<think>It has a bill.</think>A duck.")
    {'reward': 1.0, 'words': 2}

    The server's configuration then names it, and rows choose it with `"verifier": "brevity"`:

        [plugins.brevity]
        function = "rewards.py:brevity"
    """

    def __call__(self, row: dict[str, Any], completion: str, /) -> _Reward | Awaitable[_Reward]: ...
