"""The scorers behind `trackscore.score`. They are kept between calls, as sandboxes are slow to start."""

import os
import threading
import weakref
from contextlib import ExitStack, suppress

import msgspec

from trackscore._protocol.security import FilePath
from trackscore_server.config import Config, ConfigError, load_config, load_plugins_once
from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_server.verifiers.defaults import server_defaults
from trackscore_server.verifiers.settings import ScoringSettings, unconfigured_settings

# These bound one message, and a client sends a larger group in pieces. Here there are no messages.
_NO_PIECES = {"max_completions": 1 << 62, "max_detail_frames": 1 << 62}


class KeptScorer:
    """Its processes end once nothing refers to it, so it can be replaced while a call is under way."""

    def __init__(self, config: ScoringSettings, version: object) -> None:
        if isinstance(config, Config):
            load_plugins_once(config)
        limits = msgspec.structs.replace(config.limits, **_NO_PIECES)
        settings, stack = msgspec.structs.replace(config, limits=limits), ExitStack()
        self.version, self.defaults = version, server_defaults(settings)
        self.scores = stack.enter_context(InProcessScorer(settings)).scores
        weakref.finalize(self, _close, stack, os.getpid())


def _close(stack: ExitStack, owner: int) -> None:
    # A forked child must leave its parent's processes running.
    if os.getpid() == owner:
        stack.close()


_lock = threading.Lock()
_kept: dict[tuple[int, str | None], KeptScorer] = {}
"""By process and file. A forked child has none of the threads that drive its parent's sandboxes."""


def scorer_for(path: FilePath | None) -> KeptScorer:
    """Under this configuration file and its plug-ins, as they are now. Raises `ValueError`."""
    key = os.getpid(), None if path is None else os.path.abspath(path)
    try:
        config = unconfigured_settings() if path is None else load_config(path)
        version = config, [_changed_at(plugin.function or "") for plugin in config.plugins.values()]
        with _lock:
            if key not in _kept or _kept[key].version != version:
                _kept[key] = KeptScorer(config, version)
            return _kept[key]
    except ConfigError as error:
        raise ValueError(str(error)) from None


def _changed_at(function: str) -> int | None:
    """Of a plug-in's file. None for one that is in a package."""
    with suppress(OSError):
        return os.stat(function.rpartition(":")[0]).st_mtime_ns
    return None
