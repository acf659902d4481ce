"""The options that decide what a row pays. Rewards under different ones cannot be compared.

How a model writes (`answer_format`, `answer_size`, `output_regex`) is not among them: two models may each
have their own way.
"""

from typing import Any

from trackscore.v1.scoring_pb2 import Group
from trackscore.v1.text_pb2 import GRADING_MODE_STRICT_SINGLE_LETTER_BOXED, GradingMode
from trackscore_server.verifiers.choices import chosen
from trackscore_server.verifiers.settings import ScoringSettings

Rules = dict[str, str]
"""Each option's value, in words."""

_USUAL = ScoringSettings()


def rules_of(group: Group, settings: ScoringSettings | None) -> Rules:
    """`settings` fill in what the row leaves open. They are None for a server that was started elsewhere."""
    usual, rules = settings or _USUAL, {}

    def note(message: Any, defaults: object, *options: str) -> None:
        for option in options:
            value = getattr(defaults, option)
            default = str(value) if settings and value is not None else "the server's default"
            if isinstance(value, str):
                rules[option] = chosen(message, option, default)
            else:
                rules[option] = str(getattr(message, option)) if message.HasField(option) else default

    note(group, usual, "format_weight")
    if group.HasField("tracks"):
        note(group.tracks, usual.tracks, "reward_rule", "parsing", "absence_score", "require_answer_tags")
        extras = "penalize_extra_predictions"
        rules[extras] = str(getattr(group.tracks, extras) or not group.tracks.HasField(extras))
    elif group.HasField("temporal"):
        note(group.temporal, usual.temporal, "parsing", "require_answer_tags")
    elif group.HasField("mcqa"):
        own = GradingMode.Name(group.mcqa.grading_mode or GRADING_MODE_STRICT_SINGLE_LETTER_BOXED)
        rules["grading_mode"] = usual.mcqa.grading_mode or own.removeprefix("GRADING_MODE_").lower()
    return rules
