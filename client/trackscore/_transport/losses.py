"""Finds out whether a stream was lost because its worker died, or only its connection.

The two look alike at first, and only a death can be a group's doing. The probes that follow settle it.
"""

import time
import weakref
from dataclasses import dataclass, field
from typing import NamedTuple


class Sighting(NamedTuple):
    """What a probe learnt. The times are by this process's clock."""

    asked_at: float = 0.0
    worker_id: str = ""
    """Empty from a server of the first release, which says none of this."""
    dead_workers: frozenset[str] = frozenset()
    server_started_at: float = 0.0
    """No later than it really did."""


@dataclass(eq=False)
class Loss:
    """One lost stream. The pieces that it held share this."""

    cause: str
    worker_id: str
    heard_at: float
    """When the stream last showed life."""
    worker_died: bool | None = None
    """None until that is known."""
    at: float = field(default_factory=time.monotonic)


class OpenLosses:
    def __init__(self) -> None:
        self._losses: weakref.WeakSet[Loss] = weakref.WeakSet()

    def add(self, loss: Loss) -> None:
        if loss.worker_id:
            self._losses.add(loss)
        else:
            # No probe will tell, and a group that does kill workers must not be resent for ever.
            loss.worker_died = True

    def settle(self, sighting: Sighting) -> None:
        for loss in list(self._losses):
            if sighting.worker_id == loss.worker_id and sighting.asked_at > loss.at:
                loss.worker_died = False
            # A server that dies whole, as a container out of memory does, leaves only its successor to tell.
            elif loss.worker_id in sighting.dead_workers or sighting.server_started_at > loss.heard_at:
                loss.worker_died = True
            else:
                continue
            self._losses.discard(loss)
