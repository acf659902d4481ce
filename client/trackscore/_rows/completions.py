"""The one rule for finding what the policy wrote: in a text, a chat, or a Responses-API response."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any, TypeGuard

from trackscore._errors import InvalidRowError
from trackscore._rows import values
from trackscore._rows.reasoning import Reply, facts_of, has_delimiter, opens_reasoning, with_facts
from trackscore.v1.scoring_pb2 import Group, Prediction
from trackscore.v1.tracks_pb2 import Track

Completion = str | Sequence[Mapping[str, Any]] | Sequence[Track]
"""The policy's text, the messages of a chat, or a tracker's structured output."""

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_REASONING_TYPES = ("reasoning", "reasoning_text", "thinking")


def as_completions(completions: Iterable[Completion]) -> list[Completion]:
    if isinstance(completions, str | bytes):
        raise TypeError("completions must be a list of completions, not one text")
    return list(completions)


def add_predictions(group: Group, completions: Iterable[Completion]) -> None:
    """Raises `TypeError` for what is no `Completion`."""
    add = group.predictions.add
    for completion in completions:
        if type(completion) is str:
            add().text = values.sendable(completion)
        elif _is_tracks(completion):
            track_set = add().tracks
            track_set.SetInParent()
            track_set.tracks.extend(completion)
        else:
            text = completion_text(completion)
            add(text=text, **facts_of(text))  # type: ignore[arg-type, unused-ignore]


def text_in(prediction: Prediction) -> str:
    """The reverse of `add_predictions`, for a text."""
    if prediction.cut_off or prediction.prompt_opens_reasoning or prediction.reasoning_removed:
        return with_facts(
            prediction.text,
            cut_off=prediction.cut_off,
            prompt_opens_reasoning=prediction.prompt_opens_reasoning,
            reasoning_removed=prediction.reasoning_removed,
        )
    return prediction.text


def as_sample_tells(
    completions: Sequence[Completion], sample: values.Fields, *, opens: bool | None = None
) -> Sequence[Completion]:
    """The completions, each with what its sample says of how it began and ended. Raises `InvalidRowError`.

    `opens` is the option `prompt_opens_reasoning`, for a sample without its own.
    """
    if (own := values.get(sample, "prompt_opens_reasoning")) is not None:
        opens = values.as_boolean(own, "prompt_opens_reasoning")
    elif opens is None and opens_reasoning(sample.get("prompt")):
        opens = True
    cut_off = _cut_off(sample, len(completions))
    if _holds_reasoning_apart(sample):
        opens, cut_off = False, []
    if opens is None and not any(cut_off):
        return completions
    told: list[Completion] = []
    for completion, is_cut_off in zip_longest(completions, cut_off):
        if not _is_tracks(completion):
            completion = completion_text(completion)
            if opens is not None:
                completion = with_facts(completion, prompt_opens_reasoning=opens)
            if is_cut_off:
                completion = with_facts(completion, cut_off=True)
        told.append(completion)
    return told


def completion_text(completion: Any) -> str:
    """A text as it is; of a chat, the assistant's turns and never a tool's. Raises `TypeError`."""
    if type(completion) is Reply:
        return with_facts(values.sendable(completion), **facts_of(completion))
    if isinstance(completion, str):
        return values.sendable(completion)
    messages = [completion] if isinstance(completion, Mapping) else values.plain(completion)
    if not isinstance(messages, list | tuple) or not all(map(_is_message, messages)):
        raise TypeError(
            f"a completion must be a str, a list of chat messages or a list of Track, not {completion!r:.80}"
        )
    own = [message for message in messages if _is_assistant(message)]
    try:
        turns = ["".join(_texts(message)) for message in own]
    except InvalidRowError as error:
        raise TypeError(str(error)) from None
    text = values.sendable("\n".join(turns))
    # A parser leaves the field empty when the policy closes its reasoning at once.
    has_empty_field = any(message.get(name) == "" for message in own for name in _REASONING_FIELDS)
    is_split = any(map(_was_split, own)) or (has_empty_field and not has_delimiter(text))
    return with_facts(text, reasoning_removed=True) if is_split else text


def completions_of(fields: values.Fields, *, verifier: str) -> list[str]:
    """The rollouts that a file stores beside their row. Raises `InvalidRowError`."""
    one, many, response = (values.get(fields, key) for key in ("completion", "completions", "response"))
    if str(fields.get("finish_reason")).startswith("content_filter"):
        raise InvalidRowError("the model's server gave no completion to score: 'content_filter'")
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

    Raises `InvalidRowError` for a failed or filtered response, or one of another shape.
    """
    fields = values.as_mapping(response, "response")
    details = fields.get("incomplete_details")
    is_filtered = isinstance(details, Mapping) and details.get("reason") == "content_filter"
    if fields.get("error") or fields.get("status") in ("failed", "cancelled") or is_filtered:
        cause = fields.get("error") or ("content_filter" if is_filtered else fields.get("status"))
        raise InvalidRowError(f"the model or tracker gave no completion to score: {cause!r:.200}")
    parts: list[str] = []
    for item in values.as_list(fields.get("output"), "response.output"):
        item = values.as_mapping(item, "an item of response.output")
        if (item.get("type") or "message") == "message" and _is_assistant(item):
            parts += _texts(item)
    return with_facts(
        ("\n" if verifier in ("tracks", "string_match") else "").join(parts),
        cut_off=fields.get("status") == "incomplete",
        reasoning_removed=_has_reasoning(fields.get("output")),
    )


