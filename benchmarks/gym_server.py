"""Starts the Gym adapter on a loopback port, as `gym env start` would. Run it with Gym's Python.

gym_server.py PORT OPTIONS   the adapter, with this JSON object as its client's options
gym_server.py PORT           a Gym resources server that scores nothing, for comparison
"""

import json
import os
import sys
from typing import Any

from nemo_gym.base_resources_server import SimpleResourcesServer

from trackscore.integrations.nemo_gym import TrackscoreServer, _VerifyRequest, _VerifyResponse


class _Idle(SimpleResourcesServer):  # type: ignore[misc]
    ray_enabled = False

    async def verify(self, body: _VerifyRequest) -> _VerifyResponse:
        return _VerifyResponse(**dict(body), reward=0.0)


if __name__ == "__main__":
    port, *options = sys.argv[1:]
    server: dict[str, Any] = {
        "entrypoint": "app.py",
        "domain": "other",
        "host": "127.0.0.1",
        "port": int(port),
    }
    if options:
        server["client"] = json.loads(options[0])
    os.environ["NEMO_GYM_CONFIG_PATH"] = "measured"
    os.environ["NEMO_GYM_CONFIG_DICT"] = json.dumps(
        {
            "measured": {"resources_servers": {"trackscore": server}},
            # Gym wants an address for its head server, which a resources server never calls.
            "head_server": {"host": "127.0.0.1", "port": int(port)},
            "dry_run": False,
        }
    )
    (TrackscoreServer if options else _Idle).run_webserver()
