from trackscore.v1 import tracks_pb2 as _tracks_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TemporalRow(_message.Message):
    __slots__ = ("spans", "parsing", "require_answer_tags", "original_rewards")
    SPANS_FIELD_NUMBER: _ClassVar[int]
    PARSING_FIELD_NUMBER: _ClassVar[int]
    REQUIRE_ANSWER_TAGS_FIELD_NUMBER: _ClassVar[int]
    ORIGINAL_REWARDS_FIELD_NUMBER: _ClassVar[int]
    spans: _containers.RepeatedCompositeFieldContainer[Span]
    parsing: _tracks_pb2.Parsing
    require_answer_tags: bool
    original_rewards: bool
    def __init__(self, spans: _Optional[_Iterable[_Union[Span, _Mapping]]] = ..., parsing: _Optional[_Union[_tracks_pb2.Parsing, str]] = ..., require_answer_tags: bool = ..., original_rewards: bool = ...) -> None: ...

class Span(_message.Message):
    __slots__ = ("start_seconds", "end_seconds")
    START_SECONDS_FIELD_NUMBER: _ClassVar[int]
    END_SECONDS_FIELD_NUMBER: _ClassVar[int]
    start_seconds: float
    end_seconds: float
    def __init__(self, start_seconds: _Optional[float] = ..., end_seconds: _Optional[float] = ...) -> None: ...
