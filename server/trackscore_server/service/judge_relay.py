"""Carries questions from the workers to the one judge in their supervisor, and its rulings back.

So `concurrency` holds for the whole server, a question is asked once whichever workers get it, and no worker
has the key or spends time on HTTP. Each worker has a socket pair of its own, which nothing else can reach.
A message is a pickled (number, contents), after its length. A worker's contents are its questions, or None to
withdraw them. The supervisor's are the rulings, or an exception.
"""

import asyncio
import pickle
import socket
import threading
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trackscore_server.verifiers.judge.judge import Judge

_LENGTH_BYTES = 8


def open_line(judge: "Judge") -> socket.socket:
    """In the supervisor. Gives the end for a worker, which is served until every copy of that is closed."""
    ours, theirs = socket.socketpair()
    judge.run(_serve(judge, ours))
    return theirs


async def _serve(judge: "Judge", connection: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=connection)
    open_tasks: dict[int, asyncio.Task[None]] = {}

    async def answer(number: int, questions: Sequence[Any]) -> None:
        outcome: object
        try:
            outcome = await judge.rulings(questions)
        except Exception as error:
            outcome = error
        del open_tasks[number]
        writer.write(_framed(number, outcome))

    try:
        while True:
            length = int.from_bytes(await reader.readexactly(_LENGTH_BYTES), "big")
            number, questions = pickle.loads(await reader.readexactly(length))
            if questions is not None:
                open_tasks[number] = asyncio.create_task(answer(number, questions))
            elif task := open_tasks.pop(number, None):
                task.cancel()
    except (asyncio.IncompleteReadError, ConnectionError):
        # The worker has ended. Its clients send their groups again.
        pass
    finally:
        for task in open_tasks.values():
            task.cancel()
        writer.close()


class RelayedJudge:
    """A worker's end."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._sending, self._numbers = threading.Lock(), count()
        self._open: dict[int, Future[list[Any]]] = {}
        threading.Thread(target=self._receive, name="judge-relay", daemon=True).start()

    def ask(self, questions: Sequence[Any]) -> Future[list[Any]]:
        number = next(self._numbers)
        future = self._open[number] = Future()
        self._send(number, questions)

        def withdraw(_: object) -> None:
            if self._open.pop(number, None):
                self._send(number, None)

        future.add_done_callback(withdraw)
        return future

    def _send(self, number: int, contents: object) -> None:
        message = _framed(number, contents)
        with self._sending:
            self._socket.sendall(message)

    def _receive(self) -> None:
        """If the supervisor ends, this raises, which ends the worker."""
        replies = self._socket.makefile("rb")
        while True:
            number, outcome = pickle.loads(replies.read(int.from_bytes(replies.read(_LENGTH_BYTES), "big")))
            if future := self._open.pop(number, None):
                with suppress(InvalidStateError):
                    (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)


def _framed(number: int, contents: object) -> bytes:
    message = pickle.dumps((number, contents))
    return len(message).to_bytes(_LENGTH_BYTES, "big") + message
