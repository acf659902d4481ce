from trackscore.v1 import judged_pb2 as _judged_pb2
from trackscore.v1 import temporal_pb2 as _temporal_pb2
from trackscore.v1 import text_pb2 as _text_pb2
from trackscore.v1 import tracks_pb2 as _tracks_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ErrorCode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ERROR_CODE_UNSPECIFIED: _ClassVar[ErrorCode]
    ERROR_CODE_INVALID_ROW: _ClassVar[ErrorCode]
    ERROR_CODE_LIMIT_EXCEEDED: _ClassVar[ErrorCode]
    ERROR_CODE_SERVER_FAULT: _ClassVar[ErrorCode]
    ERROR_CODE_JUDGE_FAILED: _ClassVar[ErrorCode]
    ERROR_CODE_JUDGE_UNAVAILABLE: _ClassVar[ErrorCode]

class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REASON_UNSPECIFIED: _ClassVar[Reason]
    REASON_NO_ANSWER: _ClassVar[Reason]
    REASON_INVALID_JSON: _ClassVar[Reason]
    REASON_NO_TRACKS: _ClassVar[Reason]
    REASON_INVALID_ENTRY: _ClassVar[Reason]
    REASON_TOO_LARGE: _ClassVar[Reason]
    REASON_TIMEOUT: _ClassVar[Reason]
    REASON_EVALUATION_FAILED: _ClassVar[Reason]
    REASON_MENDED: _ClassVar[Reason]
    REASON_CUT_OFF: _ClassVar[Reason]
    REASON_JUDGE_DERAILED: _ClassVar[Reason]
ERROR_CODE_UNSPECIFIED: ErrorCode
ERROR_CODE_INVALID_ROW: ErrorCode
ERROR_CODE_LIMIT_EXCEEDED: ErrorCode
ERROR_CODE_SERVER_FAULT: ErrorCode
ERROR_CODE_JUDGE_FAILED: ErrorCode
ERROR_CODE_JUDGE_UNAVAILABLE: ErrorCode
REASON_UNSPECIFIED: Reason
REASON_NO_ANSWER: Reason
REASON_INVALID_JSON: Reason
REASON_NO_TRACKS: Reason
REASON_INVALID_ENTRY: Reason
REASON_TOO_LARGE: Reason
REASON_TIMEOUT: Reason
REASON_EVALUATION_FAILED: Reason
REASON_MENDED: Reason
REASON_CUT_OFF: Reason
REASON_JUDGE_DERAILED: Reason

class ScoreBatchRequest(_message.Message):
    __slots__ = ("groups",)
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    groups: _containers.RepeatedCompositeFieldContainer[Group]
    def __init__(self, groups: _Optional[_Iterable[_Union[Group, _Mapping]]] = ...) -> None: ...

class ScoreBatchResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[GroupResult]
    def __init__(self, results: _Optional[_Iterable[_Union[GroupResult, _Mapping]]] = ...) -> None: ...

class ScoreStreamRequest(_message.Message):
    __slots__ = ("groups",)
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    groups: _containers.RepeatedCompositeFieldContainer[Group]
    def __init__(self, groups: _Optional[_Iterable[_Union[Group, _Mapping]]] = ...) -> None: ...

class ScoreStreamResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[GroupResult]
    def __init__(self, results: _Optional[_Iterable[_Union[GroupResult, _Mapping]]] = ...) -> None: ...

