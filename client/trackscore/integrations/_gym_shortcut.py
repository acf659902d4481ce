"""Answers NeMo Gym's ordinary `POST /verify` ahead of FastAPI.

Gym's middleware and pydantic cost several times as much as the scoring. A body that Gym's agent has just
validated needs neither, so here it is parsed once, and echoed as the bytes that came.

The bodies of one row's rollouts start with the same bytes: the prompt and the row. This *head* is most
of a body, and is parsed only for the first of them.
"""

import re
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any

import orjson  # type: ignore[import-not-found, unused-ignore]  # NeMo Gym depends on it.

from trackscore.integrations._known_rows import Recent, identity, text_identity

Json = dict[str, Any]
Receive = Callable[[], Awaitable[Json]]
Send = Callable[[Json], Awaitable[None]]
App = Callable[[Json, Receive, Send], Awaitable[None]]

PROMPT = "responses_create_params"
# `_rowidx` is NeMo-RL's and `_ng_...` are Gym's. They number the rollouts, and would keep a group apart.
_OF_ONE_ROLLOUT, _GYM_PREFIX = ("response", "capture_rollout_id", "_rowidx"), "_ng_"
_END_OF_HEAD = re.compile(rf', ?"(?:{"|".join(_OF_ONE_ROLLOUT)}|{_GYM_PREFIX}\w+)":'.encode())
# How far before the response the rollout's numbers may start.
_NUMBERS_BYTES = 400
# Gym's own reply leaves these out.
_NOT_ECHOED = ("_ng_rollout_id", "capture_rollout_id")
_NO_GOLD = (PROMPT, "response", "objects")
# Up to the end of the value, or half of all hexadecimal ids would pass for one.
_LARGE_FLOAT = re.compile(rb"\de\+?\d{2,3}[,\]}]")


class Shortcut:
    """ASGI middleware. Other routes, and any body that is unusual or wrong, go on to Gym's `app`."""

    def __init__(self, app: App, outcome: Callable[[Json, Hashable], Awaitable[Json]]) -> None:
        """`outcome` takes a request's fields and its row's identity, and gives the fields that are new."""
        self._app, self._outcome = app, outcome

    async def __call__(self, scope: Json, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope.get("path")) != ("POST", "/verify"):
            return await self._app(scope, receive, send)
        messages = [await receive()]
        while messages[-1].get("more_body"):
            messages.append(await receive())
        body = b"".join([message.get("body", b"") for message in messages])

        if (request := _ordinary_request(body)) is None:

            async def receive_again() -> Json:
                return messages.pop(0) if messages else await receive()

            return await self._app(scope, receive_again, send)
        try:
            reply = _reply(body, request[0], await self._outcome(*request))
        except Exception as error:
            # Gym's agent shows this text. uvicorn logs the exception, and closes the connection.
            await _respond(send, 500, orjson.dumps(repr(error)), (b"connection", b"close"))
            raise
        return await _respond(send, 200, reply)


def row_in(fields: Json) -> Json:
    return {
        name: value
        for name, value in fields.items()
        if name != PROMPT and name not in _OF_ONE_ROLLOUT and not name.startswith(_GYM_PREFIX)
    }


_Parsed = tuple[Json, Any]
"""Some fields of a request, and the identity of the row's among them: a tuple with an item for each."""
_heads: Recent[_Parsed] = Recent()


def _ordinary_request(body: bytes) -> _Parsed | None:
    # Among what fails here are NaN and lone surrogates, which Python's own parser takes.
    for parse in (_parse_in_two, _parse):
        with suppress(ValueError, TypeError):
            fields, row = parse(body)
            return (fields, row) if type(fields.get(PROMPT)) is type(fields.get("response")) is dict else None
    return None


def _parse_in_two(body: bytes) -> _Parsed:
    """The cut is a guess. Only at a comma between two of the body's own fields do both halves parse."""
    if not (cut := _END_OF_HEAD.search(body, body.rindex(b'"response":') - _NUMBERS_BYTES)):
        raise ValueError("the body does not end with the rollout")
    head = body[: cut.start()]
    shared, shared_row = _heads.get(text_identity(head), lambda: _parse(head + b"}"))
    own, own_row = _parse(b"{" + body[cut.start() + 1 :])
    if not shared:
        raise ValueError("the body starts with a comma")
    return shared | own, shared_row + own_row


def _parse(text: bytes) -> _Parsed:
    if type(fields := orjson.loads(text)) is not dict:
        raise TypeError("the body is no object")
    # orjson rounds an integer beyond 64 bits to a float, and a gold answer may be one.
    if _LARGE_FLOAT.search(orjson.dumps({name: v for name, v in fields.items() if name not in _NO_GOLD})):
        raise ValueError("a number may have lost digits")
    return fields, identity(row_in(fields))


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
