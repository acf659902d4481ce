from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class BenchmarkRules(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    BENCHMARK_RULES_UNSPECIFIED: _ClassVar[BenchmarkRules]
    BENCHMARK_RULES_REFCOCO: _ClassVar[BenchmarkRules]
    BENCHMARK_RULES_LASOT: _ClassVar[BenchmarkRules]
    BENCHMARK_RULES_GOT10K: _ClassVar[BenchmarkRules]
    BENCHMARK_RULES_MOT: _ClassVar[BenchmarkRules]
    BENCHMARK_RULES_DAVIS: _ClassVar[BenchmarkRules]
    BENCHMARK_RULES_MEVIS: _ClassVar[BenchmarkRules]
    BENCHMARK_RULES_VOS: _ClassVar[BenchmarkRules]

class AnswerFormat(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ANSWER_FORMAT_UNSPECIFIED: _ClassVar[AnswerFormat]
    ANSWER_FORMAT_TRACKS: _ClassVar[AnswerFormat]
    ANSWER_FORMAT_QWEN: _ClassVar[AnswerFormat]
    ANSWER_FORMAT_GEMINI: _ClassVar[AnswerFormat]
    ANSWER_FORMAT_MOLMO: _ClassVar[AnswerFormat]
    ANSWER_FORMAT_BOXES: _ClassVar[AnswerFormat]

class Task(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TASK_UNSPECIFIED: _ClassVar[Task]
    TASK_PT: _ClassVar[Task]
    TASK_BOX: _ClassVar[Task]
    TASK_REF: _ClassVar[Task]
    TASK_REF_BOX: _ClassVar[Task]
    TASK_SEG: _ClassVar[Task]
    TASK_MASK: _ClassVar[Task]

class RewardRule(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REWARD_RULE_UNSPECIFIED: _ClassVar[RewardRule]
    REWARD_RULE_GYM: _ClassVar[RewardRule]
    REWARD_RULE_IDF1: _ClassVar[RewardRule]
    REWARD_RULE_VIOU: _ClassVar[RewardRule]

class Parsing(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PARSING_UNSPECIFIED: _ClassVar[Parsing]
    PARSING_STRICT: _ClassVar[Parsing]
    PARSING_LENIENT: _ClassVar[Parsing]
    PARSING_SALVAGE: _ClassVar[Parsing]
BENCHMARK_RULES_UNSPECIFIED: BenchmarkRules
BENCHMARK_RULES_REFCOCO: BenchmarkRules
BENCHMARK_RULES_LASOT: BenchmarkRules
BENCHMARK_RULES_GOT10K: BenchmarkRules
BENCHMARK_RULES_MOT: BenchmarkRules
BENCHMARK_RULES_DAVIS: BenchmarkRules
BENCHMARK_RULES_MEVIS: BenchmarkRules
BENCHMARK_RULES_VOS: BenchmarkRules
ANSWER_FORMAT_UNSPECIFIED: AnswerFormat
ANSWER_FORMAT_TRACKS: AnswerFormat
ANSWER_FORMAT_QWEN: AnswerFormat
ANSWER_FORMAT_GEMINI: AnswerFormat
ANSWER_FORMAT_MOLMO: AnswerFormat
ANSWER_FORMAT_BOXES: AnswerFormat
TASK_UNSPECIFIED: Task
TASK_PT: Task
TASK_BOX: Task
TASK_REF: Task
TASK_REF_BOX: Task
TASK_SEG: Task
TASK_MASK: Task
REWARD_RULE_UNSPECIFIED: RewardRule
REWARD_RULE_GYM: RewardRule
REWARD_RULE_IDF1: RewardRule
REWARD_RULE_VIOU: RewardRule
PARSING_UNSPECIFIED: Parsing
PARSING_STRICT: Parsing
PARSING_LENIENT: Parsing
PARSING_SALVAGE: Parsing

class TracksRow(_message.Message):
    __slots__ = ("task", "objects", "absence_score", "require_answer_tags", "penalize_extra_predictions", "reward_rule", "parsing", "answer_format", "answer_size", "frame_times", "reference_frame", "original_rewards", "benchmark_rules")
    TASK_FIELD_NUMBER: _ClassVar[int]
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    ABSENCE_SCORE_FIELD_NUMBER: _ClassVar[int]
    REQUIRE_ANSWER_TAGS_FIELD_NUMBER: _ClassVar[int]
    PENALIZE_EXTRA_PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    REWARD_RULE_FIELD_NUMBER: _ClassVar[int]
    PARSING_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FORMAT_FIELD_NUMBER: _ClassVar[int]
    ANSWER_SIZE_FIELD_NUMBER: _ClassVar[int]
    FRAME_TIMES_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FRAME_FIELD_NUMBER: _ClassVar[int]
    ORIGINAL_REWARDS_FIELD_NUMBER: _ClassVar[int]
    BENCHMARK_RULES_FIELD_NUMBER: _ClassVar[int]
    task: Task
    objects: _containers.RepeatedCompositeFieldContainer[Track]
    absence_score: float
    require_answer_tags: bool
    penalize_extra_predictions: bool
    reward_rule: RewardRule
    parsing: Parsing
    answer_format: AnswerFormat
    answer_size: Size
    frame_times: _containers.RepeatedCompositeFieldContainer[FrameTime]
    reference_frame: int
    original_rewards: bool
    benchmark_rules: BenchmarkRules
    def __init__(self, task: _Optional[_Union[Task, str]] = ..., objects: _Optional[_Iterable[_Union[Track, _Mapping]]] = ..., absence_score: _Optional[float] = ..., require_answer_tags: bool = ..., penalize_extra_predictions: bool = ..., reward_rule: _Optional[_Union[RewardRule, str]] = ..., parsing: _Optional[_Union[Parsing, str]] = ..., answer_format: _Optional[_Union[AnswerFormat, str]] = ..., answer_size: _Optional[_Union[Size, _Mapping]] = ..., frame_times: _Optional[_Iterable[_Union[FrameTime, _Mapping]]] = ..., reference_frame: _Optional[int] = ..., original_rewards: bool = ..., benchmark_rules: _Optional[_Union[BenchmarkRules, str]] = ...) -> None: ...

class Size(_message.Message):
    __slots__ = ("width", "height")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    width: float
    height: float
    def __init__(self, width: _Optional[float] = ..., height: _Optional[float] = ...) -> None: ...

class FrameTime(_message.Message):
    __slots__ = ("frame", "seconds")
    FRAME_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    frame: int
    seconds: float
    def __init__(self, frame: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class TrackSet(_message.Message):
    __slots__ = ("tracks",)
    TRACKS_FIELD_NUMBER: _ClassVar[int]
    tracks: _containers.RepeatedCompositeFieldContainer[Track]
    def __init__(self, tracks: _Optional[_Iterable[_Union[Track, _Mapping]]] = ...) -> None: ...

class Track(_message.Message):
    __slots__ = ("id", "frames")
    ID_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    id: int
    frames: _containers.RepeatedCompositeFieldContainer[TrackFrame]
    def __init__(self, id: _Optional[int] = ..., frames: _Optional[_Iterable[_Union[TrackFrame, _Mapping]]] = ...) -> None: ...

class TrackFrame(_message.Message):
    __slots__ = ("frame", "hidden", "point", "box", "mask", "positive_points", "negative_points")
    FRAME_FIELD_NUMBER: _ClassVar[int]
    HIDDEN_FIELD_NUMBER: _ClassVar[int]
    POINT_FIELD_NUMBER: _ClassVar[int]
    BOX_FIELD_NUMBER: _ClassVar[int]
    MASK_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_POINTS_FIELD_NUMBER: _ClassVar[int]
    NEGATIVE_POINTS_FIELD_NUMBER: _ClassVar[int]
    frame: int
    hidden: bool
    point: Point
    box: Box
    mask: Mask
    positive_points: _containers.RepeatedCompositeFieldContainer[Point]
    negative_points: _containers.RepeatedCompositeFieldContainer[Point]
    def __init__(self, frame: _Optional[int] = ..., hidden: bool = ..., point: _Optional[_Union[Point, _Mapping]] = ..., box: _Optional[_Union[Box, _Mapping]] = ..., mask: _Optional[_Union[Mask, _Mapping]] = ..., positive_points: _Optional[_Iterable[_Union[Point, _Mapping]]] = ..., negative_points: _Optional[_Iterable[_Union[Point, _Mapping]]] = ...) -> None: ...

class Point(_message.Message):
    __slots__ = ("x", "y")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ...) -> None: ...

class Box(_message.Message):
    __slots__ = ("x1", "y1", "x2", "y2")
    X1_FIELD_NUMBER: _ClassVar[int]
    Y1_FIELD_NUMBER: _ClassVar[int]
    X2_FIELD_NUMBER: _ClassVar[int]
    Y2_FIELD_NUMBER: _ClassVar[int]
    x1: float
    y1: float
    x2: float
    y2: float
    def __init__(self, x1: _Optional[float] = ..., y1: _Optional[float] = ..., x2: _Optional[float] = ..., y2: _Optional[float] = ...) -> None: ...

class Mask(_message.Message):
    __slots__ = ("height", "width", "counts", "runs")
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    height: int
    width: int
    counts: str
    runs: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, height: _Optional[int] = ..., width: _Optional[int] = ..., counts: _Optional[str] = ..., runs: _Optional[_Iterable[int]] = ...) -> None: ...

class TrackFigures(_message.Message):
    __slots__ = ("mean_iou", "in_mask_rate", "visibility_accuracy", "missing_entry_count", "extra_entry_count", "invalid_entry_count", "object_scores", "packed_objects", "packed_frames")
    MEAN_IOU_FIELD_NUMBER: _ClassVar[int]
    IN_MASK_RATE_FIELD_NUMBER: _ClassVar[int]
    VISIBILITY_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    MISSING_ENTRY_COUNT_FIELD_NUMBER: _ClassVar[int]
    EXTRA_ENTRY_COUNT_FIELD_NUMBER: _ClassVar[int]
    INVALID_ENTRY_COUNT_FIELD_NUMBER: _ClassVar[int]
    OBJECT_SCORES_FIELD_NUMBER: _ClassVar[int]
    PACKED_OBJECTS_FIELD_NUMBER: _ClassVar[int]
    PACKED_FRAMES_FIELD_NUMBER: _ClassVar[int]
    mean_iou: float
    in_mask_rate: float
    visibility_accuracy: float
    missing_entry_count: int
    extra_entry_count: int
    invalid_entry_count: int
    object_scores: _containers.RepeatedCompositeFieldContainer[ObjectScore]
    packed_objects: bytes
    packed_frames: bytes
    def __init__(self, mean_iou: _Optional[float] = ..., in_mask_rate: _Optional[float] = ..., visibility_accuracy: _Optional[float] = ..., missing_entry_count: _Optional[int] = ..., extra_entry_count: _Optional[int] = ..., invalid_entry_count: _Optional[int] = ..., object_scores: _Optional[_Iterable[_Union[ObjectScore, _Mapping]]] = ..., packed_objects: _Optional[bytes] = ..., packed_frames: _Optional[bytes] = ...) -> None: ...

class ObjectScore(_message.Message):
    __slots__ = ("id", "matched", "assigned_prediction_id", "mean_score", "visibility_correct", "visibility_total", "missing_frames", "frame_scores")
    ID_FIELD_NUMBER: _ClassVar[int]
    MATCHED_FIELD_NUMBER: _ClassVar[int]
    ASSIGNED_PREDICTION_ID_FIELD_NUMBER: _ClassVar[int]
    MEAN_SCORE_FIELD_NUMBER: _ClassVar[int]
    VISIBILITY_CORRECT_FIELD_NUMBER: _ClassVar[int]
    VISIBILITY_TOTAL_FIELD_NUMBER: _ClassVar[int]
    MISSING_FRAMES_FIELD_NUMBER: _ClassVar[int]
    FRAME_SCORES_FIELD_NUMBER: _ClassVar[int]
    id: int
    matched: bool
    assigned_prediction_id: int
    mean_score: float
    visibility_correct: int
    visibility_total: int
    missing_frames: _containers.RepeatedScalarFieldContainer[int]
    frame_scores: _containers.RepeatedCompositeFieldContainer[FrameScore]
    def __init__(self, id: _Optional[int] = ..., matched: bool = ..., assigned_prediction_id: _Optional[int] = ..., mean_score: _Optional[float] = ..., visibility_correct: _Optional[int] = ..., visibility_total: _Optional[int] = ..., missing_frames: _Optional[_Iterable[int]] = ..., frame_scores: _Optional[_Iterable[_Union[FrameScore, _Mapping]]] = ...) -> None: ...

class FrameScore(_message.Message):
    __slots__ = ("frame", "score", "iou", "in_mask", "gt_visible", "matched", "predicted_visible")
    FRAME_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    IOU_FIELD_NUMBER: _ClassVar[int]
    IN_MASK_FIELD_NUMBER: _ClassVar[int]
    GT_VISIBLE_FIELD_NUMBER: _ClassVar[int]
    MATCHED_FIELD_NUMBER: _ClassVar[int]
    PREDICTED_VISIBLE_FIELD_NUMBER: _ClassVar[int]
    frame: int
    score: float
    iou: float
    in_mask: bool
    gt_visible: bool
    matched: bool
    predicted_visible: bool
    def __init__(self, frame: _Optional[int] = ..., score: _Optional[float] = ..., iou: _Optional[float] = ..., in_mask: bool = ..., gt_visible: bool = ..., matched: bool = ..., predicted_visible: bool = ...) -> None: ...
