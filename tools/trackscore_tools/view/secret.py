"""The secret in the viewer's address, which keeps the machine's other users out."""

import hmac
import logging
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)

_KEY_BYTES = 32


def secret_for(run: str) -> str:
    """The same at each start, so that links last. It differs by run, so that a shared link opens only one."""
    try:
        key = _own_key()
    except (OSError, RuntimeError) as error:
        log.warning("links will not survive a restart, since the viewer cannot keep its key: %s", error)
        key = secrets.token_bytes(_KEY_BYTES)
    return hmac.new(key, os.fsencode(os.path.realpath(run)), "sha256").hexdigest()[:32]


def _own_key() -> bytes:
    """From a file that only this user can read, which is made at the first start."""
    path = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "trackscore/view-key")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # A link appears whole and replaces nothing, so two viewers that start at once get the same key.
        with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_bytes(_KEY_BYTES))
            draft.flush()
            os.link(draft.name, path)
    key = path.read_bytes()
    if len(key) != _KEY_BYTES or path.stat().st_mode & 0o077:
        raise OSError(f"{path} is damaged, or open to other users; delete it")
    return key
