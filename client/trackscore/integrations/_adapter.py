"""What every adapter does: it reads the trainer's options, and reports results and failures."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from trackscore._errors import InvalidRowError
from trackscore._protocol.security import Tls
from trackscore._rows.routing import ROUTES, verifier_called
from trackscore._rows.samples import holds_row
from trackscore._rows.values import Fields
from trackscore._score import Score

log = logging.getLogger("trackscore")
T = TypeVar("T")


class ByOptions(Generic[T]):
    """Keeps what `make` gives, for trainers that pass the options again with every call."""

    def __init__(self, make: Callable[[Mapping[str, Any]], T]) -> None:
        self._make = make
        self._made: dict[tuple[str, str | None], T] = {}

    def get(self, options: Mapping[str, Any]) -> T:
        key = repr(options), os.environ.get("TRACKSCORE_TARGET")
        if key not in self._made:
            self._made[key] = self._make(options)
        return self._made[key]


def client_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """A client's arguments from a configuration file, where `tls` can only be a table."""
    tls = options.get("tls")
    return {**options, "tls": Tls(**tls) if isinstance(tls, Mapping) else tls}


def unmasked_options(options: Mapping[str, Any], *, trainer: str) -> dict[str, Any]:
    """`client_options`, for a trainer that would crash on a masked sample, or train on it."""
    if options.get("on_error", "raise") != "raise":
        raise ValueError(f"on_error must be 'raise': {trainer} cannot mask a sample")
    return client_options(options)


def label_columns(label: Any, verifier: str | None) -> Fields:
    """The sample of a trainer that passes one column only, and so has its `verifier` as an option."""
    # A built-in verifier is named for plain golds only, and must not claim the tracking rows among them.
    is_for_label = verifier is None or verifier_called(str(verifier)) not in ROUTES or not holds_row(label)
    return {"ground_truth": label, "verifier": verifier if is_for_label else None}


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


def log_masked(cause: str, count: int) -> None:
    log.error("trackscore masked %d completion(s) whose row could not be scored: %s", count, cause)


@contextmanager
def logged(ground_truth: Any) -> Iterator[None]:
    """Logs a failure as well as raising it, for trainers that swallow a reward's exceptions."""
    try:
        yield
    except Exception as error:
        log_failure(error, ground_truth)
        raise


def log_failure(error: Exception, ground_truth: Any) -> None:
    log.error(
        "trackscore gave NO REWARD: %s: %s (ground truth: %.200r)", type(error).__name__, error, ground_truth
    )
