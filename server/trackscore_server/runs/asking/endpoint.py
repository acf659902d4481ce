"""One answer from an OpenAI-compatible server. The `openai` package connects, backs off and retries."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

import openai

from trackscore._protocol.backoff import backoff_seconds

Json = dict[str, Any]
KEY_VARIABLE = "OPENAI_API_KEY"
RETRIES = 6
_REFUSED = (401, 403, 404, 405)
_UNAVAILABLE = (408, 429, 502, 503, 504)


@dataclass(frozen=True)
class Sampling:
    """Always sent, since a server's defaults differ from model to model."""

    model: str
    max_tokens: int
    temperature: float
    top_p: float
    seed: int


@dataclass(frozen=True)
class Answer:
    completion: str
    finish_reason: str | None
    reasoning: str | None
    usage: Any


class Failure(Exception):
    """A request got no answer. The message never holds the key."""


class Refused(Failure):
    """The key, the address or the model's name is wrong, so no other request would fare better."""


class Unavailable(Failure):
    """The server stayed out of reach, or overloaded, through every retry."""


class _NoAnswer(Exception):
    """A reply that claims success and holds no answer."""


class Endpoint:
    def __init__(self, url: str, *, key: str, timeout_seconds: float) -> None:
        self._key = key
        # The package insists on a key. A server that needs none ignores it.
        self._client = openai.AsyncOpenAI(
            base_url=url,
            api_key=key or "none",
            timeout=openai.Timeout(timeout_seconds, connect=10),
            max_retries=RETRIES,
        )

    async def ask(self, messages: list[Json], sampling: Sampling) -> Answer:
        """Raises `Failure`."""
        # The package retries by status, and an aborted answer comes with a 200.
        for attempt in range(RETRIES + 1):
            await asyncio.sleep(backoff_seconds(attempt) if attempt else 0)
            try:
                return _read_reply(await self._post({"messages": messages, **vars(sampling)}))
            except _NoAnswer as error:
                cause = self._quote(str(error))
        raise Failure(cause)

    async def close(self) -> None:
        await self._client.close()

    async def _post(self, body: Json) -> str:
        try:
            return await self._client.post("/chat/completions", body=body, cast_to=str)
        except openai.APIStatusError as error:
            code = error.status_code
            kind = Refused if code in _REFUSED else Unavailable if code in _UNAVAILABLE else Failure
            raise kind(self._quote(f"HTTP {code}: {error.response.text}")) from None
        except openai.APITimeoutError:
            raise Unavailable("no reply in time; see --request-timeout and --concurrency") from None
        except openai.APIConnectionError as error:
            raise Unavailable(self._quote(f"no connection to the endpoint: {error.__cause__!r}")) from None

    def _quote(self, text: str) -> str:
        """Some servers repeat the key in their complaint."""
        for form in (self._key, json.dumps(self._key)[1:-1]) if self._key else ():
            text = text.replace(form, f"${KEY_VARIABLE}")
        return text[:500]


def _read_reply(text: str) -> Answer:
    try:
        reply = json.loads(text)
        choice = reply["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        content = message.get("content")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise _NoAnswer(f"the reply has no answer: {text}") from None
    if reply.get("error") or choice.get("error") or finish in ("abort", "error"):
        raise _NoAnswer(f"the server gave up on the answer: {text}")
    # Null is a model that said nothing, such as one that spent all its tokens on reasoning.
    if not isinstance(content, str) and (content is not None or finish is None):
        raise _NoAnswer(f"the reply has no text: {text}")
    reasoning = message.get("reasoning") or message.get("reasoning_content")
    return Answer(content or "", finish, reasoning, reply.get("usage"))
