"""Tells a model's answer from a failure that its server reports inside a successful reply."""

import json
from dataclasses import dataclass
from typing import Any

# The server broke off. The third is DeepSeek's word for that, and the fourth is Zhipu's.
_BROKEN_OFF = ("abort", "error", "insufficient_system_resource", "network_error")
# The provider kept the text back. Gemini adds the cause, as in "content_filter: RECITATION".
_WITHHELD = ("content_filter", "safety", "recitation", "sensitive")


@dataclass(frozen=True)
class Answer:
    completion: str
    finish_reason: str | None
    reasoning: str | None
    usage: Any


class NoAnswer(Exception):
    """A reply that claims success and holds no answer."""


class Withheld(NoAnswer):
    """A filter would most likely do the same again, so asking at once is of no use."""


def read_reply(text: str) -> Answer:
    """Raises `NoAnswer`."""
    try:
        reply = json.loads(text)
        choice = reply["choices"][0]
        finish = choice.get("finish_reason")
        _check_finish(finish, text)
        message = choice["message"]
        content = message.get("content")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise NoAnswer(f"the reply has no answer: {text}") from None
    if reply.get("error") or choice.get("error"):
        raise NoAnswer(f"the server gave up on the answer: {text}")
    thoughts = (message.get(name) for name in ("reasoning", "reasoning_content"))
    reasoning = next((thought for thought in thoughts if thought and isinstance(thought, str)), None)
    answer = Answer(content or "", finish, reasoning, reply.get("usage"))
    # Null is a model that said nothing only if the reply shows that the model ran.
    is_text = isinstance(content, str) or (content is None and finish and _shows_work(answer))
    if not is_text or not is_an_answer(answer):
        raise NoAnswer(f"the reply has no text: {text}")
    return answer


def is_an_answer(answer: Answer) -> bool:
    """False for a failure in an answer's shape, such as a stored file may hold."""
    try:
        _check_finish(answer.finish_reason, "")
    except NoAnswer:
        return False
    return bool(answer.completion) or _shows_work(answer) or _tokens_spent(answer) != 0


def _check_finish(finish: object, text: str) -> None:
    reason = str(finish).lower()
    if reason.startswith(_WITHHELD):
        raise Withheld(f"the provider withheld the answer ({finish}): {text}")
    if reason.startswith(_BROKEN_OFF):
        raise NoAnswer(f"the server gave up on the answer: {text}")


def _shows_work(answer: Answer) -> bool:
    # Gemini does not count reasoning among the completion's tokens, so reaching the limit is proof enough.
    return bool(answer.finish_reason == "length" or answer.reasoning or _tokens_spent(answer))


def _tokens_spent(answer: Answer) -> object:
    """None if the server does not say."""
    return answer.usage.get("completion_tokens") if isinstance(answer.usage, dict) else None
