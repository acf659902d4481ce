"""The handlers of ScoringService. They only translate."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from operator import methodcaller
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from trackscore._protocol import VERSION, wire
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.scoring.scorer import Scorer, Started
from trackscore_server.service.admission import Admission, AdmittedCall, HandedBack
from trackscore_server.service.metrics import Metrics
from trackscore_server.service.pipes import SupervisorPipes
from trackscore_server.service.security import check_peer
from trackscore_server.service.streaming import StreamSession
from trackscore_server.service.threads import Threads
from trackscore_server.verifiers.base import Abandoned
from trackscore_server.verifiers.defaults import server_defaults
from trackscore_server.verifiers.waiting import Waiting

_serialize = methodcaller("SerializeToString")

_KEEP_ALIVE_SECONDS = 0.005


class Servicer:
    def __init__(
        self,
        scorer: Scorer,
        admission: Admission,
        pipes: SupervisorPipes,
        threads: Threads,
        metrics: Metrics | None,
    ) -> None:
        self._scorer, self._admission, self._pipes = scorer, admission, pipes
        self._threads, self._metrics = threads, metrics
        settings = pipes.settings
        limits = {f.name: getattr(settings.config.limits, f.name) for f in pb.Limits.DESCRIPTOR.fields}
        self._info = pb.GetServerInfoResponse(
            version=VERSION,
            server_id=settings.server_id,
            worker_index=settings.worker_index,
            worker_count=settings.worker_count,
            limits=pb.Limits(**limits),
        )
        self._headers = (
            (wire.ACCEPTED_HEADER, "1"),
            (wire.WORKER_KEY, settings.worker_id),
            (wire.DEFAULTS_HEADER, json.dumps(server_defaults(settings.config), separators=(",", ":"))),
        )

    def handler(self) -> grpc.GenericRpcHandler:
        """Scoring requests stay bytes until they are admitted: parsed, they can be many times larger."""
        methods: dict[str, Any] = {
            "GetServerInfo": grpc.unary_unary_rpc_method_handler(self.GetServerInfo, None, _serialize),
            "ScoreBatch": grpc.unary_unary_rpc_method_handler(self.ScoreBatch, None, _serialize),
            "ScoreStream": grpc.stream_stream_rpc_method_handler(self.ScoreStream, None, _serialize),
        }
        return grpc.method_handlers_generic_handler(wire.SERVICE_NAME, methods)

    def GetServerInfo(self, request: bytes, context: grpc.ServicerContext) -> pb.GetServerInfoResponse:
        check_peer(context)
        settings = self._pipes.settings
        context.set_trailing_metadata(
            (
                (wire.WORKER_KEY, settings.worker_id),
                (wire.DEAD_WORKERS_TRAILER, ",".join(self._pipes.state.dead_workers)),
                (wire.AGE_TRAILER, f"{time.monotonic() - settings.started_at:.3f}"),
            )
        )
        return self._info

    def ScoreStream(
        self, requests: Iterator[bytes], context: grpc.ServicerContext
    ) -> Iterator[pb.ScoreStreamResponse]:
        session = StreamSession(context, self._admission, self._threads, self._score)
        with self._serving(session.call, context):
            context.send_initial_metadata(self._headers)
            yield from session.responses(requests)

    def ScoreBatch(self, request: bytes, context: grpc.ServicerContext) -> pb.ScoreBatchResponse:
        def keep_alive() -> None:
            if not context.is_active():
                raise Abandoned

        room = self._info.limits.max_message_bytes

        def counted(result: pb.GroupResult) -> pb.GroupResult:
            nonlocal room
            if (room := room - result.ByteSize()) < 0:
                context.abort(
                    grpc.StatusCode.RESOURCE_EXHAUSTED,
                    "the results exceed limits.max_message_bytes; send fewer groups, or use ScoreStream",
                )
            return result

        # All its groups were accepted at once, so there is nothing to hand back.
        call = AdmittedCall(hand_back=lambda why: None, cancel=context.cancel, is_stream=False)
        started: list[Started] = []
        with self._serving(call, context), ExitStack() as on_exit:
            with self._admission.work_on(call, request, pb.ScoreBatchRequest.FromString) as parsed:
                for one in self._score(call, parsed.groups, keep_alive):
                    if isinstance(one, Waiting):
                        on_exit.callback(one.cancel)
                    started.append(one.then(counted) if isinstance(one, Waiting) else counted(one))
            if futures := [future for one in started if isinstance(one, Waiting) for future in one.futures]:
                # Thousands of calls may wait here, so each sleeps until it is woken.
                call.is_waiting, woken = True, threading.Event()
                Waiting(futures, list).when_ready(woken.set)
                if context.add_callback(woken.set):
                    woken.wait()
                keep_alive()
            return pb.ScoreBatchResponse(
                results=[r.finish() if isinstance(r, Waiting) else r for r in started]
            )

    @contextmanager
    def _serving(self, call: AdmittedCall, context: grpc.ServicerContext) -> Iterator[None]:
        """The one place where exceptions become statuses."""
        check_peer(context)
        try:
            counted = self._metrics.calls.track_inprogress() if self._metrics else nullcontext()
            with self._admission.admit(call), counted:
                yield
        except DecodeError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"the request cannot be read: {error}")
        except HandedBack as refusal:
            why = str(refusal)
            if self._metrics:
                self._metrics.handbacks.labels(why).inc()
            context.set_trailing_metadata(((wire.HANDBACK_TRAILER, why),))
            context.abort(grpc.StatusCode.UNAVAILABLE, f"{why}: resend the unanswered groups after a pause")
        except Abandoned:
            context.abort(grpc.StatusCode.CANCELLED, "the client has gone")

    def _score(
        self, call: AdmittedCall, groups: Sequence[pb.Group], keep_alive: Callable[[], None]
    ) -> Iterator[Started]:
        due_at = 0.0

        def keep_both_alive() -> None:
            nonlocal due_at
            # This is called for every completion, and most take microseconds.
            if (now := time.monotonic()) >= due_at:
                due_at = now + _KEEP_ALIVE_SECONDS
                # Under load a self-check can wait long for its turn, so work shows life as well.
                self._pipes.show_life()
                self._admission.check_memory(call)
                keep_alive()

        started_at = time.perf_counter()

        def recorded(verifier: str | None, result: pb.GroupResult) -> pb.GroupResult:
            if self._metrics:
                self._metrics.record(verifier, result, seconds=time.perf_counter() - started_at)
            return result

        for index, started in enumerate(self._scorer.start_all(groups, keep_both_alive)):
            verifier = self._scorer.verifier_of(groups[index]) if self._metrics else None
            if isinstance(started, Waiting):
                self._admission.step_aside(call)
                yield started.then(partial(recorded, verifier))
            else:
                yield recorded(verifier, started)
