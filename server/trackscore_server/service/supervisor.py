"""Starts a server's workers, replaces those that die or hang, and stops them."""

import ipaddress
import logging
import os
import signal
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack

import msgspec

from trackscore._protocol.targets import join_address
from trackscore_server.config import Config, ConfigError, load_plugins_once
from trackscore_server.service.cpus import available_cpus
from trackscore_server.service.launch import Launch, News
from trackscore_server.service.metrics import Exporter
from trackscore_server.service.port import StartError, claim_port, listen_error
from trackscore_server.service.security import Secrets, read_pems
from trackscore_server.service.slot import Slot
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

    news = News(read_secrets())
    load_plugins_once(config)

    with ExitStack() as stack:
        host, port = stack.enter_context(claim_port(config.host, config.port)).getsockname()[:2]
        address = join_address(host, port)
        if not (ipaddress.ip_address(host).is_loopback or news.secrets.pems or news.secrets.token):
            log.warning(
                "%s is beyond loopback, with neither TLS nor a token: anyone who reaches it can use it",
                address,
            )
        slots: list[Slot] = []
        environment = {**os.environ, **_WORKER_ENVIRONMENT}
        exporter = _export_metrics(
            host, config.metrics_port, lambda: not stops and any(slot.is_listening for slot in slots)
        )
        if exporter:
            stack.callback(exporter.close)
            environment |= exporter.environment

        count = config.workers or available_cpus()
        launch = Launch(config, address, uuid.uuid4().hex, time.monotonic(), count, log.getEffectiveLevel())
        for index in range(count):
            slots.append(
                Slot(msgspec.structs.replace(launch, worker_index=index), worker_module, environment)
            )
            stack.callback(slots[-1].kill)

        is_ready, failed_starts = False, 0
        while not stops:
            if reloads:
                reloads.clear()
                news = _reloaded(news, read_secrets)
            for slot in slots:
                if ended := slot.tend(news):
                    dead = (*news.dead_workers, slot.worker_id)[-_DEATHS_REMEMBERED:]
                    news, failed_starts = News(news.secrets, dead), failed_starts + 1
                    if exporter:
                        exporter.forget(ended.pid)
                # A worker that exits by itself has met an error, while a signal comes from outside.
                hopeless = max(failed_starts / count, slot.early_deaths) >= _START_ATTEMPTS
                if not is_ready and (hopeless or (ended and ended.returncode > 0)):
                    raise StartError("a worker did not start; its error is on standard error")
            if not is_ready and (is_ready := all(slot.is_listening for slot in slots)):
                rewards = rewards_in_words(config.original)
                log.info(
                    "listening on %s with %d worker%s and %s", address, count, "s" * (count > 1), rewards
                )
                on_ready(address)
            time.sleep(_POLL_SECONDS)
        _drain(slots, config, is_cut_short=lambda: len(stops) > 1)


def _reloaded(news: News, read_secrets: Callable[[], Secrets]) -> News:
    try:
        secrets = read_secrets()
    except ConfigError as error:
        log.error("nothing was reloaded, and the server goes on as it was: %s", error)
        return news
    log.info("reloaded the token and the TLS files")
    return News(secrets, news.dead_workers)


def _drain(slots: list[Slot], config: Config, *, is_cut_short: Callable[[], bool]) -> None:
    log.info("draining")
    processes = [slot.process for slot in slots if slot.process]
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
        raise listen_error(host, port, error) from None
    log.info("metrics on http://%s/metrics", join_address(host, exporter.port))
    return exporter