class Group(_message.Message):
    __slots__ = ("id", "predictions", "details", "packed_details", "format_weight", "row_doubt", "namesake", "tracks", "mcqa", "math", "numeric", "plugin", "temporal", "string_match", "parts", "judge", "caption", "unreadable_row")
    ID_FIELD_NUMBER: _ClassVar[int]
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    PACKED_DETAILS_FIELD_NUMBER: _ClassVar[int]
    FORMAT_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    ROW_DOUBT_FIELD_NUMBER: _ClassVar[int]
    NAMESAKE_FIELD_NUMBER: _ClassVar[int]
    TRACKS_FIELD_NUMBER: _ClassVar[int]
    MCQA_FIELD_NUMBER: _ClassVar[int]
    MATH_FIELD_NUMBER: _ClassVar[int]
    NUMERIC_FIELD_NUMBER: _ClassVar[int]
    PLUGIN_FIELD_NUMBER: _ClassVar[int]
    TEMPORAL_FIELD_NUMBER: _ClassVar[int]
    STRING_MATCH_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    JUDGE_FIELD_NUMBER: _ClassVar[int]
    CAPTION_FIELD_NUMBER: _ClassVar[int]
    UNREADABLE_ROW_FIELD_NUMBER: _ClassVar[int]
    id: str
    predictions: _containers.RepeatedCompositeFieldContainer[Prediction]
    details: bool
    packed_details: bool
    format_weight: float
    row_doubt: str
    namesake: PluginRow
    tracks: _tracks_pb2.TracksRow
    mcqa: _text_pb2.McqaRow
    math: _text_pb2.MathRow
    numeric: _text_pb2.NumericRow
    plugin: PluginRow
    temporal: _temporal_pb2.TemporalRow
    string_match: _text_pb2.StringMatchRow
    parts: PartsRow
    judge: _judged_pb2.JudgeRow
    caption: _judged_pb2.CaptionRow
    unreadable_row: str
    def __init__(self, id: _Optional[str] = ..., predictions: _Optional[_Iterable[_Union[Prediction, _Mapping]]] = ..., details: bool = ..., packed_details: bool = ..., format_weight: _Optional[float] = ..., row_doubt: _Optional[str] = ..., namesake: _Optional[_Union[PluginRow, _Mapping]] = ..., tracks: _Optional[_Union[_tracks_pb2.TracksRow, _Mapping]] = ..., mcqa: _Optional[_Union[_text_pb2.McqaRow, _Mapping]] = ..., math: _Optional[_Union[_text_pb2.MathRow, _Mapping]] = ..., numeric: _Optional[_Union[_text_pb2.NumericRow, _Mapping]] = ..., plugin: _Optional[_Union[PluginRow, _Mapping]] = ..., temporal: _Optional[_Union[_temporal_pb2.TemporalRow, _Mapping]] = ..., string_match: _Optional[_Union[_text_pb2.StringMatchRow, _Mapping]] = ..., parts: _Optional[_Union[PartsRow, _Mapping]] = ..., judge: _Optional[_Union[_judged_pb2.JudgeRow, _Mapping]] = ..., caption: _Optional[_Union[_judged_pb2.CaptionRow, _Mapping]] = ..., unreadable_row: _Optional[str] = ...) -> None: ...

class PartsRow(_message.Message):
    __slots__ = ("parts",)
    PARTS_FIELD_NUMBER: _ClassVar[int]
    parts: _containers.RepeatedCompositeFieldContainer[Part]
    def __init__(self, parts: _Optional[_Iterable[_Union[Part, _Mapping]]] = ...) -> None: ...

class Part(_message.Message):
    __slots__ = ("name", "group", "weight", "needs", "tag")
    NAME_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    NEEDS_FIELD_NUMBER: _ClassVar[int]
    TAG_FIELD_NUMBER: _ClassVar[int]
    name: str
    group: Group
    weight: float
    needs: str
    tag: str
    def __init__(self, name: _Optional[str] = ..., group: _Optional[_Union[Group, _Mapping]] = ..., weight: _Optional[float] = ..., needs: _Optional[str] = ..., tag: _Optional[str] = ...) -> None: ...

class PluginRow(_message.Message):
    __slots__ = ("verifier", "fields_json")
    VERIFIER_FIELD_NUMBER: _ClassVar[int]
    FIELDS_JSON_FIELD_NUMBER: _ClassVar[int]
    verifier: str
    fields_json: str
    def __init__(self, verifier: _Optional[str] = ..., fields_json: _Optional[str] = ...) -> None: ...

class Prediction(_message.Message):
    __slots__ = ("text", "tracks", "oversized_bytes", "cut_off", "prompt_opens_reasoning", "reasoning_removed")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TRACKS_FIELD_NUMBER: _ClassVar[int]
    OVERSIZED_BYTES_FIELD_NUMBER: _ClassVar[int]
    CUT_OFF_FIELD_NUMBER: _ClassVar[int]
    PROMPT_OPENS_REASONING_FIELD_NUMBER: _ClassVar[int]
    REASONING_REMOVED_FIELD_NUMBER: _ClassVar[int]
    text: str
    tracks: _tracks_pb2.TrackSet
    oversized_bytes: int
    cut_off: bool
    prompt_opens_reasoning: bool
    reasoning_removed: bool
    def __init__(self, text: _Optional[str] = ..., tracks: _Optional[_Union[_tracks_pb2.TrackSet, _Mapping]] = ..., oversized_bytes: _Optional[int] = ..., cut_off: bool = ..., prompt_opens_reasoning: bool = ..., reasoning_removed: bool = ...) -> None: ...

