"""Scorers on the nodes of a running Ray cluster.

    ray.init(address="auto")
    target = start_scorers(workers=4, token=token)
    with Client(target, token=token) as client: ...

Ray only places them and keeps them alive. Groups go straight from clients to servers, over gRPC.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

try:
    import ray
    from ray.exceptions import GetTimeoutError, RayError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'{error}. Run `pip install ".[ray]"` in the trackscore checkout', name=error.name
    ) from None

from trackscore import ServerUnavailableError
from trackscore._protocol import wire
from trackscore._protocol.security import FilePath
from trackscore._protocol.targets import join_address
from trackscore_server.config import Config, load_config
from trackscore_server.service.hosted import HostedServer, read_plugin_files
from trackscore_server.service.security import read_token
from trackscore_server.service.supervisor import StartError, claim_port

__all__ = ["start_scorers", "stop_scorers"]

# By target. Ray ends an actor once nothing holds its handle.
_actors: dict[str, list[Any]] = {}


def start_scorers(
    nodes: Sequence[str] | None = None,
    *,
    workers: int | None = None,
    port: int | None = None,
    config: FilePath | None = None,
    token: str | None = None,
    timeout_seconds: float = 120.0,
) -> str:
    """Starts a server on each node's own address, and gives their target once all of them listen.

    They run until `stop_scorers`, or until the calling process ends. If one cannot start, the others
    are stopped and `ServerUnavailableError` says why.

    Args:
        nodes: Ray node IDs, addresses or host names. Default: every live node.
        workers: worker processes on each node. Default: the configuration's, else 1.
        port: 0 picks a free one on each node. Default: the configuration's, else 50051.
        config: a TOML file on this machine. Its plug-ins' files are sent along; the TLS files that it
            names must be on every node.
        token: the bearer token to require. Default: as `trackscore serve` would find it here.
        timeout_seconds: how long a node may take to answer.
    """
    flags = {key: value for key, value in (("workers", workers), ("port", port)) if value is not None}
    settings = load_config(config, environment=os.environ, flags=flags)
    token = read_token(settings) if token is None else wire.check_token(token)
    plugin_files = read_plugin_files(settings)
    # No CPU is reserved: a trainer often claims them all, and is idle while its step is scored.
    places = {
        host: {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}
        for host, node_id in _choose(nodes).items()
    }
    # Settled first, so that an actor which Ray restarts comes back at the same address.
    ports = _gather(
        {host: _remote(_check_port, place).remote(host, settings.port) for host, place in places.items()},
        timeout_seconds,
    )
    actors = {
        host: _remote(HostedServer, {**place, "max_restarts": -1}).remote(
            _for_node(settings, host, ports[host]), token, plugin_files
        )
        for host, place in places.items()
    }
    try:
        _gather({host: actor.wait_until_ready.remote() for host, actor in actors.items()}, timeout_seconds)
    except BaseException:
        _stop(list(actors.values()), timeout_seconds=5)
        raise
    target = ",".join(join_address(host, port) for host, port in ports.items())
    _actors[target] = list(actors.values())
    return target


def stop_scorers(target: str, *, timeout_seconds: float = 30.0) -> None:
    """Drains and stops the servers that `start_scorers` gave this process as `target`."""
    if target not in _actors:
        raise ValueError(f"this process has no running scorers with the target {target!r}")
    _stop(_actors.pop(target), timeout_seconds=timeout_seconds)


def _choose(names: Sequence[str] | None) -> dict[str, str]:
    """The ID of each chosen node, by its address."""
    # Left to itself, Ray would start a new cluster on this machine.
    if not ray.is_initialized():
        raise RuntimeError('not connected to a Ray cluster; call ray.init(address="auto") first')
    if isinstance(names, str):
        raise TypeError("nodes must be a list of nodes, not one text")
    list_nodes: Any = ray.nodes
    chosen = live = [node for node in list_nodes() if node["Alive"]]
    if names is not None:
        chosen = []
        for name in names:
            found = [
                n for n in live if name in (n["NodeID"], n["NodeManagerAddress"], n["NodeManagerHostname"])
            ]
            if not found:
                known = ", ".join(sorted(node["NodeManagerAddress"] for node in live))
                raise ValueError(f"{name!r} is not a live node of the cluster, which has {known}")
            chosen += found
    if not chosen:
        raise ValueError("nodes is empty; name at least one, or pass None for all")
    return {node["NodeManagerAddress"]: node["NodeID"] for node in chosen}


def _remote(work: object, options: dict[str, Any]) -> Any:
    decorate: Any = ray.remote
    return decorate(**options)(work)


def _check_port(host: str, port: int) -> int:
    with claim_port(host, port) as claim:
        return int(claim.getsockname()[1])


def _for_node(settings: Config, host: str, port: int) -> Config:
    # `serve` would take every CPU, which is too much on a node that also trains.
    return msgspec.structs.replace(settings, host=host, port=port, workers=settings.workers or 1)


def _gather(calls: dict[str, Any], timeout_seconds: float) -> dict[str, Any]:
    results = {}
    for host, call in calls.items():
        try:
            results[host] = ray.get(call, timeout=timeout_seconds)
        except GetTimeoutError:
            raise ServerUnavailableError(
                f"the scorer on {host} did not start within {timeout_seconds:g} s"
            ) from None
        except RayError as error:
            cause = error.cause if isinstance(error, StartError) and hasattr(error, "cause") else error
            raise ServerUnavailableError(f"the scorer on {host} did not start: {cause}") from None
    return results


def _stop(actors: list[Any], *, timeout_seconds: float) -> None:
    for call in [actor.stop.remote() for actor in actors]:
        # An actor on a lost node has nothing left to drain.
        with suppress(RayError):
            ray.get(call, timeout=timeout_seconds)
    for actor in actors:
        ray.kill(actor)
