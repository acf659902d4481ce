"""The folders in which recordings' indexes are kept. They hold users' text, so only their owner may look."""

import fcntl
import hashlib
import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

log = logging.getLogger(__name__)

_UNUSED_SECONDS = 30 * 24 * 3600
_LABEL = "recording"
"""A file with the recording's path. The viewer that uses the folder holds a lock on it."""


@contextmanager
def kept_folder(recording: str) -> Iterator[Path | None]:
    """For this viewer alone. None if another has it, or if there is no safe place."""
    real, folder = os.path.realpath(recording), None
    with ExitStack() as stack:
        try:
            own = _private_root(real) / hashlib.sha256(os.fsencode(real)).hexdigest()[:32]
            own.mkdir(mode=0o700, exist_ok=True)
            stack.enter_context(_locked(own))
            (own / _LABEL).write_bytes(os.fsencode(real))
            folder = own
            _remove_unwanted(own.parent)
        except BlockingIOError:
            log.warning("another viewer has the index of %r, so this one makes its own", recording)
        except (OSError, RuntimeError) as error:
            log.warning(
                "the index of %r cannot be kept, and is made anew at each start: %s", recording, error
            )
        yield folder


def _private_root(recording: str) -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trackscore/view").resolve()
    if root.is_relative_to(recording):
        raise OSError(f"{root} is inside the recording")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if (status := root.stat()).st_uid != os.geteuid() or status.st_mode & 0o077:
        raise OSError(f"{root} is open to other users; delete it")
    return root


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Raises `BlockingIOError` while a viewer uses the folder."""
    with open(folder / _LABEL, "ab") as label:
        fcntl.flock(label, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _remove_unwanted(root: Path) -> None:
    """The indexes of recordings that are gone, or that nobody has viewed for long."""
    for label in root.glob(f"*/{_LABEL}"):
        with suppress(OSError), _locked(label.parent):
            if not os.path.isdir(label.read_bytes()) or time.time() - label.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(label.parent)
