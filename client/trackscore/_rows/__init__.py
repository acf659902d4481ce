"""Turns rows and completions into the messages that the server scores."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trackscore._errors import InvalidRowError
from trackscore._rows import values
from trackscore._rows.routing import ROUTES, Router
from trackscore._rows.tracks import CHOICES
from trackscore.v1.scoring_pb2 import Group
from trackscore.v1.tracks_pb2 import Track

Row = Mapping[str, Any] | str | bytes
"""One prompt's ground truth: a mapping or its JSON text."""
Completion = str | Sequence[Track]
"""The policy's text, or a tracker's structured output."""


class Encoder:
    """Builds groups. `reward_rule` and `parsing` apply to the tracking rows that do not set their own."""

    def __init__(
        self,
        *,
        reward_rule: str | None = None,
        parsing: str | None = None,
        agents: Mapping[str, str] | None = None,
        data_sources: Mapping[str, str] | None = None,
    ) -> None:
        try:
            self.router = Router(agents=agents, data_sources=data_sources)
            self._tracks_defaults = {
                name: values.as_choice(choice, name, CHOICES[name])
                for name, choice in (("reward_rule", reward_rule), ("parsing", parsing))
                if choice is not None
            }
        except InvalidRowError as error:
            # A wrong option is the caller's mistake, which must not pass for bad data.
            raise ValueError(str(error)) from None

    def group(self, row: Row, completions: Iterable[Completion] = (), *, details: bool = False) -> Group:
        """A group with only what scoring needs. A mistyped row becomes its `unreadable_row`."""
        group = Group(details=details)
        try:
            fields = values.as_row(row)
            verifier = self.router.verifier(fields)
            message = getattr(group, verifier)
            message.SetInParent()
            if verifier == "tracks":
                for name, choice in self._tracks_defaults.items():
                    setattr(message, name, choice)
            ROUTES[verifier].fill(message, fields)
        except InvalidRowError as error:
            group = Group(unreadable_row=values.sendable(str(error)))
        add_predictions(group, completions)
        return group


def add_predictions(group: Group, completions: Iterable[Completion]) -> None:
    add = group.predictions.add
    for completion in completions:
        if isinstance(completion, str):
            add().text = values.sendable(completion)
        elif isinstance(completion, list | tuple) and all(isinstance(item, Track) for item in completion):
            track_set = add().tracks
            track_set.SetInParent()
            track_set.tracks.extend(completion)
        else:
            raise TypeError(f"a completion must be a str or a list of Track, not {completion!r:.80}")
