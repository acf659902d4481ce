"""Prometheus metrics. Each worker writes files in one folder, and the supervisor serves their sum.

Metrics are off by default, so the library is imported only where it is used, and a server starts sooner.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from trackscore._protocol import wire
from trackscore._protocol.schema import REASONS
from trackscore.v1 import scoring_pb2 as pb

HEALTH_PATH = "/health"
SERVING, NOT_SERVING = "SERVING", "NOT_SERVING"
_UNKNOWN = "unknown"
_REWARD_BUCKETS = [tenths / 10 for tenths in range(11)]
_SECONDS_BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60]
_JUDGE_COUNTS = {
    "calls": "Requests sent to the judge, retries and control questions included.",
    "retries": "Requests that repeated a question.",
    "failures": "Questions that ended without a verdict.",
    "seconds": "Time spent in requests to the judge.",
}


class Metrics:
    """A worker's metrics. `Exporter.environment` must have been set before the worker started."""

    def __init__(self, verifiers: Sequence[str]) -> None:
        import prometheus_client as prometheus

        def counter(name: str, text: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(f"trackscore_{name}", text, labels)

        self._rollouts = counter("rollouts", "Completions that were given a reward.", "verifier")
        self._failures = counter("format_failures", "Completions with a fault.", "verifier", "reason")
        self._invalid_rows = counter("invalid_rows", "Groups whose row was invalid or too large.", "verifier")
        self._faults = counter("server_faults", "Groups that the server failed on.", "verifier")
        self._unjudged = counter("unjudged_groups", "Groups on which the judge failed.", "verifier")
        self.handbacks = counter("handbacks", "Calls ended with a retryable status.", "why")
        self._rewards = prometheus.Histogram(
            "trackscore_reward", "Rewards.", ["verifier"], buckets=_REWARD_BUCKETS
        )
        self._seconds = prometheus.Histogram(
            "trackscore_group_seconds",
            "Time from a group's arrival to its result.",
            ["verifier"],
            buckets=_SECONDS_BUCKETS,
        )
        self.calls = prometheus.Gauge(
            "trackscore_calls_in_flight", "Open scoring calls.", multiprocess_mode="livesum"
        )

        # Prometheus sees no increase in a series whose first sample is already above 0.
        for verifier in (*verifiers, _UNKNOWN):
            self._invalid_rows.labels(verifier)
        for verifier in verifiers:
            self._rollouts.labels(verifier)
            self._faults.labels(verifier)
            self._unjudged.labels(verifier)
            for reason, name in REASONS.items():
                if reason:
                    self._failures.labels(verifier, name)
        for why in (wire.OVERLOADED, wire.DRAINING, wire.IDLE):
            self.handbacks.labels(why)

    def record(self, verifier: str | None, result: pb.GroupResult, *, seconds: float) -> None:
        verifier = verifier or _UNKNOWN
        if result.HasField("error"):
            by_code = {
                pb.ERROR_CODE_SERVER_FAULT: self._faults,
                pb.ERROR_CODE_JUDGE_FAILED: self._unjudged,
                pb.ERROR_CODE_JUDGE_UNAVAILABLE: self._unjudged,
            }
            by_code.get(result.error.code, self._invalid_rows).labels(verifier).inc()
            return
        self._seconds.labels(verifier).observe(seconds)
        self._rollouts.labels(verifier).inc(len(result.scores))
        observe = self._rewards.labels(verifier).observe
        for score in result.scores:
            observe(score.reward)
            if score.reason:
                self._failures.labels(verifier, REASONS[score.reason]).inc()


class _JudgeMetrics:
    """The judge runs in the supervisor, so its counts need no files."""

    def __init__(self, counts: Any) -> None:
        self._counts = counts

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily

        for name, text in _JUDGE_COUNTS.items():
            yield CounterMetricFamily(f"trackscore_judge_{name}", text, getattr(self._counts, name))


class Exporter:
    """Serves /metrics and /health. Raises `OSError` when the port is taken."""

    def __init__(
        self, host: str, port: int, is_serving: Callable[[], bool], judge_counts: Any = None
    ) -> None:
        import prometheus_client as prometheus
        from prometheus_client import multiprocess

        self._folder = tempfile.TemporaryDirectory(prefix="trackscore-metrics-")
        self.environment = {"PROMETHEUS_MULTIPROC_DIR": self._folder.name}
        registry = prometheus.CollectorRegistry()
        collect: Callable[..., Any] = multiprocess.MultiProcessCollector
        collect(registry, self._folder.name)
        if judge_counts:
            registry.register(_JudgeMetrics(judge_counts))
        self._mark_dead: Callable[..., Any] = multiprocess.mark_process_dead
        self._server, _ = prometheus.start_http_server(port, host, registry)
        self.port = self._server.server_port
        metrics_page: Any = self._server.get_app()

        def page(request: dict[str, Any], start_response: Any) -> Any:
            if request["PATH_INFO"] != HEALTH_PATH:
                return metrics_page(request, start_response)
            status, state = ("200 OK", SERVING) if is_serving() else ("503 Service Unavailable", NOT_SERVING)
            start_response(status, [("Content-Type", "text/plain")])
            return [state.encode()]

        self._server.set_app(page)

    def forget(self, pid: int) -> None:
        """Drops a dead worker's calls in flight. Its counts stay."""
        self._mark_dead(pid, self._folder.name)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._folder.cleanup()
