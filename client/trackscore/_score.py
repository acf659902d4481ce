"""Results as plain Python objects. The schema gives each field's range."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from trackscore._protocol.details import FRAME, OBJECT, OPTIONAL_BOOLS
from trackscore._protocol.schema import REASONS
from trackscore.v1 import scoring_pb2, tracks_pb2

_SHOWN_CHARACTERS, _ANSWER_CHARACTERS = 180, 40


# These two have no slots, with which orjson would take three times as long over NeMo Gym's replies.
@dataclass
class FrameScore:
    """The credit for one target."""

    frame: int
    score: float
    iou: float
    in_mask: bool | None
    gt_visible: bool
    matched: bool
    predicted_visible: bool | None


@dataclass
class ObjectScore:
    """How well one true object was tracked."""

    id: int
    matched: bool
    assigned_prediction_id: int | None
    mean_score: float
    visibility_correct: int
    visibility_total: int
    missing_frames: list[int]
    frame_scores: list[FrameScore]


@dataclass(slots=True)
class Score:
    """One completion's result. The tracking figures are None for other rows.

    It prints its reward and why, and `to_dict` has everything.

    >>> Score(0.25, format_ok=True, mean_iou=0.5, missing_entry_count=2)
    <Score 0.25: mean IoU 0.5; entries: 2 missing>
    """

    reward: float | None
    """0 to 1; None exactly when there is an `error`."""
    format_ok: bool = False
    error: str | None = None
    """Why the row could not be scored, under `on_error="mask"`."""
    reason: str | None = None
    """What was wrong with the completion, as a code such as `no_answer` or `invalid_entry`."""
    reason_detail: str | None = None
    """The same in words."""
    extracted_answer: str | None = None
    mean_iou: float | None = None
    in_mask_rate: float | None = None
    visibility_accuracy: float | None = None
    missing_entry_count: int | None = None
    extra_entry_count: int | None = None
    invalid_entry_count: int | None = None
    object_scores: list[ObjectScore] | None = None
    """Only with `details=True`."""
    figures: dict[str, float] = field(default_factory=dict)
    """Further numbers that the verifier reports, by name."""
    parts: dict[str, float] = field(default_factory=dict)
    """For a row of parts, each one's reward: after `needs`, and before weights."""
    weighted_parts: dict[str, float] | None = None
    """What each part adds to the reward. Only with `details=True`."""
    judge_reply: str | None = None
    """What the judge wrote, if it was asked."""

    def __repr__(self) -> str:
        if self.reward is None:
            return f"<Score with no reward: {_one_line(self.error or '')}>"
        why = _one_line("; ".join(_reasons(self)))
        return f"<Score {_number(self.reward)}{why and ': '}{why}>"

    @staticmethod
    def from_message(message: scoring_pb2.Score) -> "Score":
        """For one of the scores in a recording."""
        return read_score(message, details=False)

    def to_dict(self) -> dict[str, Any]:
        """Every field, ready for `json.dumps`."""
        fields = _as_dict(self)
        if self.object_scores:
            fields["object_scores"] = [
                _as_dict(item)
                | {
                    "missing_frames": list(item.missing_frames),
                    "frame_scores": [_as_dict(frame) for frame in item.frame_scores],
                }
                for item in self.object_scores
            ]
        return fields


def _reasons(score: Score) -> Iterator[str]:
    if score.parts:
        yield ", ".join(f"{name} {_number(reward)}" for name, reward in score.parts.items())
    if score.reason:
        yield f"{score.reason} ({score.reason_detail})" if score.reason_detail else score.reason
    if score.mean_iou is None:
        if score.extracted_answer is not None and not score.parts:
            yield f"read as '{_one_line(score.extracted_answer, _ANSWER_CHARACTERS)}'"
        if verdict := (score.judge_reply or "").strip().rpartition("\n")[2]:
            yield f"the judge says '{_one_line(verdict, _ANSWER_CHARACTERS)}'"
    elif score.reward == 1 and not score.mean_iou and not score.in_mask_rate:
        yield "nothing is there"
    elif score.format_ok or score.reward:
        has_points = score.in_mask_rate is not None
        yield f"{'in mask' if has_points else 'mean IoU'} {_number(score.in_mask_rate or score.mean_iou)}"
        for factor in ("area_share", "right_points"):
            if (share := score.figures.get(factor, 1)) < 1:
                yield f"{factor.replace('_', ' ')} {_number(share)}"
        if score.visibility_accuracy not in (None, 1):
            yield f"visibility right {_number(score.visibility_accuracy or 0)}"
        counts = score.missing_entry_count, score.extra_entry_count, score.invalid_entry_count
        if faults := [
            f"{n} {kind}" for n, kind in zip(counts, ("missing", "extra", "invalid"), strict=True) if n
        ]:
            yield "entries: " + ", ".join(faults)


def _number(value: float) -> str:
    """Short, but never rounded up to a full reward."""
    return f"{min(value, 0.999) if value < 1 - 1e-9 else value:.3g}"


def _one_line(text: str, length: int = _SHOWN_CHARACTERS) -> str:
    """A completion's control characters are shown, so that a terminal does not obey them."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[: length + 1])
    return shown if len(shown) <= length else f"{shown[: length - 3]}..."


def _as_dict(item: Score | ObjectScore | FrameScore) -> dict[str, Any]:
    """One level only. `dataclasses.asdict` deep-copies every number, and takes ten times as long."""
    return {name: getattr(item, name) for name in item.__dataclass_fields__}


def read_score(message: scoring_pb2.Score, *, details: bool) -> Score:
    """The score in a message that has a reward."""
    score = Score(message.reward, message.format_ok)
    if reason := message.reason:
        score.reason, score.reason_detail = REASONS.get(reason, "unknown"), message.reason_detail
    if message.HasField("extracted_answer"):
        score.extracted_answer = message.extracted_answer
    if named := message.figures:
        score.figures = {name: named[name] for name in sorted(named)}
    if parts := message.parts:
        score.parts = {name: parts[name] for name in sorted(parts)}
        if details:
            score.weighted_parts = dict(sorted(message.weighted_parts.items()))
    if reply := message.judge_reply:
        score.judge_reply = reply
    if message.HasField("tracks"):
        figures = message.tracks
        score.mean_iou = figures.mean_iou
        if figures.HasField("in_mask_rate"):
            score.in_mask_rate = figures.in_mask_rate
        if figures.HasField("visibility_accuracy"):
            score.visibility_accuracy = figures.visibility_accuracy
        score.missing_entry_count = figures.missing_entry_count
        score.extra_entry_count = figures.extra_entry_count
        score.invalid_entry_count = figures.invalid_entry_count
        if details:
            score.object_scores = _read_objects(figures)
    return score


def _read_objects(figures: tracks_pb2.TrackFigures) -> list[ObjectScore]:
    records, optional = FRAME.iter_unpack(figures.packed_frames), OPTIONAL_BOOLS
    frames = [
        FrameScore(frame, score, iou, optional[in_mask], is_visible, matched, optional[says_visible])
        for frame, score, iou, in_mask, is_visible, matched, says_visible in records
    ]
    objects, end = [], 0
    for id_, matched, has_assigned, assigned, mean, right, total in OBJECT.iter_unpack(
        figures.packed_objects
    ):
        own = frames[end : (end := end + total)]
        # A frame whose visibility was right cannot be missing.
        missing = [frame.frame for frame in own if not frame.matched] if right < total else []
        objects.append(
            ObjectScore(id_, matched, assigned if has_assigned else None, mean, right, total, missing, own)
        )
    return objects
