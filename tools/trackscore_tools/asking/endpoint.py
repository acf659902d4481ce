"""Gets one answer from an OpenAI-compatible server, and tells an answer from a failure.

The `openai` package connects, backs off and retries. This module adds what it leaves out: fields that a
server refuses, failures that come with the status 200, and a time limit on the whole reply.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import openai

from trackscore._protocol.wire import backoff_seconds
from trackscore_server.verifiers.judge import replies
from trackscore_server.verifiers.judge.replies import OTHER_NAMES, ModelAnswer
from trackscore_tools.files.records import Json

KEY_VARIABLE = "OPENAI_API_KEY"
RETRIES = 6
_MOST_CAUSE_CHARACTERS = 500


@dataclass(frozen=True)
class SamplingParams:
    """Always sent, since a server's defaults differ from model to model."""

    model: str
    max_tokens: int
    temperature: float
    top_p: float
    seed: int
    extra_body: Json
    """The user's own fields, which are merged last. None removes a field."""


class RequestFailed(Exception):
    """A request got no answer. The message never holds the key."""


class EndpointRefused(RequestFailed):
    """The key, the address or the model's name is wrong, so no other request would fare better."""


class UnknownExtraField(EndpointRefused):
    """The server does not know a field that the user asked for, and that is therefore not dropped."""


class EndpointUnavailable(RequestFailed):
    """The server stayed out of reach, or overloaded, through every retry."""


class _TooSlow(openai.OpenAIError):
    """The `openai` package passes on errors of its own class, and would wrap any other."""


class _TimedHttp(openai.DefaultAsyncHttpxClient):
    """The package's timeout is for each read, so a server that sends a space now and then never meets it."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds

    async def send(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await asyncio.wait_for(
                super().send(*arguments, **{**options, "stream": False}), self._seconds
            )
        except asyncio.TimeoutError:
            raise _TooSlow("no reply in time; see --request-timeout and --concurrency") from None


class Endpoint:
    def __init__(
        self,
        url: str,
        params: SamplingParams,
        *,
        key: str,
        timeout_seconds: float,
        warn: Callable[[str], None],
    ) -> None:
        self.params, self._key, self._warn = params, key, warn
        self.unknown_fields: list[str] = []
        """Those that the server has refused, which later requests lack or have under their other name."""
        # The package insists on a key. A server that needs none ignores it.
        self._client = openai.AsyncOpenAI(
            base_url=url,
            api_key=key or "none",
            http_client=_TimedHttp(timeout_seconds),
            timeout=openai.Timeout(None, connect=10),
            max_retries=RETRIES,
        )

    async def ask(self, messages: list[Json], *, seed: int) -> ModelAnswer:
        """Raises `RequestFailed`."""
        # The package retries by status, and neither an aborted answer nor a slow one has a bad status.
        for attempt in range(RETRIES + 1):
            await asyncio.sleep(backoff_seconds(attempt) if attempt else 0)
            try:
                return replies.read_reply(await self._post(messages, seed))
            except replies.Withheld as error:
                raise RequestFailed(self._without_key(str(error))) from None
            except replies.NoAnswer as error:
                failure = RequestFailed(self._without_key(str(error)))
            except _TooSlow as error:
                failure = EndpointUnavailable(str(error))
        raise failure

    async def close(self) -> None:
        await self._client.close()

    async def _post(self, messages: list[Json], seed: int) -> str:
        # This ends, since each round but the last gives up a field.
        while True:
            body = self._body(messages, seed)
            try:
                return await self._client.post("/chat/completions", body=body, cast_to=str)
            except openai.APIStatusError as error:
                self._drop_fields_or_fail(error, body)
            except openai.APIConnectionError as error:
                cause = self._without_key(f"no connection to the endpoint: {error.__cause__!r}")
                raise EndpointUnavailable(cause) from None

    def _body(self, messages: list[Json], seed: int) -> Json:
        own = {**vars(self.params), "seed": seed}
        extra = own.pop("extra_body")
        merged = {"messages": messages, **replies.without_unknown(own, self.unknown_fields), **extra}
        return {name: value for name, value in merged.items() if value is not None}

    def _drop_fields_or_fail(self, error: openai.APIStatusError, body: Json) -> None:
        code = error.status_code
        cause = self._without_key(f"HTTP {code}: {error.response.text}")
        if code in replies.REFUSED:
            raise EndpointRefused(cause) from None
        if code in replies.UNAVAILABLE:
            raise EndpointUnavailable(cause) from None
        if code not in replies.MALFORMED or not (unknown := replies.named_as_unknown(str(error.body), body)):
            raise RequestFailed(cause) from None
        if asked_for := [name for name in unknown if name in self.params.extra_body]:
            raise UnknownExtraField(
                f"the server does not know {', '.join(asked_for)}, so take that out of --extra-body: {cause}"
            ) from None
        for name in unknown:
            if name not in self.unknown_fields:
                self.unknown_fields.append(name)
                outcome = f"sent as {OTHER_NAMES[name]}" if name in OTHER_NAMES else "left out"
                self._warn(f"the server does not know the field {name}, so it is {outcome}")

    def _without_key(self, text: str) -> str:
        return replies.without_key(text, self._key, KEY_VARIABLE)[:_MOST_CAUSE_CHARACTERS]
