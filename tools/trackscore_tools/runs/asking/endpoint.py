"""One answer from an OpenAI-compatible server. The `openai` package connects, backs off and retries."""

import asyncio
import json
from typing import Any

import openai

from trackscore._protocol.wire import backoff_seconds
from trackscore_tools.runs.asking.bodies import Bodies, Json, unknown_fields
from trackscore_tools.runs.asking.replies import Answer, NoAnswer, Withheld, read_reply

KEY_VARIABLE = "OPENAI_API_KEY"
RETRIES = 6
_MALFORMED = (400, 422)
_REFUSED = (401, 403, 404, 405)
_UNAVAILABLE = (408, 429, 502, 503, 504)


class Failure(Exception):
    """A request got no answer. The message never holds the key."""


class Refused(Failure):
    """The key, the address or the model's name is wrong, so no other request would fare better."""


class UnknownExtraField(Refused):
    """The server does not know a field that the user asked for, and that is therefore not dropped."""


class Unavailable(Failure):
    """The server stayed out of reach, or overloaded, through every retry."""


class _TooSlow(openai.OpenAIError):
    """Of the package's own kind, which it lets through."""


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
    def __init__(self, url: str, bodies: Bodies, *, key: str, timeout_seconds: float) -> None:
        self.bodies, self._key = bodies, key
        # The package insists on a key. A server that needs none ignores it.
        self._client = openai.AsyncOpenAI(
            base_url=url,
            api_key=key or "none",
            http_client=_TimedHttp(timeout_seconds),
            timeout=openai.Timeout(None, connect=10),
            max_retries=RETRIES,
        )

    async def ask(self, messages: list[Json], *, seed: int) -> Answer:
        """Raises `Failure`."""
        # The package retries by status, and neither an aborted answer nor a slow one has a bad status.
        for attempt in range(RETRIES + 1):
            await asyncio.sleep(backoff_seconds(attempt) if attempt else 0)
            try:
                return read_reply(await self._post(messages, seed))
            except Withheld as error:
                raise Failure(self._quote(str(error))) from None
            except NoAnswer as error:
                failure = Failure(self._quote(str(error)))
            except _TooSlow as error:
                failure = Unavailable(str(error))
        raise failure

    async def close(self) -> None:
        await self._client.close()

    async def _post(self, messages: list[Json], seed: int) -> str:
        # This ends, since each round but the last gives up a field.
        while True:
            body = self.bodies.make(messages, seed=seed)
            try:
                return await self._client.post("/chat/completions", body=body, cast_to=str)
            except openai.APIStatusError as error:
                self._adapt_or_fail(error, body)
            except openai.APIConnectionError as error:
                cause = self._quote(f"no connection to the endpoint: {error.__cause__!r}")
                raise Unavailable(cause) from None

    def _adapt_or_fail(self, error: openai.APIStatusError, body: Json) -> None:
        code = error.status_code
        cause = self._quote(f"HTTP {code}: {error.response.text}")
        unknown = unknown_fields(str(error.body), body) if code in _MALFORMED else []
        if not unknown:
            kind = Refused if code in _REFUSED else Unavailable if code in _UNAVAILABLE else Failure
            raise kind(cause) from None
        if asked_for := [name for name in unknown if name in self.bodies.sampling.extra_body]:
            raise UnknownExtraField(
                f"the server does not know {', '.join(asked_for)}, so take that out of --extra-body: {cause}"
            ) from None
        for name in unknown:
            self.bodies.do_without(name)

    def _quote(self, text: str) -> str:
        """Some servers repeat the key in their complaint."""
        for form in (self._key, json.dumps(self._key)[1:-1]) if self._key else ():
            text = text.replace(form, f"${KEY_VARIABLE}")
        return text[:500]
