"""What a verifier offers the tools about its kind of row.

`audit`, `diagnose`, summaries, `report` and `view` know no verifier by name. They ask a `ValidRow`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, ClassVar, NamedTuple, Protocol

from trackscore._rows import InvalidRowError, add_predictions, values
from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1.tracks_pb2 import TrackSet
from trackscore_server.metrics.tallies import Benchmark, Tally
from trackscore_server.verifiers.readings import Change, Rereading
from trackscore_server.verifiers.settings import ScoringSettings

Json = dict[str, Any]
Sides = tuple[int, int]
"""Width and height in pixels."""
AskJudge = Callable[[Sequence[Any]], Future[list[Any]]]
"""Takes `JudgeQuestion`s, and gives a `Ruling` on each (judge/questions.py)."""

PERFECT = "perfect"
"""The name of the policy that gives the perfect answer."""
MOST_PICTURES = 48
"""Of one row, on a page."""
_MOST_OPTIONS = 52


class GroupScorer(Protocol):
    settings: ScoringSettings

    def scores(self, group: pb.Group) -> Sequence[pb.Score]:
        """Raises `InvalidRowError`, or the client's errors for a judge that fails."""

    def rulings(self, questions: Sequence[Any]) -> list[Any]:
        """As `AskJudge`, but it waits."""

    def row_of(self, fields: values.Fields, group: pb.Group) -> "ValidRow": ...

    def built_in_for(self, group: pb.Group) -> str | None: ...


class Scored(Protocol):
    """The parts of a client's `Score` that drawings use."""

    reward: float | None
    format_ok: bool
    extracted_answer: str | None
    extra_entry_count: int | None


class Pool(Protocol):
    """Counts that add up over rollouts, for figures that are not a mean over them."""

    def add(self, other: Any) -> None: ...

    def figures(self) -> dict[str, float | None]: ...


class ShownPicture(NamedTuple):
    link: int | str
    """Its place among the pictures that a report embeds, or its address in the viewer."""
    width: int
    height: int


class PromptPictures(NamedTuple):
    shown: Sequence[ShownPicture | None]
    """The first few. None stands for one that could not be found."""
    total: int
    captions: Sequence[str]
    """The text just before each picture, if the row has its prompt."""

    @property
    def links(self) -> list[int | str | None]:
        return [picture and picture.link for picture in self.shown]