class GroupResult(_message.Message):
    __slots__ = ("id", "scores", "error", "schema_revision")
    ID_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_REVISION_FIELD_NUMBER: _ClassVar[int]
    id: str
    scores: _containers.RepeatedCompositeFieldContainer[Score]
    error: GroupError
    schema_revision: int
    def __init__(self, id: _Optional[str] = ..., scores: _Optional[_Iterable[_Union[Score, _Mapping]]] = ..., error: _Optional[_Union[GroupError, _Mapping]] = ..., schema_revision: _Optional[int] = ...) -> None: ...

class GroupError(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: ErrorCode
    message: str
    def __init__(self, code: _Optional[_Union[ErrorCode, str]] = ..., message: _Optional[str] = ...) -> None: ...

class Score(_message.Message):
    __slots__ = ("reward", "format_ok", "reason", "reason_detail", "extracted_answer", "tracks", "figures", "gave_up", "parts", "weighted_parts", "judge_reply")
    class FiguresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class PartsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class WeightedPartsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    REWARD_FIELD_NUMBER: _ClassVar[int]
    FORMAT_OK_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    REASON_DETAIL_FIELD_NUMBER: _ClassVar[int]
    EXTRACTED_ANSWER_FIELD_NUMBER: _ClassVar[int]
    TRACKS_FIELD_NUMBER: _ClassVar[int]
    FIGURES_FIELD_NUMBER: _ClassVar[int]
    GAVE_UP_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTED_PARTS_FIELD_NUMBER: _ClassVar[int]
    JUDGE_REPLY_FIELD_NUMBER: _ClassVar[int]
    reward: float
    format_ok: bool
    reason: Reason
    reason_detail: str
    extracted_answer: str
    tracks: _tracks_pb2.TrackFigures
    figures: _containers.ScalarMap[str, float]
    gave_up: bool
    parts: _containers.ScalarMap[str, float]
    weighted_parts: _containers.ScalarMap[str, float]
    judge_reply: str
    def __init__(self, reward: _Optional[float] = ..., format_ok: bool = ..., reason: _Optional[_Union[Reason, str]] = ..., reason_detail: _Optional[str] = ..., extracted_answer: _Optional[str] = ..., tracks: _Optional[_Union[_tracks_pb2.TrackFigures, _Mapping]] = ..., figures: _Optional[_Mapping[str, float]] = ..., gave_up: bool = ..., parts: _Optional[_Mapping[str, float]] = ..., weighted_parts: _Optional[_Mapping[str, float]] = ..., judge_reply: _Optional[str] = ...) -> None: ...

class GetServerInfoRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetServerInfoResponse(_message.Message):
    __slots__ = ("version", "server_id", "worker_index", "worker_count", "limits")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    SERVER_ID_FIELD_NUMBER: _ClassVar[int]
    WORKER_INDEX_FIELD_NUMBER: _ClassVar[int]
    WORKER_COUNT_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    version: str
    server_id: str
    worker_index: int
    worker_count: int
    limits: Limits
    def __init__(self, version: _Optional[str] = ..., server_id: _Optional[str] = ..., worker_index: _Optional[int] = ..., worker_count: _Optional[int] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ("max_message_bytes", "max_completion_bytes", "max_completions", "max_detail_frames")
    MAX_MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_COMPLETION_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_COMPLETIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_DETAIL_FRAMES_FIELD_NUMBER: _ClassVar[int]
    max_message_bytes: int
    max_completion_bytes: int
    max_completions: int
    max_detail_frames: int
    def __init__(self, max_message_bytes: _Optional[int] = ..., max_completion_bytes: _Optional[int] = ..., max_completions: _Optional[int] = ..., max_detail_frames: _Optional[int] = ...) -> None: ...
