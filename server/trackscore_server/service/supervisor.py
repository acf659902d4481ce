"""Starts a server's workers, replaces those that die or hang, and stops them."""

import errno
import ipaddress
import logging
import os
import signal
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from trackscore._protocol.targets import join_address
from trackscore_server.config import Config, ConfigError, load_plugins_once
from trackscore_server.service.judge_relay import open_line
from trackscore_server.service.metrics import Exporter
from trackscore_server.service.pipes import ServerState, WorkerSettings
from trackscore_server.service.security import Secrets, read_pems
from trackscore_server.service.worker_process import WorkerProcess
from trackscore_server.verifiers.defaults import rewards_in_words
from trackscore_server.verifiers.judge.asking import OwnJudge
from trackscore_server.verifiers.settings import JUDGE_KEY_VARIABLE

if TYPE_CHECKING:
    from trackscore_server.verifiers.judge.judge import Judge

log = logging.getLogger(__name__)

WORKER_MODULE = "trackscore_server.service.worker"
_POLL_SECONDS = 0.02
# A worker that fails this often before the server is ready will never start.
_START_ATTEMPTS = 8
_DEATHS_REMEMBERED = 64
_WORKER_ENVIRONMENT = {
    "PYTHONSAFEPATH": "1",
    # Each worker has one CPU, so BLAS threads would only cost memory.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # glibc would hand each message's buffers back to the kernel, and fault them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(8 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
    "MALLOC_ARENA_MAX": "2",
    # Only the supervisor calls the judge.
    JUDGE_KEY_VARIABLE: "",
}


class StartError(Exception):
    """The server cannot start; the message says why."""


def supervise(
    config: Config,
    *,
    read_token: Callable[[], str | None] = lambda: None,
    on_ready: Callable[[str], None] = lambda address: None,
    worker_module: str = WORKER_MODULE,
) -> None:
    """Serves until SIGTERM or Ctrl-C; a second one skips the drain. Call it on the main thread.

    SIGHUP reads the token and the TLS files again. Raises `StartError` or `ConfigError`.
    `on_ready` gets the address once every worker listens.
    """
    stops: list[int] = []
    reloads: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, frame: stops.append(number))
    signal.signal(signal.SIGHUP, lambda number, frame: reloads.append(number))

    def read_secrets() -> Secrets:
        return Secrets(read_token(), read_pems(config.tls))

    state = ServerState(read_secrets())
    load_plugins_once(config)

    with ExitStack() as stack:
        host, port = stack.enter_context(claim_port(config.host, config.port)).getsockname()[:2]
        address = join_address(host, port)
        if not ipaddress.ip_address(host).is_loopback:
            _check_guarded(address, state.secrets, has_judge=bool(config.judge.endpoint))
        judge = _start_judge(config, stack)
        open_judge_line = partial(open_line, judge) if judge else None
        workers: list[WorkerProcess] = []
        environment = {**os.environ, **_WORKER_ENVIRONMENT}
        exporter = _export_metrics(
            host,
            config.metrics_port,
            lambda: not stops and any(worker.is_listening for worker in workers),
            judge,
        )
        if exporter:
            stack.callback(exporter.close)
            environment |= exporter.environment

        count = config.workers or _cpu_count()
        settings = WorkerSettings(
            config, address, uuid.uuid4().hex, time.monotonic(), count, log.getEffectiveLevel()
        )
        for index in range(count):
            own = msgspec.structs.replace(settings, worker_index=index)
            workers.append(WorkerProcess(own, worker_module, environment, open_judge_line))
            stack.callback(workers[-1].kill)

        is_ready, failed_starts = False, 0
        while not stops:
            if reloads:
                reloads.clear()
                state = _reloaded(state, read_secrets)
            for worker in workers:
                if ended := worker.poll(state):
                    dead = (*state.dead_workers, worker.worker_id)[-_DEATHS_REMEMBERED:]
                    state, failed_starts = ServerState(state.secrets, dead), failed_starts + 1
                    if exporter:
                        exporter.forget(ended.pid)
                # A worker that exits by itself has met an error, while a signal comes from outside.
                hopeless = max(failed_starts / count, worker.early_deaths) >= _START_ATTEMPTS
                if not is_ready and (hopeless or (ended and ended.returncode > 0)):
                    raise StartError("a worker did not start; its error is on standard error")
            if not is_ready and (is_ready := all(worker.is_listening for worker in workers)):
                rewards = rewards_in_words(config.original)
                log.info(
                    "listening on %s with %d worker%s and %s", address, count, "s" * (count > 1), rewards
                )
                on_ready(address)
            time.sleep(_POLL_SECONDS)
        _drain(workers, config, is_cut_short=lambda: len(stops) > 1)


