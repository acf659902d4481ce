from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GradingMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    GRADING_MODE_UNSPECIFIED: _ClassVar[GradingMode]
    GRADING_MODE_STRICT_SINGLE_LETTER_BOXED: _ClassVar[GradingMode]
    GRADING_MODE_LENIENT_BOXED: _ClassVar[GradingMode]
    GRADING_MODE_LENIENT_ANSWER_COLON: _ClassVar[GradingMode]
    GRADING_MODE_LENIENT_ANSWER_COLON_MD: _ClassVar[GradingMode]

class ExtractionMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EXTRACTION_MODE_UNSPECIFIED: _ClassVar[ExtractionMode]
    EXTRACTION_MODE_BOXED: _ClassVar[ExtractionMode]
    EXTRACTION_MODE_FINAL_ANSWER: _ClassVar[ExtractionMode]
    EXTRACTION_MODE_LAST_LINE: _ClassVar[ExtractionMode]
    EXTRACTION_MODE_FULL_RESPONSE: _ClassVar[ExtractionMode]
GRADING_MODE_UNSPECIFIED: GradingMode
GRADING_MODE_STRICT_SINGLE_LETTER_BOXED: GradingMode
GRADING_MODE_LENIENT_BOXED: GradingMode
GRADING_MODE_LENIENT_ANSWER_COLON: GradingMode
GRADING_MODE_LENIENT_ANSWER_COLON_MD: GradingMode
EXTRACTION_MODE_UNSPECIFIED: ExtractionMode
EXTRACTION_MODE_BOXED: ExtractionMode
EXTRACTION_MODE_FINAL_ANSWER: ExtractionMode
EXTRACTION_MODE_LAST_LINE: ExtractionMode
EXTRACTION_MODE_FULL_RESPONSE: ExtractionMode

class McqaRow(_message.Message):
    __slots__ = ("options", "expected_answer", "grading_mode", "output_regex", "answer_prefix", "original_rewards")
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_ANSWER_FIELD_NUMBER: _ClassVar[int]
    GRADING_MODE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_REGEX_FIELD_NUMBER: _ClassVar[int]
    ANSWER_PREFIX_FIELD_NUMBER: _ClassVar[int]
    ORIGINAL_REWARDS_FIELD_NUMBER: _ClassVar[int]
    options: _containers.RepeatedCompositeFieldContainer[McqaOption]
    expected_answer: str
    grading_mode: GradingMode
    output_regex: _containers.RepeatedScalarFieldContainer[str]
    answer_prefix: str
    original_rewards: bool
    def __init__(self, options: _Optional[_Iterable[_Union[McqaOption, _Mapping]]] = ..., expected_answer: _Optional[str] = ..., grading_mode: _Optional[_Union[GradingMode, str]] = ..., output_regex: _Optional[_Iterable[str]] = ..., answer_prefix: _Optional[str] = ..., original_rewards: bool = ...) -> None: ...

class McqaOption(_message.Message):
    __slots__ = ("letter", "text")
    LETTER_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    letter: str
    text: str
    def __init__(self, letter: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class MathRow(_message.Message):
    __slots__ = ("expected_answer", "original_rewards")
    EXPECTED_ANSWER_FIELD_NUMBER: _ClassVar[int]
    ORIGINAL_REWARDS_FIELD_NUMBER: _ClassVar[int]
    expected_answer: str
    original_rewards: bool
    def __init__(self, expected_answer: _Optional[str] = ..., original_rewards: bool = ...) -> None: ...

class NumericRow(_message.Message):
    __slots__ = ("expected_answer", "original_rewards")
    EXPECTED_ANSWER_FIELD_NUMBER: _ClassVar[int]
    ORIGINAL_REWARDS_FIELD_NUMBER: _ClassVar[int]
    expected_answer: str
    original_rewards: bool
    def __init__(self, expected_answer: _Optional[str] = ..., original_rewards: bool = ...) -> None: ...

class StringMatchRow(_message.Message):
    __slots__ = ("expected_answer", "extraction_mode", "case_sensitive")
    EXPECTED_ANSWER_FIELD_NUMBER: _ClassVar[int]
    EXTRACTION_MODE_FIELD_NUMBER: _ClassVar[int]
    CASE_SENSITIVE_FIELD_NUMBER: _ClassVar[int]
    expected_answer: str
    extraction_mode: ExtractionMode
    case_sensitive: bool
    def __init__(self, expected_answer: _Optional[str] = ..., extraction_mode: _Optional[_Union[ExtractionMode, str]] = ..., case_sensitive: bool = ...) -> None: ...
