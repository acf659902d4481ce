"""Starts a server's workers, replaces those that die or hang, and stops them."""

import errno
import ipaddress
import logging
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress

import msgspec

from trackscore._protocol.targets import join_address
from trackscore._protocol.wire import backoff_seconds
from trackscore_server.config import Config, ConfigError, load_plugins_once
from trackscore_server.sandbox.activity import Activity
from trackscore_server.service.metrics import Exporter
from trackscore_server.service.pipes import LISTENING, ServerState, WorkerSettings
from trackscore_server.service.security import Secrets, read_pems
from trackscore_server.verifiers.defaults import rewards_in_words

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
}

# A worker that is silent for so long is killed. Time spent waiting for a CPU or the disk does not count.
_HUNG_SECONDS = 20.0
# After so long it is killed even if it seems to be waiting for those.
_GIVE_UP_SECONDS = 600.0
# A worker gives a sign of life every second. Only when it misses some is it worth a closer look.
_QUIET_SECONDS = 2.0
_LOOK_SECONDS = 0.25
# A worker that dies younger than this is restarted with growing pauses.
_SETTLED_SECONDS = 5.0


class StartError(Exception):
    """The server cannot start; the message says why."""


class WorkerProcess:
    """One worker as its supervisor sees it, through all its restarts.

    Nothing here waits for the worker, which may be frozen at any moment.
    """

    def __init__(self, settings: WorkerSettings, module: str, environment: dict[str, str]) -> None:
        self._settings, self._module, self._environment = settings, module, environment
        self.process: subprocess.Popen[bytes] | None = None
        self.worker_id = ""
        self.is_listening = False
        self.early_deaths = 0
        self._start_at = self._started_at = self._heard_at = self._look_at = 0.0
        self._silence: Activity | None = None
        self._told: ServerState | None = None
        self._unsent = b""

    def poll(self, state: ServerState) -> "subprocess.Popen[bytes] | None":
        """Starts, informs and watches the worker. Gives its process once that has ended."""
        now = time.monotonic()
        if self.process is None and now >= self._start_at:
            self._start(now)
        if (process := self.process) is None:
            return None
        self._tell(process, state)
        self._listen(process, now)
        if process.poll() is not None:
            log.error("worker %d ended with status %d; replacing it", process.pid, process.returncode)
            self.kill()
            self._start_later(now)
            return process
        if self._is_hung(process, now):
            log.error("worker %d has not answered for %.0f s; killing it", process.pid, now - self._heard_at)
            process.kill()
            self._heard_at, self._silence = now, None
        return None

    def kill(self) -> None:
        process, self.process, self.is_listening = self.process, None, False
        if process:
            # Leaving the block closes the pipes, and waits.
            with process:
                process.kill()

    def _start(self, now: float) -> None:
        self._started_at, self._heard_at, self._silence = now, now, None
        try:
            # A session of its own keeps Ctrl-C from the worker, which drains when its supervisor says so.
            self.process = subprocess.Popen(
                [sys.executable, "-m", self._module],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self._environment,
                start_new_session=True,
            )
        except OSError as error:
            log.error("cannot start a worker: %s", error)
            self._start_later(now)
            return
        for pipe in (self.process.stdin, self.process.stdout):
            assert pipe
            os.set_blocking(pipe.fileno(), False)
        self.worker_id = uuid.uuid4().hex[:12]
        settings = msgspec.structs.replace(self._settings, worker_id=self.worker_id)
        self._unsent, self._told = msgspec.json.encode(settings) + b"\n", None

    def _start_later(self, now: float) -> None:
        self.early_deaths = self.early_deaths + 1 if now - self._started_at < _SETTLED_SECONDS else 0
        self._start_at = now + backoff_seconds(self.early_deaths)

    def _tell(self, process: "subprocess.Popen[bytes]", state: ServerState) -> None:
        assert process.stdin
        if state is not self._told:
            self._unsent, self._told = self._unsent + msgspec.json.encode(state) + b"\n", state
        if self._unsent:
            with suppress(BlockingIOError, BrokenPipeError):
                self._unsent = self._unsent[os.write(process.stdin.fileno(), self._unsent) :]

    def _listen(self, process: "subprocess.Popen[bytes]", now: float) -> None:
        assert process.stdout
        with suppress(BlockingIOError):
            if signs := os.read(process.stdout.fileno(), 1 << 16):
                self._heard_at, self._silence = now, None
                self.is_listening |= LISTENING in signs

    def _is_hung(self, process: "subprocess.Popen[bytes]", now: float) -> bool:
        if now - self._heard_at < _QUIET_SECONDS or now < self._look_at:
            return False
        self._look_at = now + _LOOK_SECONDS
        if self._silence is None:
            # The silence counts from now, in case the supervisor was frozen along with the worker.
            self._silence, self._heard_at = Activity(process.pid), now - _QUIET_SECONDS
        self._silence.look()
        seconds = _QUIET_SECONDS + self._silence.own_seconds + self._silence.stopped_seconds
        return seconds > _HUNG_SECONDS or now - self._heard_at > _GIVE_UP_SECONDS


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
        if not (ipaddress.ip_address(host).is_loopback or state.secrets.pems or state.secrets.token):
            log.warning(
                "%s is beyond loopback, with neither TLS nor a token: anyone who reaches it can use it",
                address,
            )
        workers: list[WorkerProcess] = []
        environment = {**os.environ, **_WORKER_ENVIRONMENT}
        exporter = _export_metrics(
            host, config.metrics_port, lambda: not stops and any(worker.is_listening for worker in workers)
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
            workers.append(WorkerProcess(own, worker_module, environment))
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


def _export_metrics(host: str, port: int | None, is_serving: Callable[[], bool]) -> Exporter | None:
    if port is None:
        return None
    try:
        exporter = Exporter(host, port, is_serving)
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