def _check_guarded(address: str, secrets: Secrets, *, has_judge: bool) -> None:
    """For an address beyond loopback."""
    if has_judge and not (secrets.token or (secrets.pems and secrets.pems.client_authorities)):
        raise ConfigError(
            f"{address} is beyond loopback, where anyone could use the judge and spend its key: "
            "set a token, or require client certificates with tls.client_ca_file"
        )
    if not (secrets.pems or secrets.token):
        log.warning(
            "%s is beyond loopback, with neither TLS nor a token: anyone who reaches it can use it", address
        )


def _start_judge(config: Config, stack: ExitStack) -> "Judge | None":
    if not config.judge.endpoint:
        return None
    try:
        return stack.enter_context(closing(OwnJudge(config.judge))).started()
    except ValueError as error:
        raise ConfigError(error) from None


def _cpu_count() -> int:
    # Imported late, so that a server which is told its number of workers starts sooner.
    from loky import cpu_count

    return int(cpu_count())


def _reloaded(state: ServerState, read_secrets: Callable[[], Secrets]) -> ServerState:
    try:
        secrets = read_secrets()
    except ConfigError as error:
        log.error("nothing was reloaded, and the server goes on as it was: %s", error)
        return state
    log.info("reloaded the token and the TLS files")
    return ServerState(secrets, state.dead_workers)


def _drain(workers: list[WorkerProcess], config: Config, *, is_cut_short: Callable[[], bool]) -> None:
    log.info("draining")
    processes = [worker.process for worker in workers if worker.process]
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + max(config.grace_seconds, config.drain_seconds) + 2
    while not is_cut_short() and time.monotonic() < deadline and any(p.poll() is None for p in processes):
        time.sleep(_POLL_SECONDS)


def _export_metrics(
    host: str, port: int | None, is_serving: Callable[[], bool], judge: "Judge | None"
) -> Exporter | None:
    if port is None:
        return None
    try:
        exporter = Exporter(host, port, is_serving, judge and judge.counts)
    except OSError as error:
        raise _listen_error(host, port, error) from None
    log.info("metrics on http://%s/metrics", join_address(host, exporter.port))
    return exporter


def claim_port(host: str, port: int) -> socket.socket:
    """A bound socket that never listens. While it is open, only this server's workers get the port.

    Workers listen with SO_REUSEPORT, which alone would let a second server share the port in silence.
    """
    try:
        records = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(records, key=lambda record: record[0] != socket.AF_INET)
        with socket.socket(family) as exclusive:
            # SO_REUSEADDR gets past the closed connections of an earlier run, and nothing else.
            exclusive.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            exclusive.bind(address)
            exclusive.listen()
            address = exclusive.getsockname()
        claim = socket.socket(family)
        claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        claim.bind(address)
        # Now another server's exclusive test fails, even while no worker of ours is listening.
        claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    except (OSError, UnicodeError) as error:
        raise _listen_error(host, port, error) from None
    return claim


def _listen_error(host: str, port: int, error: Exception) -> StartError:
    in_use = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
    return StartError(
        f"cannot listen on {join_address(host, port)}: {'the port is already in use' if in_use else error}"
    )
