"""Finds the response in a prompt and response that were decoded from tokens as one text."""

import unicodedata
from bisect import bisect_left
from collections.abc import Sequence

from trackscore._errors import TrackscoreError
from trackscore._rows.reasoning import end_token

# A shorter match with the prompt's end could be chance.
_LEAST_MATCH = 8


def response_in(query: str, *, prompt: str) -> str:
    """What follows the prompt. Raises if the prompt's end is not found."""
    return query[len(prompt) if query.startswith(prompt) else _end_of_prompt(query, prompt) :]


def without_end_token(response: str, end_tokens: Sequence[str] = ()) -> str:
    """`end_tokens` are the model's, if they are not of a common form."""
    for token in [end_tokens] if isinstance(end_tokens, str) else end_tokens:
        if response.endswith(token):
            return response.removesuffix(token)
    trimmed = response.rstrip()
    return trimmed.removesuffix(token) if (token := end_token(trimmed, len(trimmed))) else response


def _end_of_prompt(query: str, prompt: str) -> int:
    """The query's prompt may have lost its start, had its image tokens repeated, or been respelled.

    So this looks for the longest ending of the prompt that survived.
    """
    text, wanted = _fold(query), _fold(prompt)
    ending = wanted[bisect_left(range(len(wanted)), True, key=lambda start: wanted[start:] in text) :]
    # Earlier turns of a chat may end as the last one does, and an example answer follows those.
    repeats = 1 if text.startswith(ending) and not wanted.startswith(ending) else wanted.count(ending)
    *before, after = text.split(ending, repeats) if ending else [text]
    if len(before) < repeats or len(ending) < min(_LEAST_MATCH, len(wanted)):
        raise TrackscoreError(
            f"the query does not hold the end of its prompt ({prompt[-40:]!r}), "
            "so the response cannot be told from the prompt"
        )
    # Measured from the right, since most of a query is image tokens on the left.
    longest = len(after) + 1
    while longest < len(query) and len(_fold(query[-longest:])) <= len(after):
        longest *= 2
    starts = range(max(0, len(query) - longest), len(query) + 1)
    return starts[bisect_left(starts, True, key=lambda start: len(_fold(query[start:])) <= len(after))]


def _fold(text: str) -> str:
    """Without what tokenizers change: spacing, case and Unicode form."""
    return "".join(unicodedata.normalize("NFKD", text).casefold().split())
