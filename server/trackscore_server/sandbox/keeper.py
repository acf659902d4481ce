"""Ends whatever a sandbox process has started, however that process or its owner ends.

A signal to a process group would miss the programs that take a session of their own, and nobody would be
left to send it when the owner is killed. So the process splits in two. The child does the work. The parent,
its keeper, runs no user's code: it adopts every orphan, and kills them all before it ends.
"""

import os
import signal
from contextlib import suppress
from typing import NoReturn

from trackscore_server import lifeline
from trackscore_server.sandbox.family import Family

_SIGNALS = {signal.SIGCHLD, signal.SIGCONT, signal.SIGTERM}


def fork_under_keeper() -> None:
    """Returns in a new process. This one stays as its keeper until that one ends, or until SIGTERM."""
    owner = os.getppid()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    lifeline.adopt_orphans()
    # Only this signal also wakes a keeper that has been stopped.
    lifeline.signal_when_parent_thread_ends(signal.SIGCONT)
    if child := os.fork():
        # The owner's channel is the child's alone.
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
    family = Family(os.getpid())
    with suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            for pid in family.descendants():
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            os.wait()


def _end_with(status: int) -> NoReturn:
    """The owner reads the cause of the child's death from the way in which the keeper ends."""
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        signal.raise_signal(-status)
    os._exit(status)
