"""The one rule for finding what the policy wrote: in a text, a chat, or a Responses-API response."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trackscore._errors import InvalidRowError
from trackscore._rows import values
from trackscore.v1.scoring_pb2 import Group
from trackscore.v1.tracks_pb2 import Track

Completion = str | Sequence[Mapping[str, Any]] | Sequence[Track]
"""The policy's text, the messages of a chat, or a tracker's structured output."""


def add_predictions(group: Group, completions: Iterable[Completion]) -> None:
    """Raises `TypeError` for what is no `Completion`."""
    add = group.predictions.add
    for completion in completions:
        if isinstance(completion, str):
            add().text = values.sendable(completion)
        elif isinstance(completion, list | tuple) and all(isinstance(item, Track) for item in completion):
            track_set = add().tracks
            track_set.SetInParent()
            track_set.tracks.extend(item for item in completion if isinstance(item, Track))
        else:
            add().text = completion_text(completion)


def completion_text(completion: Any) -> str:
    """A text as it is; of a chat, the assistant's turns and never a tool's. Raises `TypeError`."""
    if isinstance(completion, str):
        return values.sendable(completion)
    messages = [completion] if isinstance(completion, Mapping) else values.plain(completion)
    if not isinstance(messages, list | tuple) or not all(map(_is_message, messages)):
        raise TypeError(
            f"a completion must be a str, a list of chat messages or a list of Track, not {completion!r:.80}"
        )
    try:
        turns = ["".join(_texts(message)) for message in messages if _is_assistant(message)]
    except InvalidRowError as error:
        raise TypeError(str(error)) from None
    return values.sendable("\n".join(turns))


def completions_of(fields: values.Fields, *, verifier: str) -> list[str]:
    """The rollouts that a file stores beside their row. Raises `InvalidRowError`."""
    one, many, response = (values.get(fields, key) for key in ("completion", "completions", "response"))
    if one is not None and many is not None:
        raise InvalidRowError("the row has both completion and completions; keep one")
    if one is None and many is None:
        if response is None:
            raise InvalidRowError("the row has no completion, completions or response to score")
        return [response_text(response, verifier=verifier)]
    texts = []
    for index, item in enumerate([one] if many is None else values.as_list(many, "completions")):
        try:
            texts.append(completion_text(item))
        except TypeError:
            name = "completion" if many is None else f"completions[{index}]"
            raise values.mistyped(name, "a string or a list of chat messages", item) from None
    if not texts:
        raise InvalidRowError("completions is empty")
    return texts


def response_text(response: Any, *, verifier: str) -> str:
    """The assistant messages' text, without reasoning items.

    Raises `InvalidRowError` for a failed response, or one of another shape.
    """
    fields = values.as_mapping(response, "response")
    if fields.get("error") or fields.get("status") in ("failed", "cancelled"):
        cause = fields.get("error") or fields.get("status")
        raise InvalidRowError(f"the model's server gave no completion to score: {cause!r:.200}")
    parts: list[str] = []
    for item in values.as_list(fields.get("output"), "response.output"):
        item = values.as_mapping(item, "an item of response.output")
        if (item.get("type") or "message") == "message" and _is_assistant(item):
            parts += _texts(item)
    return ("\n" if verifier == "tracks" else "").join(parts)


def _is_message(item: Any) -> bool:
    """A turn that only calls a tool may have no content, but it has more than its role."""
    return isinstance(item, Mapping) and ("content" in item or ("role" in item and len(item) > 1))


def _is_assistant(message: values.Fields) -> bool:
    return bool((message.get("role") or "assistant") == "assistant")


def _texts(message: values.Fields) -> list[str]:
    content = message.get("content")
    if content is None or isinstance(content, str):
        return [] if content is None else [content]
    parts = values.as_list(content, "a message's content")
    texts = (values.as_mapping(part, "a part of a message's content").get("text") for part in parts)
    return [text for text in texts if isinstance(text, str)]
