"""Posts a step to a NeMo Gym resources server, one rollout a request, as Gym's agents do."""

import asyncio
import base64
import json
import random
import socket
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from benchmarks.servers import ROOT
from benchmarks.steps import Rollouts

_CONNECTIONS = 32
# About what a JPEG of 854 x 480 takes.
_PICTURE_BYTES = 75_000
_HEAD = b"POST /verify HTTP/1.1\r\nhost: gym\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"


class _VerifyResponse(msgspec.Struct):
    reward: float


@contextmanager
def serving(python: str, options: dict[str, str]) -> Iterator[int]:
    """The port of the adapter with these client options; without any, of a server that scores nothing."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
    command = [python, "-m", "benchmarks.gym_server", str(port), *([json.dumps(options)] if options else [])]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        try:
            while not _listens(port):
                if process.poll() is not None:
                    raise SystemExit("Gym's server did not start")
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def posting(port: int, rollouts: Rollouts, *, pictures: int = 0) -> Callable[[], list[float]]:
    """The bodies are encoded here, so that the time is the server's and not the sender's."""
    url = "data:image/jpeg;base64," + base64.b64encode(random.Random(0).randbytes(_PICTURE_BYTES)).decode()
    content = [{"type": "input_image", "image_url": url, "detail": "auto"}] * pictures
    prompt = {
        "input": [{"role": "user", "content": [*content, {"type": "input_text", "text": "Follow it."}]}]
    }
    bodies = [
        msgspec.json.encode(
            {
                "responses_create_params": prompt,
                **row,
                "_ng_rollout_index": index,
                "response": _response(text),
            }
        )
        for index, (row, text) in enumerate(rollouts)
    ]
    requests = [_HEAD % len(body) + body for body in bodies]
    return lambda: asyncio.run(_rewards(port, requests))


def _response(text: str) -> dict[str, object]:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "id": "response",
        "object": "response",
        "model": "policy",
        "created_at": 0,
        "tools": [],
        "tool_choice": "none",
        "parallel_tool_calls": False,
        "output": [{"id": "answer", "type": "message", "role": "assistant", "content": content}],
    }


async def _rewards(port: int, requests: list[bytes]) -> list[float]:
    waiting, rewards, decoder = (
        deque(enumerate(requests)),
        [0.0] * len(requests),
        msgspec.json.Decoder(_VerifyResponse),
    )

    async def agent() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 22)
        while waiting:
            index, request = waiting.popleft()
            writer.write(request)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = int(head.partition(b"content-length:")[2].split()[0])
            rewards[index] = decoder.decode(await reader.readexactly(length)).reward
        writer.close()

    await asyncio.gather(*(agent() for _ in range(_CONNECTIONS)))
    return rewards
