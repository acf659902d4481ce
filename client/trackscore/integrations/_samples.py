"""What the adapters share: telling equal samples, and reporting the outcome."""

import logging
import pickle
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from trackscore._errors import InvalidRowError
from trackscore._protocol.security import Tls
from trackscore._score import Score

log = logging.getLogger("trackscore")


def identity(value: Any) -> Hashable:
    """A key that only equal values share. Unlike ==, it copes with arrays and tells 1 from True."""
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return object()


def client_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """A client's arguments from a configuration file, where `tls` can only be a table."""
    tls = options.get("tls")
    return {**options, "tls": Tls(**tls) if isinstance(tls, Mapping) else tls}


def figures(score: Score) -> dict[str, float]:
    """The same finite numbers for every verifier, for trainers that stack them into arrays."""
    return {
        "format_ok": float(score.format_ok),
        "visibility_accuracy": score.visibility_accuracy or 0.0,
        "has_targets": float(score.visibility_accuracy is not None),
    }


def reward_of(score: Score) -> float:
    """For trainers without a mask."""
    if score.reward is None:
        raise InvalidRowError(score.error)
    return score.reward


def log_masked(score: Score, count: int) -> None:
    log.error("trackscore masked %d completion(s) whose row could not be scored: %s", count, score.error)


@contextmanager
def logged(ground_truth: Any) -> Iterator[None]:
    """Logs a failure as well as raising it, for trainers that swallow a reward's exceptions."""
    try:
        yield
    except Exception as error:
        log.error(
            "trackscore gave NO REWARD: %s: %s (ground truth: %.200r)",
            type(error).__name__,
            error,
            ground_truth,
        )
        raise
