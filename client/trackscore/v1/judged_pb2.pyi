from trackscore.v1 import text_pb2 as _text_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class JudgeRow(_message.Message):
    __slots__ = ("question", "expected_answers", "output_regex")
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_ANSWERS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_REGEX_FIELD_NUMBER: _ClassVar[int]
    question: str
    expected_answers: _containers.RepeatedScalarFieldContainer[str]
    output_regex: str
    def __init__(self, question: _Optional[str] = ..., expected_answers: _Optional[_Iterable[str]] = ..., output_regex: _Optional[str] = ...) -> None: ...

class CaptionRow(_message.Message):
    __slots__ = ("questions",)
    QUESTIONS_FIELD_NUMBER: _ClassVar[int]
    questions: _containers.RepeatedCompositeFieldContainer[CaptionQuestion]
    def __init__(self, questions: _Optional[_Iterable[_Union[CaptionQuestion, _Mapping]]] = ...) -> None: ...

class CaptionQuestion(_message.Message):
    __slots__ = ("question", "options", "expected_answer")
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_ANSWER_FIELD_NUMBER: _ClassVar[int]
    question: str
    options: _containers.RepeatedCompositeFieldContainer[_text_pb2.McqaOption]
    expected_answer: str
    def __init__(self, question: _Optional[str] = ..., options: _Optional[_Iterable[_Union[_text_pb2.McqaOption, _Mapping]]] = ..., expected_answer: _Optional[str] = ...) -> None: ...
