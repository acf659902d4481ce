"""Answers NeMo Gym's ordinary `POST /verify` ahead of FastAPI.

Gym's middleware and pydantic cost several times as much as the scoring. A body that Gym's agent has just
validated needs neither, so here it is parsed once, and echoed as the bytes that came.
"""

import re
from collections.abc import Awaitable, Callable
from typing import Any

import orjson  # type: ignore[import-not-found, unused-ignore]  # NeMo Gym depends on it.

Json = dict[str, Any]
Receive = Callable[[], Awaitable[Json]]
Send = Callable[[Json], Awaitable[None]]
App = Callable[[Json, Receive, Send], Awaitable[None]]

# Gym's own reply leaves these out.
_NOT_ECHOED = ("_ng_rollout_id", "capture_rollout_id")
_NO_GOLD = ("responses_create_params", "response", "objects")
_LARGE_FLOAT = re.compile(rb"\de\+?\d\d")


class Shortcut:
    """ASGI middleware. Other routes, and any body that is unusual or wrong, go on to Gym's `app`."""

    def __init__(self, app: App, outcome: Callable[[Json], Awaitable[Json]]) -> None:
        """`outcome` takes a request's fields, and gives those that the reply adds or replaces."""
        self._app, self._outcome = app, outcome

    async def __call__(self, scope: Json, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope.get("path")) != ("POST", "/verify"):
            return await self._app(scope, receive, send)
        messages = [await receive()]
        while messages[-1].get("more_body"):
            messages.append(await receive())
        body = b"".join([message.get("body", b"") for message in messages])

        if (fields := _ordinary_fields(body)) is None:

            async def receive_again() -> Json:
                return messages.pop(0) if messages else await receive()

            return await self._app(scope, receive_again, send)
        try:
            reply = _reply(body, fields, await self._outcome(fields))
        except Exception as error:
            # Gym's agent shows this text. uvicorn logs the exception, and closes the connection.
            await _respond(send, 500, orjson.dumps(repr(error)), (b"connection", b"close"))
            raise
        return await _respond(send, 200, reply)


def _ordinary_fields(body: bytes) -> Json | None:
    try:
        fields = orjson.loads(body)
        if not all(type(fields[name]) is dict for name in ("responses_create_params", "response")):
            return None
        # orjson rounds an integer beyond 64 bits to a float, and a gold answer may be one.
        row = {name: v for name, v in fields.items() if name not in _NO_GOLD}
        return None if _LARGE_FLOAT.search(orjson.dumps(row)) else fields
    except (ValueError, TypeError, KeyError):
        # Among these are NaN and lone surrogates, which Python's own parser takes.
        return None


def _reply(body: bytes, fields: Json, outcome: Json) -> bytes:
    if fields.keys().isdisjoint((*outcome, *_NOT_ECHOED)):
        # Two JSON objects without a key in common join at their braces.
        return b"".join((memoryview(body)[: body.rindex(b"}")], b",", orjson.dumps(outcome)[1:]))
    reply: bytes = orjson.dumps(
        {name: v for name, v in (fields | outcome).items() if name not in _NOT_ECHOED}
    )
    return reply


async def _respond(send: Send, status: int, body: bytes, *headers: tuple[bytes, bytes]) -> None:
    usual = (b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))
    await send({"type": "http.response.start", "status": status, "headers": [*usual, *headers]})
    await send({"type": "http.response.body", "body": body})
