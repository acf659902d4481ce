"""Tells an OpenAI-compatible server's answers from its failures, for the judge and for `eval`."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

MALFORMED = (400, 422)
REFUSED = (401, 403, 404, 405)
"""The statuses for a wrong key, address or model's name."""
UNAVAILABLE = (408, 429, 502, 503, 504)
# Values of `finish_reason` for a server that broke off. The third is DeepSeek's, and the fourth Zhipu's.
_BROKEN_OFF = ("abort", "error", "insufficient_system_resource", "network_error")
# And for a provider that kept the text back. Gemini adds the cause, as in "content_filter: RECITATION".
_WITHHELD = ("content_filter", "safety", "recitation", "sensitive")
OTHER_NAMES = {"max_tokens": "max_completion_tokens"}
"""OpenAI's reasoning models know the limit only by its second name, and many servers only by its first."""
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


class NoAnswer(Exception):
    """A reply that claims success and holds no answer. Another try may get one."""


class Withheld(Exception):
    """The provider's filter kept the answer back, and would most likely do so again."""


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


def read_reply(text: str) -> ModelAnswer:
    """From the body of a reply with the status 200. Raises `NoAnswer` or `Withheld`."""
    try:
        reply = json.loads(text)
        choice = reply["choices"][0]
        finish = choice.get("finish_reason")
        if str(finish).lower().startswith(_WITHHELD):
            raise Withheld(f"the provider withheld the answer ({finish}): {text}")
        if str(finish).lower().startswith(_BROKEN_OFF) or reply.get("error") or choice.get("error"):
            raise NoAnswer(f"the server gave up on the answer: {text}")
        message = choice["message"]
        content = message.get("content")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise NoAnswer(f"the reply has no answer: {text}") from None
    thoughts = (message.get(name) for name in ("reasoning", "reasoning_content"))
    reasoning = next((thought for thought in thoughts if thought and isinstance(thought, str)), None)
    answer = ModelAnswer(content or "", finish, reasoning, reply.get("usage"))
    said_nothing = content is None and finish and answer.shows_that_the_model_ran
    if not (isinstance(content, str) or said_nothing) or not answer.is_genuine:
        raise NoAnswer(f"the reply has no text: {text}")
    return answer


def named_as_unknown(complaint: str, body: Json) -> list[str]:
    """The fields of `body` that a server's complaint names as unknown. No request can lack its prompt.

    >>> named_as_unknown('Unknown name "seed": Cannot find field.', {"seed": 1, "top_p": 1})
    ['seed']
    >>> named_as_unknown("max_tokens is too large", {"max_tokens": 9999})
    []
    """
    named = re.findall(r"\w+", " ".join(map(" ".join, _UNKNOWN_FIELDS.findall(complaint))))
    return [name for name in body if name in named and name not in ("messages", "model")]


def without_unknown(body: Json, unknown: Collection[str]) -> Json:
    """The request without the fields that the server does not know, or with them under their other name."""
    renamed = {other: body[name] for name, other in OTHER_NAMES.items() if name in unknown}
    return {name: value for name, value in (body | renamed).items() if name not in unknown}


def without_key(text: str, key: str, variable: str) -> str:
    """Some servers repeat the key in their complaint. It becomes the name of the variable that holds it."""
    for form in (key, json.dumps(key)[1:-1]) if key else ():
        text = text.replace(form, f"${variable}")
    return text
