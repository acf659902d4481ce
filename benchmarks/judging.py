"""How well waiting overlaps, against a stand-in for a judge that takes a fixed time.

Run as a module, this is that judge.
"""

import asyncio
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from typing import Any

import grpc
from aiohttp import web

from benchmarks.servers import ROOT, running
from benchmarks.steps import Step
from trackscore import AsyncClient, Client
from trackscore._protocol.wire import backoff_seconds
from trackscore._rows import Encoder
from trackscore.v1.scoring_pb2 import ScoreBatchRequest
from trackscore.v1.scoring_pb2_grpc import ScoringServiceStub

JUDGE_SECONDS, CONCURRENCY = 0.3, 64


def compare(workers: int, answers: int, tracking: Step) -> Iterator[list[str]]:
    yield ["sent as", "s", "x the judge's time", "tracking speed beside it"]
    with (
        stand_in(JUDGE_SECONDS) as endpoint,
        running(workers, judge=endpoint) as server,
        # The answers come from a process of their own, as from another trainer worker.
        ProcessPoolExecutor(1, get_context("spawn")) as sender,
    ):
        target, least_seconds = server.client.target, answers * JUDGE_SECONDS / CONCURRENCY

        def steps_a_second(goes_on: Callable[[], bool]) -> float:
            started_at, steps = time.perf_counter(), 0
            while not steps or goes_on():
                list(server.client.score_groups(tracking))
                steps += 1
            return steps / (time.perf_counter() - started_at)

        def alone() -> float:
            until = time.perf_counter() + least_seconds / 2
            return steps_a_second(lambda: time.perf_counter() < until)

        steps_a_second(lambda: False)
        for name, send in SENDERS.items():
            sender.submit(_timed, send, target, 1).result()
            seconds = sender.submit(_timed, send, target, answers).result()
            before, judged = alone(), sender.submit(_timed, send, target, answers)
            beside = steps_a_second(lambda: not judged.done())  # noqa: B023
            judged.result()
            share = beside / ((before + alone()) / 2)
            yield [name, f"{seconds:.1f}", f"{seconds / least_seconds:.2f}", f"{share:.2f}"]


def _timed(send: Callable[[str, dict[str, str], list[str]], list[Any]], target: str, count: int) -> float:
    row = {"verifier": "judge", "question": f"What is {uuid.uuid4()}?", "expected_answer": "a duck"}
    started_at = time.perf_counter()
    rewards = send(target, row, [f"<answer>bird {number}</answer>" for number in range(count)])
    assert rewards == [1] * count
    return time.perf_counter() - started_at


def _as_stream(target: str, row: dict[str, str], texts: list[str]) -> list[Any]:
    with Client(target, max_connections=1) as client:
        groups = client.score_groups((row, texts[start : start + 16]) for start in range(0, len(texts), 16))
        return [score.reward for scores in groups for score in scores]


def _as_client_calls(target: str, row: dict[str, str], texts: list[str]) -> list[Any]:
    async def send() -> list[Any]:
        async with AsyncClient(target) as client:
            return [
                scores[0].reward for scores in await asyncio.gather(*(client.score(row, [t]) for t in texts))
            ]

    return asyncio.run(send())


def _as_batch_calls(target: str, row: dict[str, str], texts: list[str]) -> list[Any]:
    """All at once, as a client in another language might send them."""
    new_stub: Callable[[Any], Any] = ScoringServiceStub

    async def call(stub: Any, text: str) -> Any:
        request, refusals = ScoreBatchRequest(groups=[Encoder().group(row, [text])]), 0
        while True:
            try:
                return (await stub.ScoreBatch(request)).results[0].scores[0].reward
            except grpc.aio.AioRpcError as error:
                if error.code() != grpc.StatusCode.UNAVAILABLE:
                    raise
            await asyncio.sleep(backoff_seconds(refusals := refusals + 1))

    async def send() -> list[Any]:
        async with grpc.aio.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel:
            stub = new_stub(channel)
            return await asyncio.gather(*(call(stub, text) for text in texts))

    return asyncio.run(send())


SENDERS = {
    "one stream": _as_stream,
    "AsyncClient calls": _as_client_calls,
    "ScoreBatch calls": _as_batch_calls,
}


@contextmanager
def stand_in(seconds: float) -> Iterator[str]:
    """The endpoint of a judge that takes so long for each call."""
    with subprocess.Popen(
        [sys.executable, "-m", __name__, str(seconds)], stdout=subprocess.PIPE, text=True, cwd=ROOT
    ) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip()
        finally:
            process.kill()


async def _reply(request: web.Request) -> web.Response:
    text = "Answer: A" if b"does not say" in await request.read() else "Verdict: yes"
    await asyncio.sleep(float(sys.argv[1]))
    return web.json_response({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})


if __name__ == "__main__":
    listener, app = socket.create_server(("127.0.0.1", 0)), web.Application()
    app.router.add_post("/v1/chat/completions", _reply)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)
