"""The reply fields and aggregate metrics of each configuration in deploy/nemo-gym."""

from dataclasses import dataclass

_AVERAGE = "pass@1[avg-of-{k}]"


@dataclass(frozen=True)
class Environment:
    """What one configuration reports. Dashboards and scripts rely on the names of Gym's own servers."""

    verifier: str
    truth: str
    """The field that every row of that verifier has."""
    reply: tuple[str, ...]
    """The fields of `Score` that the reply has."""
    scores: dict[str, str]
    """Each score's name in the aggregate metrics, and its field in the reply."""
    key_metrics: tuple[str, ...]
    key_metrics_at_highest_k: dict[str, list[str]]


def _judged(verifier: str, truth: str) -> Environment:
    return Environment(
        verifier,
        truth=truth,
        reply=("format_ok", "extracted_answer", "judge_reply"),
        scores={"reward": "reward", "format_ok": "format_ok"},
        key_metrics=("mean/reward", "pass@1[avg-of-1]/format_ok"),
        key_metrics_at_highest_k={_AVERAGE: ["reward"]},
    )


ENVIRONMENTS = {
    "sav_tracks": Environment(
        "tracks",
        truth="objects",
        reply=(
            "format_ok",
            "extracted_answer",
            "mean_iou",
            "in_mask_rate",
            "visibility_accuracy",
            "missing_entry_count",
            "extra_entry_count",
            "invalid_entry_count",
            "object_scores",
        ),
        scores={
            "reward": "reward",
            "format_ok": "format_ok",
            "visibility_acc": "visibility_accuracy",
            "in_mask_rate": "in_mask_rate",
        },
        key_metrics=("mean/reward", "pass@1[avg-of-1]/format_ok"),
        key_metrics_at_highest_k={_AVERAGE: ["reward"]},
    ),
    # Gym has no such server, so these names follow sav_tracks.
    "temporal": Environment(
        "temporal",
        truth="spans",
        reply=("format_ok", "extracted_answer"),
        scores={"reward": "reward", "format_ok": "format_ok"},
        key_metrics=("mean/reward", "pass@1[avg-of-1]/format_ok"),
        key_metrics_at_highest_k={_AVERAGE: ["reward"]},
    ),
    "mcqa": Environment(
        "mcqa",
        truth="expected_answer",
        reply=("extracted_answer",),
        scores={"accuracy": "reward"},
        key_metrics=("mean/reward", "pass@1/accuracy"),
        key_metrics_at_highest_k={
            _AVERAGE: ["accuracy", "no_answer"],
            "pass@{k}": ["no_answer"],
            "majority@{k}": ["accuracy"],
        },
    ),
    "string_match": Environment(
        "string_match",
        truth="expected_answer",
        reply=("extracted_answer",),
        scores={"accuracy": "reward"},
        key_metrics=("mean/reward", "pass@1/accuracy"),
        key_metrics_at_highest_k={_AVERAGE: ["accuracy", "no_answer"]},
    ),
    "math_with_judge": Environment(
        "numeric",
        truth="expected_answer",
        reply=("extracted_answer",),
        scores={"symbolic_accuracy": "library_reward"},
        key_metrics=("mean/input_tokens", "mean/output_tokens"),
        key_metrics_at_highest_k={
            _AVERAGE: ["symbolic_accuracy", "no_answer"],
            "pass@{k}": ["symbolic_accuracy"],
            "majority@{k}": ["symbolic_accuracy"],
        },
    ),
    "equivalence_llm_judge": _judged("judge", "expected_answer"),
    "caption": _judged("caption", "questions"),
    "parts": _judged("parts", "parts"),
}
