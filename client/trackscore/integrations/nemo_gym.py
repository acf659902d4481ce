"""A NeMo Gym resources server that forwards to trackscore. deploy/nemo-gym has the files that start it."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

from nemo_gym.base_resources_server import (
    BaseResourcesServerConfig,
    BaseVerifyRequest,
    BaseVerifyResponse,
    ReverifyMode,
    SimpleResourcesServer,
)
from nemo_gym.reward_profile import compute_pass_majority_metrics, highest_k_metrics

from trackscore import AsyncClient, InvalidRowError, Score
from trackscore._rows import values
from trackscore._rows.completions import response_text
from trackscore.integrations._samples import client_options, log_masked, logged

__all__ = ["TrackscoreConfig", "TrackscoreServer"]

_AVERAGE = "pass@1[avg-of-{k}]"


@dataclass(frozen=True)
class _Original:
    """What one of Gym's own servers reports, which dashboards and scripts rely on."""

    verifier: str
    reply: dict[str, str]
    """Each field of the reply, and the field of `Score` that fills it."""
    scores: dict[str, str]
    """Each score's name in the aggregate metrics, and its field in the reply."""
    key_metrics: tuple[str, ...]
    key_metrics_at_highest_k: dict[str, list[str]]


_ORIGINALS = {
    "sav_tracks": _Original(
        "tracks",
        reply={
            name: name
            for name in (
                "format_ok",
                "extracted_answer",
                "mean_iou",
                "in_mask_rate",
                "visibility_accuracy",
                "missing_entry_count",
                "extra_entry_count",
                "invalid_entry_count",
                "object_scores",
            )
        },
        scores={
            "reward": "reward",
            "format_ok": "format_ok",
            "visibility_acc": "visibility_accuracy",
            "in_mask_rate": "in_mask_rate",
        },
        key_metrics=("mean/reward", "pass@1[avg-of-1]/format_ok"),
        key_metrics_at_highest_k={_AVERAGE: ["reward"]},
    ),
    "mcqa": _Original(
        "mcqa",
        reply={"extracted_answer": "extracted_answer"},
        scores={"accuracy": "reward"},
        key_metrics=("mean/reward", "pass@1/accuracy"),
        key_metrics_at_highest_k={
            _AVERAGE: ["accuracy", "no_answer"],
            "pass@{k}": ["no_answer"],
            "majority@{k}": ["accuracy"],
        },
    ),
    "math_with_judge": _Original(
        "numeric",
        reply={"extracted_answer": "extracted_answer", "library_reward": "reward"},
        scores={"symbolic_accuracy": "library_reward"},
        key_metrics=("mean/input_tokens", "mean/output_tokens"),
        key_metrics_at_highest_k={
            _AVERAGE: ["symbolic_accuracy", "no_answer"],
            "pass@{k}": ["symbolic_accuracy"],
            "majority@{k}": ["symbolic_accuracy"],
        },
    ),
}


class TrackscoreConfig(BaseResourcesServerConfig):  # type: ignore[misc]
    REVERIFY_MODE: ClassVar[ReverifyMode] = ReverifyMode.STATELESS

    replaces: Literal["sav_tracks", "mcqa", "math_with_judge"] = "sav_tracks"
    """Whose reply fields and metrics to give, and the verifier for rows that name none."""
    grading_mode: str | None = None
    """Overrides that of every multiple-choice row."""
    client: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """Arguments of `AsyncClient`."""


class _Request(BaseVerifyRequest):  # type: ignore[misc]
    # The row stays untyped: a 422 would end the whole collection over one bad row.
    model_config: ClassVar[Any] = {"extra": "allow"}


class _Reply(BaseVerifyResponse):  # type: ignore[misc]
    model_config: ClassVar[Any] = {"extra": "allow"}


class TrackscoreServer(SimpleResourcesServer):  # type: ignore[misc]
    """Masks an invalid row. A trackscore server that stays away is a 500, which ends the collection."""

    ray_enabled = False
    config: TrackscoreConfig

    @cached_property
    def _client(self) -> AsyncClient:
        return AsyncClient(on_error="mask", **client_options(self.config.client))

    def setup_webserver(self) -> Any:
        # A wrong option must stop the start, and not the first rollout.
        _ = self._client
        return super().setup_webserver()

    async def verify(self, body: _Request) -> _Reply:
        original = _ORIGINALS[self.config.replaces]
        row = dict(body.model_extra)
        if row.get("verifier") is None:
            row["verifier"] = original.verifier
        if self.config.grading_mode:
            row["grading_mode"] = self.config.grading_mode
        try:
            response = body.response.model_dump(include={"output", "status", "error"})
            text = response_text(response, verifier=original.verifier)
        except InvalidRowError as error:
            text, score = "", Score(None, error=str(error))
        else:
            with logged(row):
                (score,) = await self._client.score(row, [text], details=True)
        if score.error is not None:
            log_masked(score, 1)

        # Ours come last: a rollout that is verified again still has its old score.
        reply = _Reply(**{**dict(body), **self._outcome(score, row)})
        if values.sendable(text) != text:
            # Gym cannot write a lone surrogate back, and a completion must never be an error.
            reply = _Reply(**json.loads(values.sendable(json.dumps(reply.model_dump(), ensure_ascii=False))))
        return reply

    def compute_metrics(self, tasks: list[list[dict[str, Any]]]) -> Any:
        fields = _ORIGINALS[self.config.replaces].scores

        def scores(reply: dict[str, Any]) -> dict[str, float]:
            return {name: reply[field] for name, field in fields.items() if reply.get(field) is not None}

        return compute_pass_majority_metrics(tasks, score_fn=scores, answer_key="extracted_answer")[0]

    def get_key_metrics(self, agent_metrics: dict[str, Any]) -> dict[str, Any]:
        original = _ORIGINALS[self.config.replaces]
        chosen = {name: agent_metrics[name] for name in original.key_metrics if name in agent_metrics}
        for pattern, names in original.key_metrics_at_highest_k.items():
            chosen |= highest_k_metrics(agent_metrics, pattern, score_names=names)
        return chosen

    def _outcome(self, score: Score, row: dict[str, Any]) -> dict[str, Any]:
        # Gym's schema has no reply without a number; `mask_sample` is what tells it to ignore this one.
        figures = {**score.to_dict(), "reward": score.reward or 0.0}
        outcome = {
            "reward": figures["reward"],
            "mask_sample": score.error is not None,
            "failure_kind": None if score.error is None else "trackscore:invalid_row",
            "failure_reason": score.error,
            **{name: figures[field] for name, field in _ORIGINALS[self.config.replaces].reply.items()},
        }
        if self.config.replaces == "mcqa" and isinstance(gold := row.get("expected_answer"), str):
            outcome["expected_answer"] = gold.strip().upper()
        if self.config.replaces == "math_with_judge":
            outcome["judge_evaluations"] = None
        return outcome
