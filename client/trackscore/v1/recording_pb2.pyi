from trackscore.v1 import scoring_pb2 as _scoring_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RecordedGroup(_message.Message):
    __slots__ = ("time", "predictions", "row", "step", "scores", "error", "partial", "client_options", "server_defaults", "working_folder", "writer")
    TIME_FIELD_NUMBER: _ClassVar[int]
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    ROW_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_FIELD_NUMBER: _ClassVar[int]
    CLIENT_OPTIONS_FIELD_NUMBER: _ClassVar[int]
    SERVER_DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    WORKING_FOLDER_FIELD_NUMBER: _ClassVar[int]
    WRITER_FIELD_NUMBER: _ClassVar[int]
    time: float
    predictions: _containers.RepeatedCompositeFieldContainer[_scoring_pb2.Prediction]
    row: str
    step: int
    scores: _containers.RepeatedCompositeFieldContainer[_scoring_pb2.Score]
    error: str
    partial: bool
    client_options: str
    server_defaults: str
    working_folder: str
    writer: int
    def __init__(self, time: _Optional[float] = ..., predictions: _Optional[_Iterable[_Union[_scoring_pb2.Prediction, _Mapping]]] = ..., row: _Optional[str] = ..., step: _Optional[int] = ..., scores: _Optional[_Iterable[_Union[_scoring_pb2.Score, _Mapping]]] = ..., error: _Optional[str] = ..., partial: bool = ..., client_options: _Optional[str] = ..., server_defaults: _Optional[str] = ..., working_folder: _Optional[str] = ..., writer: _Optional[int] = ...) -> None: ...
