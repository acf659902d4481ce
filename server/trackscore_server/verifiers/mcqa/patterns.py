"""Runs a row's `output_regex`. Only a sandbox process calls this: nothing can stop `re` in a thread."""

import re
from collections import deque

from trackscore_server.sandbox.limits import cpu_limit


def last_captures(
    pattern: str, texts: list[str], seconds: float
) -> tuple[int | None, list[tuple[int, int] | None]]:
    """The number of groups (None for an invalid pattern), and where each text's last capture is."""
    try:
        with cpu_limit(seconds):
            compiled = re.compile(pattern, re.IGNORECASE)
    except (re.error, OverflowError, RecursionError, ValueError):
        return None, []
    if compiled.groups > 1:
        return compiled.groups, []
    captures: list[tuple[int, int] | None] = []
    for text in texts:
        with cpu_limit(seconds):
            last = deque(compiled.finditer(text), maxlen=1)
        captures.append(last[0].span(compiled.groups) if last else None)
    return compiled.groups, captures
