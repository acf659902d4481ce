"""A sandbox process: it imports one module, and calls its functions on request.

A request is a pickled (function name, arguments). A reply is a pickled (value, failure, worn out).
The first reply comes unasked, and says whether the import worked. A process that is "worn out" holds too much
memory for another call, and is replaced.
"""

import gc
import importlib
import os
import pickle
import signal
import socket
import sys
from contextlib import suppress
from io import BufferedRWPair
from typing import NoReturn

from trackscore_server.sandbox import limits
from trackscore_server.sandbox.activity import ProcessTree

_SIGNALS = {signal.SIGCHLD, signal.SIGCONT, signal.SIGTERM}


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
            worn_out = isinstance(error, MemoryError) or _is_bloated(memory_bytes)
            reply(None, _describe(error), worn_out=worn_out)
        else:
            reply(value, None, worn_out=_is_bloated(memory_bytes))


def _is_bloated(memory_bytes: int) -> bool:
    """Caches grow, and what earlier calls left behind must not make a later one fail."""
    return limits.memory_in_use() > memory_bytes // 2


def _fork_under_reaper() -> None:
    """Returns in a new process. This one stays behind as its reaper, until that one ends or SIGTERM comes.

    The reaper runs no user's code. It adopts every orphan, and kills them all before it ends. A signal to the
    process group would not do: it misses programs that take a session of their own, and nobody would be left
    to send it when the worker is killed.
    """
    owner = os.getppid()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    limits.adopt_orphans()
    # SIGCONT, since no other signal also wakes a reaper that has been stopped.
    limits.signal_when_parent_thread_ends(signal.SIGCONT)
    if child := os.fork():
        # Standard input is the socket to the owner, which must close when the child ends.
        os.close(0)
        status = _wait_for(child, owner)
        _kill_descendants()
        _end_with(status)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _wait_for(child: int, owner: int) -> int:
    """The child's exit status, or the negative of the signal that ended it or is to end it."""
    while os.getppid() == owner and signal.sigwait(_SIGNALS) != signal.SIGTERM:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return os.waitstatus_to_exitcode(ended[1])
    return -signal.SIGKILL


def _kill_descendants() -> None:
    """A process may start another before it dies, so this goes on until no child is left to wait for."""
    tree = ProcessTree(os.getpid())
    with suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            for pid in tree.descendants():
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            os.wait()


def _end_with(status: int) -> NoReturn:
    """The owner reads the cause of the child's death from the way in which the reaper ends."""
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        signal.raise_signal(-status)
    os._exit(status)


def main() -> None:
    module_name, memory_bytes, has_reaper = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    limits.confine(memory_bytes)
    if has_reaper:
        _fork_under_reaper()
    limits.die_with_parent_thread()
    # The channel moves off standard input, where the module's code could read from it.
    descriptor = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    with suppress(ConnectionError), socket.socket(fileno=descriptor).makefile("rwb") as channel:
        _serve(channel, module_name, memory_bytes, prepare=sys.argv[4:])


if __name__ == "__main__":
    main()
