"""A sandbox process: it imports one module, and calls its functions on request.

A request is a pickled (function name, arguments). A reply is a pickled (value, failure, worn out).
The first reply comes unasked, and says whether the import worked.
"""

import gc
import importlib
import os
import pickle
import socket
import sys
from contextlib import suppress
from io import BufferedRWPair

from trackscore_server import lifeline
from trackscore_server.sandbox import keeper, limits


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return limits.OUT_OF_MEMORY
    if isinstance(error, OSError | SyntaxError):
        return f"{type(error).__name__}: {error!s:.300}"
    # Other arguments can be expressions, and printing one can hang.
    words = [argument[:200] for argument in error.args if isinstance(argument, str)]
    return ": ".join([type(error).__name__, *words[:1]])


def _serve(channel: BufferedRWPair, module_name: str, memory_bytes: int, prepare: list[str]) -> None:
    pid = os.getpid()

    def reply(value: object, failure: str | None, *, worn_out: bool) -> None:
        if os.getpid() != pid:
            # The function forked, and its copy came back too. A second reply would pass for the next call's.
            os._exit(0)
        channel.write(pickle.dumps((value, failure, worn_out)))
        channel.flush()

    try:
        module = importlib.import_module(module_name)
        for text in prepare:
            module.prepare(text)
    except Exception as error:
        reply(None, _describe(error), worn_out=True)
        return
    gc.freeze()
    reply(None, None, worn_out=False)
    while channel.peek(1):
        try:
            function, arguments = pickle.load(channel)
            value = getattr(module, function)(*arguments)
        except Exception as error:
            reply(
                None, _describe(error), worn_out=isinstance(error, MemoryError) or _is_bloated(memory_bytes)
            )
        else:
            reply(value, None, worn_out=_is_bloated(memory_bytes))


def _is_bloated(memory_bytes: int) -> bool:
    """Caches grow, and what earlier calls left behind must not make a later one fail."""
    return limits.memory_in_use() > memory_bytes // 2


def main() -> None:
    module_name, memory_bytes, has_keeper = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    limits.confine(memory_bytes)
    if has_keeper:
        keeper.fork_under_keeper()
    lifeline.die_with_parent_thread()
    # The channel moves off standard input, where the module's code could read from it.
    descriptor = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    with suppress(ConnectionError), socket.socket(fileno=descriptor).makefile("rwb") as channel:
        _serve(channel, module_name, memory_bytes, prepare=sys.argv[4:])


if __name__ == "__main__":
    main()
