"""Starts a server's workers, replaces those that die, and stops them."""

import ipaddress
import logging
import os
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress

import msgspec

from trackscore._protocol.backoff import backoff_seconds
from trackscore._protocol.targets import join_address
from trackscore_server.config import Config, load_plugins_once
from trackscore_server.service.cpus import available_cpus
from trackscore_server.service.launch import Launch
from trackscore_server.service.metrics import Exporter
from trackscore_server.service.port import StartError, claim_port, listen_error
from trackscore_server.service.security import tls_credentials

log = logging.getLogger(__name__)

WORKER_MODULE = "trackscore_server.service.worker"
_POLL_SECONDS = 0.02
# A worker that dies younger than this is restarted with growing pauses.
_SETTLED_SECONDS = 5.0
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


class _Slot:
    """One worker's place, through its restarts."""

    def __init__(self, launch: Launch, module: str, environment: dict[str, str]) -> None:
        self._launch, self._module, self._environment = launch, module, environment
        self._restart_at: float | None = None
        self._early_deaths = 0
        self._start(stdout=subprocess.PIPE)

    def is_ready(self) -> bool:
        assert self.process.stdout
        with self.process.stdout as output:
            return bool(output.readline() == b"ready\n")

    def keep_alive(self, on_death: Callable[[int], None]) -> None:
        now = time.monotonic()
        if self._restart_at is None and self.process.poll() is not None:
            log.error(
                "worker %d ended with status %d; replacing it", self.process.pid, self.process.returncode
            )
            on_death(self.process.pid)
            self.kill()
            self._early_deaths = self._early_deaths + 1 if now - self._started_at < _SETTLED_SECONDS else 0
            self._restart_at = now + backoff_seconds(self._early_deaths)
        if self._restart_at is not None and now >= self._restart_at:
            self._restart_at = None
            self._start(stdout=subprocess.DEVNULL)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        assert self.process.stdin
        self.process.stdin.close()

    def _start(self, *, stdout: int) -> None:
        # A session of its own keeps Ctrl-C from the worker, which drains when its supervisor says so.
        self.process = subprocess.Popen(
            [sys.executable, "-m", self._module],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=stdout,
            env=self._environment,
            start_new_session=True,
        )
        self._started_at = time.monotonic()
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(msgspec.json.encode(self._launch) + b"\n")


def supervise(
    config: Config,
    *,
    token: str | None = None,
    on_ready: Callable[[str], None] = lambda address: None,
    worker_module: str = WORKER_MODULE,
) -> None:
    """Serves until SIGTERM or Ctrl-C; a second one skips the drain. Call it on the main thread.

    Raises `StartError` or `ConfigError`. `on_ready` gets the address once every worker listens.
    """
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, frame: signals.append(number))
    load_plugins_once(config)
    has_tls = tls_credentials(config.tls) is not None

    with ExitStack() as stack:
        host, port = stack.enter_context(claim_port(config.host, config.port)).getsockname()[:2]
        address = join_address(host, port)
        if not (ipaddress.ip_address(host).is_loopback or has_tls or token):
            log.warning(
                "%s is beyond loopback, with neither TLS nor a token: anyone who reaches it can use it",
                address,
            )
        environment = {**os.environ, **_WORKER_ENVIRONMENT}
        exporter = _export_metrics(host, config.metrics_port)
        if exporter:
            stack.callback(exporter.close)
            environment |= exporter.environment

        count = config.workers or available_cpus()
        launch = Launch(config, address, token, uuid.uuid4().hex, count, log.getEffectiveLevel())
        slots = []
        for index in range(count):
            slots.append(
                _Slot(msgspec.structs.replace(launch, worker_index=index), worker_module, environment)
            )
            stack.callback(slots[-1].kill)
        if not all(slot.is_ready() for slot in slots):
            raise StartError("a worker did not start; its error is on standard error")
        log.info("listening on %s with %d worker%s", address, count, "s" * (count > 1))
        on_ready(address)

        while not signals:
            for slot in slots:
                slot.keep_alive(exporter.forget if exporter else lambda pid: None)
            time.sleep(_POLL_SECONDS)

        log.info("draining")
        for slot in slots:
            slot.process.terminate()
        deadline = time.monotonic() + max(config.grace_seconds, config.drain_seconds) + 2
        while (
            len(signals) < 2 and time.monotonic() < deadline and any(s.process.poll() is None for s in slots)
        ):
            time.sleep(_POLL_SECONDS)


def _export_metrics(host: str, port: int | None) -> Exporter | None:
    if port is None:
        return None
    try:
        exporter = Exporter(host, port)
    except OSError as error:
        raise listen_error(host, port, error) from None
    log.info("metrics on http://%s/metrics", join_address(host, exporter.port))
    return exporter
