"""What a request holds besides its messages, and how that is fitted to a server that refuses some of it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

# OpenAI's reasoning models know the limit only by its newer name, and older servers only by the first.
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
class Sampling:
    """Always sent, since a server's defaults differ from model to model."""

    model: str
    max_tokens: int
    temperature: float
    top_p: float
    seed: int
    extra_body: Json
    """The user's own fields, which are merged last. None removes a field."""


@dataclass
class Bodies:
    """Makes the bodies of one run's requests, and remembers which fields its server does not know."""

    sampling: Sampling
    on_change: Callable[[str], None]
    """Is told in words, once for each field that is dropped or renamed."""
    unknown: list[str] = field(default_factory=list)

    def make(self, messages: list[Json], *, seed: int) -> Json:
        own = {**vars(self.sampling), "seed": seed}
        extra = own.pop("extra_body")
        for name, other in _OTHER_NAMES.items():
            if name in self.unknown:
                own[other] = own[name]
        known = {name: value for name, value in own.items() if name not in self.unknown}
        merged = {"messages": messages, **known, **extra}
        return {name: value for name, value in merged.items() if value is not None}

    def do_without(self, name: str) -> None:
        """Later bodies lack this field, or have it under its other name."""
        if name not in self.unknown:
            self.unknown.append(name)
            outcome = f"sent as {_OTHER_NAMES[name]}" if name in _OTHER_NAMES else "left out"
            self.on_change(f"the server does not know the field {name}, so it is {outcome}")


def unknown_fields(complaint: str, body: Json) -> list[str]:
    """The fields of `body` that a server's complaint names as unknown. No request can lack its prompt.

    >>> unknown_fields('Unknown name "seed": Cannot find field.', {"seed": 1, "top_p": 1})
    ['seed']
    >>> unknown_fields("max_tokens is too large", {"max_tokens": 9999})
    []
    """
    named = re.findall(r"\w+", " ".join(map(" ".join, _UNKNOWN_FIELDS.findall(complaint))))
    return [name for name in body if name in named and name not in ("messages", "model")]
