"""Gets one answer from an OpenAI-compatible server, and tells an answer from a failure.

The `openai` package connects, backs off and retries. This module adds what it leaves out: fields that a
server refuses, failures that come with the status 200, and a time limit on the whole reply.
"""

import asyncio
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import openai

from trackscore._protocol.wire import backoff_seconds
from trackscore_tools.files.records import Json

KEY_VARIABLE = "OPENAI_API_KEY"
RETRIES = 6
_MALFORMED = (400, 422)
_REFUSED = (401, 403, 404, 405)
_UNAVAILABLE = (408, 429, 502, 503, 504)
# Values of `finish_reason` for a server that broke off. The third is DeepSeek's, and the fourth Zhipu's.
_BROKEN_OFF = ("abort", "error", "insufficient_system_resource", "network_error")
# And for a provider that kept the text back. Gemini adds the cause, as in "content_filter: RECITATION".
_WITHHELD = ("content_filter", "safety", "recitation", "sensitive")
# OpenAI's reasoning models know the limit only by its second name, and many servers only by its first.
_OTHER_NAMES = {"max_tokens": "max_completion_tokens"}
# A complaint may quote the whole request, so a field counts only where the words are about it.
_UNKNOWN_FIELDS = re.compile(
    r"""
    # Gemini: Unknown name "seed". OpenAI: Unsupported parameter: 'max_tokens'. Some give a list.
    \b(?:unknown|unsupported|unrecognized|unexpected)\ (?:request\ )?
        (?:name|parameter|argument|field|key)s?(?:\ supplied|\ in\ the\ request)?
        \W+(\w+(?:['"\\]*,\ ['"\\]*\w+)*)
    # Servers that check their requests with pydantic.
    | \bextra_forbidden\W+loc\W+(?:body\W+)?(\w+)
    """,
    re.IGNORECASE | re.VERBOSE,
)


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


@dataclass(frozen=True)
class ModelAnswer:
    completion: str
    finish_reason: str | None
    reasoning: str | None
    usage: Any

    @property
    def is_genuine(self) -> bool:
        """False for a failure that only looks like an answer, and must not be scored as an empty one."""
        if str(self.finish_reason).lower().startswith(_WITHHELD + _BROKEN_OFF):
            return False
        return bool(self.completion) or self.shows_that_the_model_ran or self._tokens != 0

    @property
    def shows_that_the_model_ran(self) -> bool:
        # Gemini does not count reasoning among the completion's tokens, so reaching the limit is proof too.
        return bool(self.finish_reason == "length" or self.reasoning or self._tokens)

    @property
    def _tokens(self) -> object:
        """None if the server does not say."""
        return self.usage.get("completion_tokens") if isinstance(self.usage, dict) else None


class RequestFailed(Exception):
    """A request got no answer. The message never holds the key."""


class EndpointRefused(RequestFailed):
    """The key, the address or the model's name is wrong, so no other request would fare better."""


class UnknownExtraField(EndpointRefused):
    """The server does not know a field that the user asked for, and that is therefore not dropped."""


class EndpointUnavailable(RequestFailed):
    """The server stayed out of reach, or overloaded, through every retry."""


class _NoAnswer(Exception):
    """A reply that claims success and holds no answer."""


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
                return self._read_reply(await self._post(messages, seed))
            except _NoAnswer as error:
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
        own |= {other: own[name] for name, other in _OTHER_NAMES.items() if name in self.unknown_fields}
        known = {name: value for name, value in own.items() if name not in self.unknown_fields}
        merged = {"messages": messages, **known, **extra}
        return {name: value for name, value in merged.items() if value is not None}

    def _drop_fields_or_fail(self, error: openai.APIStatusError, body: Json) -> None:
        code = error.status_code
        cause = self._without_key(f"HTTP {code}: {error.response.text}")
        if code in _REFUSED:
            raise EndpointRefused(cause) from None
        if code in _UNAVAILABLE:
            raise EndpointUnavailable(cause) from None
        if code not in _MALFORMED or not (unknown := _named_as_unknown(str(error.body), body)):
            raise RequestFailed(cause) from None
        if asked_for := [name for name in unknown if name in self.params.extra_body]:
            raise UnknownExtraField(
                f"the server does not know {', '.join(asked_for)}, so take that out of --extra-body: {cause}"
            ) from None
        for name in unknown:
            if name not in self.unknown_fields:
                self.unknown_fields.append(name)
                outcome = f"sent as {_OTHER_NAMES[name]}" if name in _OTHER_NAMES else "left out"
                self._warn(f"the server does not know the field {name}, so it is {outcome}")

    def _read_reply(self, text: str) -> ModelAnswer:
        try:
            reply = json.loads(text)
            choice = reply["choices"][0]
            finish = choice.get("finish_reason")
            if str(finish).lower().startswith(_WITHHELD):
                # A filter would most likely do the same again, so this is not retried.
                raise RequestFailed(self._without_key(f"the provider withheld the answer ({finish}): {text}"))
            if str(finish).lower().startswith(_BROKEN_OFF) or reply.get("error") or choice.get("error"):
                raise _NoAnswer(f"the server gave up on the answer: {text}")
            message = choice["message"]
            content = message.get("content")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise _NoAnswer(f"the reply has no answer: {text}") from None
        thoughts = (message.get(name) for name in ("reasoning", "reasoning_content"))
        reasoning = next((thought for thought in thoughts if thought and isinstance(thought, str)), None)
        answer = ModelAnswer(content or "", finish, reasoning, reply.get("usage"))
        said_nothing = content is None and finish and answer.shows_that_the_model_ran
        if not (isinstance(content, str) or said_nothing) or not answer.is_genuine:
            raise _NoAnswer(f"the reply has no text: {text}")
        return answer

    def _without_key(self, text: str) -> str:
        """Some servers repeat the key in their complaint."""
        for form in (self._key, json.dumps(self._key)[1:-1]) if self._key else ():
            text = text.replace(form, f"${KEY_VARIABLE}")
        return text[:500]


def _named_as_unknown(complaint: str, body: Json) -> list[str]:
    """The fields of `body` that a server's complaint names as unknown. No request can lack its prompt.

    >>> _named_as_unknown('Unknown name "seed": Cannot find field.', {"seed": 1, "top_p": 1})
    ['seed']
    >>> _named_as_unknown("max_tokens is too large", {"max_tokens": 9999})
    []
    """
    named = re.findall(r"\w+", " ".join(map(" ".join, _UNKNOWN_FIELDS.findall(complaint))))
    return [name for name in body if name in named and name not in ("messages", "model")]
