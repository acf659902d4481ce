"""The reward for TRL: `GRPOTrainer(reward_funcs=[Reward()], ...)`. See docs/guides/training.md."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, Literal

from trackscore import Client, Score
from trackscore._rows.completions import completion_text
from trackscore.integrations._groups import score_columns
from trackscore.integrations._unfinished import LimitFromIds, OpeningPrompts

__all__ = ["Reward"]


class Reward:
    """Scores a batch against each sample's `ground_truth` column, or else its own columns.

    Args:
        target: the server. Default: `TRACKSCORE_TARGET`.
        name: labels the metrics, as in `rewards/trackscore/mean` and `trackscore/format_ok`.
        on_error: `mask` logs an invalid row and gives it None, which TRL leaves out; `raise` stops the run.
        options: further arguments of `Client`, such as `reward_rule`.
    """

    def __init__(
        self,
        target: str | Sequence[str] | None = None,
        *,
        name: str = "trackscore",
        on_error: Literal["raise", "mask"] = "mask",
        **options: Any,
    ) -> None:
        self.__name__ = name
        self._client = Client(target, on_error=on_error, **options)
        self._openings, self._limit = OpeningPrompts(options), LimitFromIds()

    def __call__(
        self,
        prompts: object = None,
        completions: Sequence[Any] | None = None,
        *,
        log_metric: Callable[[str, float], None] | None = None,
        **columns: Any,
    ) -> list[float | None]:
        if completions is None:
            raise TypeError("completions is missing")
        texts = [completion_text(completion) for completion in completions]
        if (ids := columns.get("completion_ids")) is not None and len(ids) == len(texts):
            texts = self._limit.marked(texts, ids)
        scores = score_columns(self._client, {**columns, "prompt": prompts}, texts, self._openings)
        if log_metric:
            self._log_rates(scores, log_metric)
        return [score.reward for score in scores]

    def _log_rates(self, scores: list[Score], log_metric: Callable[[str, float], None]) -> None:
        rates: dict[str, Sequence[float]] = {
            "masked": [score.reward is None for score in scores],
            "format_ok": [score.format_ok for score in scores if score.reward is not None],
            "visibility_accuracy": [
                score.visibility_accuracy for score in scores if score.visibility_accuracy is not None
            ],
        }
        for name, samples in rates.items():
            if samples:
                log_metric(f"{self.__name__}/{name}", fmean(samples))
