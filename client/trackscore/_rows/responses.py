"""The completion inside a Responses-API response, as NeMo Gym's rollouts hold it."""

from typing import Any

from trackscore._errors import InvalidRowError
from trackscore._rows import values


def response_text(response: Any, *, verifier: str) -> str:
    """The assistant messages' text, without reasoning items.

    Raises `InvalidRowError` for a failed response, or one of another shape.
    """
    fields = values.as_mapping(response, "response")
    if fields.get("error") or fields.get("status") in ("failed", "cancelled"):
        cause = fields.get("error") or fields.get("status")
        raise InvalidRowError(f"the model's server gave no completion to score: {cause!r:.200}")
    parts = []
    for item in values.as_list(fields.get("output"), "response.output"):
        item = values.as_mapping(item, "an item of response.output")
        if (item.get("type") or "message") != "message" or (item.get("role") or "assistant") != "assistant":
            continue
        content = item.get("content")
        if isinstance(content, str):
            parts.append(content)
        elif content is not None:
            for part in values.as_list(content, "a message's content"):
                text = values.as_mapping(part, "a part of a message's content").get("text")
                if isinstance(text, str):
                    parts.append(text)
    return ("\n" if verifier == "tracks" else "").join(parts)
