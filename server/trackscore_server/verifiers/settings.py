"""What an operator may set about scoring. docs/reference/server.md describes each key."""

import os
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import urlsplit

import msgspec

from trackscore._rows.video import CHOICES
from trackscore.v1.scoring_pb2 import Group

Count = Annotated[int, msgspec.Meta(ge=1)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=86_400)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Side = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
MIB = 1 << 20
MemoryBytes = Annotated[int, msgspec.Meta(ge=256 * MIB, le=1 << 48)]
JUDGE_KEY_VARIABLE = "TRACKSCORE_JUDGE_KEY"
INHERITED_VARIABLE = "TRACKSCORE_INHERITED_SETTINGS"
"""Set in a plug-in's processes: its server's scoring settings, as JSON."""

if TYPE_CHECKING:
    RewardRule = str
    Parsing = str
    AnswerFormat = str
else:
    # The schema lists the names.
    RewardRule, Parsing, AnswerFormat = (
        Literal[tuple(CHOICES[field])] for field in ("reward_rule", "parsing", "answer_format")
    )


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the configuration file."""


class Limits(Section, frozen=True):
    # gRPC holds this limit in a 32-bit integer.
    max_message_bytes: Annotated[int, msgspec.Meta(ge=1024, le=2047 * MIB)] = 64 * MIB
    # 128 bytes for each target of the largest row: enough for a perfect answer.
    max_completion_bytes: Count = 8 * MIB
    max_completions: Count = 1024
    max_objects: Count = 256
    max_frames: Count = 16_384
    max_targets: Count = 65_536
    # The ceiling keeps the pixel offsets of a whole row within 64 bits.
    max_mask_pixels: Annotated[int, msgspec.Meta(ge=1, le=1 << 32)] = 16_384 * 16_384
    max_mask_bytes: Count = MIB
    max_detail_frames: Count = 262_144
    max_calls: Count = 64
    max_working_bytes: Count = 128 * MIB

    def __post_init__(self) -> None:
        if self.max_message_bytes < 2 * self.max_completion_bytes:
            raise ValueError(
                "max_message_bytes must be at least twice max_completion_bytes, "
                "since a message holds a row and a completion"
            )
        if self.max_detail_frames < self.max_targets:
            raise ValueError("max_detail_frames must be at least max_targets")


class TracksSettings(Section, frozen=True):
    """For rows that do not say. None: as `defaults.py` has it."""

    absence_score: Share | None = None
    reward_rule: RewardRule | None = None
    parsing: Parsing | None = None
    answer_format: AnswerFormat | None = None
    answer_size: tuple[Side, Side] | None = None
    require_answer_tags: bool | None = None


class TemporalSettings(Section, frozen=True):
    """For rows that do not say. None: as `defaults.py` has it."""

    parsing: Parsing | None = None
    require_answer_tags: bool | None = None


class McqaSettings(Section, frozen=True):
    # Unlike the tracking defaults, this overrides what a row says.
    grading_mode: (
        Literal[
            "strict_single_letter_boxed", "lenient_boxed", "lenient_answer_colon", "lenient_answer_colon_md"
        ]
        | None
    ) = None
    regex_timeout_seconds: Seconds = 2.0


class NumericSettings(Section, frozen=True):
    processes: Count = 2
    timeout_seconds: Seconds = 10.0
    # The library alone takes about 100 MiB, and a process is replaced once it holds half of this.
    max_memory_bytes: MemoryBytes = 1024 * MIB


class PluginSettings(Section, frozen=True):
    function: Annotated[str, msgspec.Meta(pattern=r"^.+:[\w.]+$")] | None = None
    """None: an installed package's entry point names it."""
    timeout_seconds: Seconds = 10.0
    # Address space, of which libraries reserve far more than they use.
    max_memory_bytes: MemoryBytes = 4096 * MIB
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 32


class JudgeSettings(Section, frozen=True):
    endpoint: str | None = None
    model: str | None = None
    concurrency: Count = 64
    timeout_seconds: Seconds = 120.0

    def __post_init__(self) -> None:
        if bool(self.endpoint) != bool(self.model):
            raise ValueError("a judge needs both an endpoint and a model")
        # The messages never show the endpoint, in case it holds a password.
        url = urlsplit(self.endpoint or "http://none")
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("the judge's endpoint must be a URL, such as http://127.0.0.1:8000/v1")
        if "@" in url.netloc:
            raise ValueError(f"the judge's endpoint must not hold a password: set {JUDGE_KEY_VARIABLE}")


class ScoringSettings(Section, frozen=True):
    original: bool = False
    """Whether to give NeMo Gym's and verl's own rewards, faults included."""
    format_weight: Share = 0.0
    limits: Limits = Limits()
    tracks: TracksSettings = TracksSettings()
    temporal: TemporalSettings = TemporalSettings()
    mcqa: McqaSettings = McqaSettings()
    numeric: NumericSettings = NumericSettings()
    judge: JudgeSettings = JudgeSettings()
    plugins: dict[str, PluginSettings] = msgspec.field(default_factory=dict)

    def format_weight_of(self, group: Group) -> float:
        """The group's own, or else the server's."""
        return group.format_weight if group.HasField("format_weight") else self.format_weight

    def for_plugins(self) -> str:
        """The value of `INHERITED_VARIABLE`. Only the server itself may call its judge and its plug-ins."""
        names = set(ScoringSettings.__struct_fields__) - {"judge", "plugins"}
        return msgspec.json.encode({name: getattr(self, name) for name in names}).decode()


def unconfigured_settings() -> ScoringSettings:
    """The defaults, except inside a plug-in, whose calls to built-in verifiers score as its server does."""
    return msgspec.json.decode(os.environ.get(INHERITED_VARIABLE, "{}"), type=ScoringSettings)
