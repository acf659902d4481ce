"""Pays a share of the reward for the form alone, so that a well-formed miss beats garbage."""

from collections.abc import Iterable

from trackscore.v1.scoring_pb2 import Score


def apply_format_weight(scores: Iterable[Score], weight: float) -> None:
    for score in scores if weight else ():
        # If giving up were paid too, the empty answer would collect this share at no risk.
        earned = weight if score.format_ok and not score.gave_up else 0
        score.reward = min((1 - weight) * score.reward + earned, 1)
