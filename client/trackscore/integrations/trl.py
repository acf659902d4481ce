"""The reward for TRL: `GRPOTrainer(reward_funcs=[Reward()], ...)`. See docs/guides/training.md."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any, Literal

from trackscore import Client, Score
from trackscore._rows.completions import completion_text
from trackscore.integrations._groups import score_columns
from trackscore.integrations._parts import SharedScores, part_figures
from trackscore.integrations._unfinished import LimitFromIds, OpeningPrompts

__all__ = ["Reward"]


class Reward:
    """Scores a batch against each sample's `ground_truth` column, or else its own columns.

    Args:
        target: the server. Default: `TRACKSCORE_TARGET`.
        name: labels the metrics, as in `rewards/trackscore/mean` and `trackscore/format_ok`.
        on_error: `mask` logs a group that cannot be scored and gives it None, which TRL leaves out; `raise`
            stops the run.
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
        self._shared = SharedScores(self._score)

    def __call__(
        self, prompts: object = None, completions: Sequence[Any] | None = None, **columns: Any
    ) -> list[float | None]:
        return self._rewards(None, prompts, completions, columns)

    def parts(self, *names: str) -> list["Part"]:
        """A reward function for each of these parts, as GDPO needs. Together they make one request a step."""
        self._shared.names.update(names)
        return [Part(self, name) for name in names]

    def _rewards(
        self, part: str | None, prompts: object, completions: Sequence[Any] | None, columns: Mapping[str, Any]
    ) -> list[float | None]:
        if completions is None:
            raise TypeError("completions is missing")
        return self._shared.rewards(part, completions, {**columns, "prompt": prompts})

    def _score(self, completions: Sequence[Any], columns: Mapping[str, Any]) -> list[Score]:
        texts = [completion_text(completion) for completion in completions]
        if (ids := columns.get("completion_ids")) is not None and len(ids) == len(texts):
            texts = self._limit.marked(texts, ids)
        scores = score_columns(self._client, columns, texts, self._openings)
        if log_metric := columns.get("log_metric"):
            self._log_means(scores, log_metric)
        return scores

    def _log_means(self, scores: list[Score], log_metric: Callable[[str, float], None]) -> None:
        series: dict[str, list[float]] = {
            "masked": [score.reward is None for score in scores],
            "format_ok": [score.format_ok for score in scores if score.reward is not None],
            "visibility_accuracy": [
                score.visibility_accuracy for score in scores if score.visibility_accuracy is not None
            ],
        }
        for score in scores:
            for name, reward in part_figures(score).items() if score.parts else ():
                series.setdefault(name, []).append(reward)
        for name, samples in series.items():
            if samples:
                log_metric(f"{self.__name__}/{name}", fmean(samples))


class Part:
    """One part of a `Reward`, which TRL logs as `rewards/NAME/mean`. It gives None where a row lacks it."""

    def __init__(self, reward: Reward, name: str) -> None:
        self._reward, self.__name__ = reward, name

    def __call__(
        self, prompts: object = None, completions: Sequence[Any] | None = None, **columns: Any
    ) -> list[float | None]:
        return self._reward._rewards(self.__name__, prompts, completions, columns)
