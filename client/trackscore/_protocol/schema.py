"""The schema's revision, and what its reasons and error codes are called in Python."""

from trackscore._errors import (
    InvalidRowError,
    JudgeFailedError,
    JudgeUnavailableError,
    LimitExceededError,
    ServerFaultError,
    TrackscoreError,
)
from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1.scoring_pb2 import Reason

SCHEMA_REVISION = 4
"""Protobuf drops the fields that it does not know, so an older server could score a row by other rules.

Each result therefore says which revision its server has, and the client checks it.
"""

REASONS = {number: name.removeprefix("REASON_").lower() for name, number in Reason.items()}
"""As results and metrics spell them: `no_answer` for REASON_NO_ANSWER."""

_BY_CODE = {
    pb.ERROR_CODE_INVALID_ROW: InvalidRowError,
    pb.ERROR_CODE_LIMIT_EXCEEDED: LimitExceededError,
    pb.ERROR_CODE_JUDGE_FAILED: JudgeFailedError,
    pb.ERROR_CODE_JUDGE_UNAVAILABLE: JudgeUnavailableError,
}


def exception_for(error: pb.GroupError) -> TrackscoreError:
    return _BY_CODE.get(error.code, ServerFaultError)(error.message)