def _cut_off(sample: values.Fields, count: int) -> list[bool]:
    """Whether each of the sample's `count` completions ended at the token limit."""
    reasons, response = values.plain(values.get(sample, "finish_reason")), sample.get("response")
    if isinstance(reasons, list | tuple) and count:
        if len(reasons) != count:
            raise InvalidRowError(f"finish_reason has {len(reasons)} values for {count} completions")
        return [reason == "length" for reason in reasons]
    is_incomplete = isinstance(response, Mapping) and response.get("status") == "incomplete"
    return [reasons == "length" or is_incomplete] * count


def _holds_reasoning_apart(sample: values.Fields) -> bool:
    """Whether the reasoning is stored beside the answer, as `eval` stores it.

    Without a `completion`, a column called `reasoning` is a dataset's own.
    """
    if isinstance(response := sample.get("response"), Mapping) and _has_reasoning(response.get("output")):
        return True
    # With no text after the reasoning, it still matters whether that was cut off.
    return isinstance(text := sample.get("completion"), str) and bool(text.strip()) and _was_split(sample)


def _was_split(message: values.Fields) -> bool:
    """Whether a reasoning parser has moved the reasoning to a field or a part of its own."""
    is_in_field = any(isinstance(text := message.get(name), str) and text for name in _REASONING_FIELDS)
    return is_in_field or _has_reasoning(message.get("content"))


def _has_reasoning(items: Any) -> bool:
    items = values.plain(items)
    return isinstance(items, list | tuple) and any(
        isinstance(item, Mapping) and item.get("type") in _REASONING_TYPES for item in items
    )


def _is_tracks(completion: Any) -> TypeGuard[Sequence[Track]]:
    return isinstance(completion, list | tuple) and all(isinstance(item, Track) for item in completion)


def _is_message(item: Any) -> bool:
    """A turn that only calls a tool may have no content, but it has more than its role."""
    return isinstance(item, Mapping) and ("content" in item or ("role" in item and len(item) > 1))


def _is_assistant(message: values.Fields) -> bool:
    return bool((message.get("role") or "assistant") == "assistant")


def _texts(message: values.Fields) -> list[str]:
    content = message.get("content")
    if content is None or isinstance(content, str):
        return [] if content is None else [content]
    parts = [
        values.as_mapping(part, "a part of a message's content")
        for part in values.as_list(content, "a message's content")
    ]
    texts = (part.get("text") for part in parts if part.get("type") not in _REASONING_TYPES)
    return [text for text in texts if isinstance(text, str)]
