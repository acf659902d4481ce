"""Finds an `output_regex` that is slow on ordinary text. With one, a long right answer would score 0."""

import atexit
from collections.abc import Iterable
from functools import cache, lru_cache

from trackscore_server.sandbox.lanes import Sandbox
from trackscore_server.sandbox.process import CallFailed
from trackscore_server.verifiers.mcqa import patterns
from trackscore_server.verifiers.settings import MIB, McqaSettings

# About 8,000 tokens of reasoning. A pattern that scans it once takes milliseconds.
_CHARACTERS = 32_000
# The time of a slow pattern grows with the square of the length at least, so this share of the limit
# catches those that would pass it on a text three times as long.
_SHARE_OF_LIMIT = 1 / 8
_PASSAGES = (
    "The man in the red coat walks to the door and then he turns back because the dog is still outside ",
    "Wait, let me check the answer: at 0:12 (frame 36) there are 3 cups, so option B seems **unlikely**. ",
    "1. Look at the clip.\n\n- The speed is $v = \\frac{12}{4}$, in [m/s].\n- Answer so far: not sure\n",
)
_TEXTS = [(passage * (_CHARACTERS // len(passage) + 1))[:_CHARACTERS] for passage in _PASSAGES]


def slow_pattern(output_regex: Iterable[str], settings: McqaSettings) -> str | None:
    """The particulars of the first slow pattern, if there is one."""
    limit = settings.regex_timeout_seconds
    seconds = limit * _SHARE_OF_LIMIT
    for pattern in output_regex:
        if _is_slow(pattern, seconds):
            return (
                f"output_regex '{pattern[:80]}' takes over {seconds:g} s on {_CHARACTERS:,} characters of "
                f"ordinary text; past {limit:g} s a completion scores 0"
            )
    return None


@lru_cache(maxsize=1024)
def _is_slow(pattern: str, seconds: float) -> bool:
    run = _sandbox().caller(lambda: None)
    try:
        run("last_captures", pattern, _TEXTS, seconds, cpu_seconds=seconds * (len(_TEXTS) + 1))
    except CallFailed:
        return True
    return False


@cache
def _sandbox() -> Sandbox:
    sandbox = Sandbox(patterns.__name__, width=1, memory_bytes=1024 * MIB)
    atexit.register(sandbox.close)
    return sandbox
