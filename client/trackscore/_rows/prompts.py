"""A sample's prompt as text, for the verifiers that need to know what was asked."""

from collections.abc import Mapping
from typing import Any

from trackscore._rows import values

Chat = list[dict[str, str]]


def stored_prompt(row: values.Fields) -> Any:
    """A text or a chat, from wherever the trainer's layout has it."""
    parameters = row.get("responses_create_params")
    if isinstance(parameters, Mapping):
        return parameters.get("input")
    return values.plain(values.get(row, "prompt")) or values.plain(values.get(row, "messages"))


def prompt_text(row: values.Fields) -> str | Chat | None:
    """A text stays as it is, and a chat keeps only its roles and words.

    >>> prompt_text({"prompt": [{"content": [{"type": "image"}, {"type": "text", "text": "Why?"}]}]})
    [{'role': 'user', 'content': 'Why?'}]
    """
    prompt = stored_prompt(row)
    if not isinstance(prompt, list | tuple):
        return prompt if isinstance(prompt, str) else None
    return [
        {"role": str(message.get("role") or "user"), "content": _words(message.get("content"))}
        for message in prompt
        if isinstance(message, Mapping)
    ]


def last_question(row: values.Fields) -> str:
    """The user's last words in the prompt. Empty if there are none."""
    prompt = prompt_text(row) or ""
    if isinstance(prompt, str):
        return prompt
    return next((turn["content"] for turn in reversed(prompt) if turn["role"] == "user"), "")


def _words(content: Any) -> str:
    if not isinstance(parts := values.plain(content), list | tuple):
        return content if isinstance(content, str) else ""
    texts = (part.get("text") for part in parts if isinstance(part, Mapping))
    return "\n".join(text for text in texts if isinstance(text, str))