class ValidRow:
    """A row that its verifier has accepted. Override what you can offer: the rest gets plain treatment.

    `fields` are the row's columns, and `group` is their message without predictions. Keep only the fields
    that you need, since a prompt can hold megabytes of pictures.
    """

    WARNINGS: ClassVar[Mapping[str, str]] = {}
    """What each of the names that `warnings` gives means, in a few words."""
    OTHER_READINGS: ClassVar[Sequence[Change]] = ()
    """For `diagnose` to try. Each `value` is a function that rewrites a completion."""
    REREADING: ClassVar[type[Rereading]] = Rereading
    """A subclass can try readings that rewriting cannot express."""
    POOLED_FIGURES: ClassVar[Mapping[str, str]] = {}
    """What each of the figures of `pool` means."""
    TRUTH_FIELDS: ClassVar[Sequence[str]] = ("options", "expected_answer")
    """Those of its message that hold the truth. The others say how to read an answer and pay for it."""
    TRUTH_IS_UNIQUE: ClassVar[bool] = False
    """Whether two rows with the same truth are the same row. Many questions share the answer "B"."""

    rule: str | None = None
    """The reward rule in force, if the verifier has several."""
    blind_answers_are_guesses = False
    """Whether they pick among the row's choices. One of them is then always right, which is no fault."""
    asks_judge = False
    """Whether scoring it may wait for the judge."""

    def __init__(self, fields: values.Fields, group: pb.Group, scorer: GroupScorer) -> None:
        self.group, self.scorer = group, scorer
        self.message: Any = getattr(group, group.WhichOneof("row"))
        self.gold: str = getattr(self.message, "expected_answer", "") or str(
            fields.get("expected_answer", "")
        )
        """The right answer, as the plain drawing shows it."""

    @property
    def format_weight(self) -> float:
        return self.scorer.settings.format_weight_of(self.group)

    def with_completions(self, completions: Sequence[str]) -> pb.Group:
        group = pb.Group()
        group.CopyFrom(self.group)
        add_predictions(group, completions)
        return group

    def rewards(self, completions: Sequence[str]) -> list[float]:
        return [score.reward for score in self.scorer.scores(self.with_completions(completions))]

    # For `audit` and `diagnose`.

    def perfect_answer(self) -> str | None:
        """A completion that should earn 1. None if that cannot be known."""
        return None

    def other_right_answers(self) -> dict[str, str]:
        """By name, further completions that should earn 1."""
        return {}

    def blind_answers(self) -> dict[str, str]:
        """By policy, the completions that can be given without looking."""
        return {}

    def borrowed_answers(self, others: Sequence["ValidRow"]) -> dict[str, str]:
        """Further blind answers, taken from the rows near it in its file."""
        return {}

    def judged_parts(self) -> dict[str, "ValidRow"]:
        """By name, the rows within this one that ask the judge."""
        return {}

    def rewards_by_rule(self, completions: Sequence[str]) -> dict[str, list[float]]:
        """Under each reward rule that is worth a comparison, if the verifier has several."""
        return {}

    def why_unsolvable(self, perfect_answer: str) -> str | None:
        (reward,) = self.rewards([perfect_answer])
        return None if is_full(reward) else f"a perfect answer earns {reward:.4g}: {perfect_answer:.120}"

    def warnings(self) -> Iterator[tuple[str, str]]:
        """What looks like a mistake in the row: one of the `WARNINGS`, and its particulars."""
        return iter(())

    # For summaries.

    @classmethod
    def task_of(cls, fields: values.Fields) -> str | None:
        """What the row is counted under, if the verifier has several tasks. The row may be invalid."""
        return None

    @classmethod
    def unused_options(cls, fields: values.Fields) -> Sequence[str]:
        """Those of the verifier's options that have no effect on this row."""
        return ()

    @classmethod
    def figures(cls, of_score: Mapping[str, float]) -> Mapping[str, float]:
        """One rollout's part in each figure that is a mean over rollouts, from its `Score.figures`."""
        return of_score

    def pool(self, completion: str) -> Pool | None:
        """One rollout's part in the `POOLED_FIGURES`."""
        return None

    @classmethod
    def benchmark_of(cls, fields: values.Fields) -> Benchmark | None:
        """The benchmark that the row is a part of. Summaries ask this of every row, which may be invalid."""
        return None

    def tally(self, completion: str) -> Tally | None:
        """One rollout's part in its benchmark's figures, unless `figures` has them. It may be slow."""
        return None

    def as_completion(self, tracks: TrackSet) -> str:
        """A structured prediction as text, since the tools read only that."""
        return ""

    # For `report` and `view`. Their script drawings.js has the styles of drawing, and the data of each.

    def drawing(self, pictures: PromptPictures) -> Json:
        """What all of the row's rollouts share."""
        options = getattr(self.message, "options", [])[:_MOST_OPTIONS]
        return {
            "style": "question",
            "gold": shorten(self.gold),
            "options": [[shorten(option.letter), shorten(option.text)] for option in options],
            "pictures": [link for link in pictures.links if link is not None],
        }

    def answer_drawing(self, completion: str, score: Scored) -> Json:
        """What one rollout adds to the row's `drawing`."""
        return {"extracted": score.extracted_answer and shorten(score.extracted_answer)}


def is_full(reward: float) -> bool:
    """Whether a reward is 1, rounding aside."""
    return reward > 1 - 1e-9


def shorten(text: str, length: int = 300) -> str:
    """Cut in the middle, since the answer comes last."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]} [… {len(text) - length:,} characters left out …] {text[-(length // 2) :]}"


def metadata_of(fields: values.Fields) -> values.Fields:
    """Scoring ignores a row's `metadata`, so its values may be anything."""
    metadata = fields.get("metadata")
    return metadata if isinstance(metadata, Mapping) else {}


def video_sides(fields: values.Fields) -> Sides | None:
    """If the row's metadata gives them."""
    try:
        size = values.as_mapping(metadata_of(fields).get("original_video_size"), "size")
        width, height = (values.as_integer(size.get(key), key) for key in ("width", "height"))
    except InvalidRowError:
        return None
    return (width, height) if min(width, height) > 0 else None
