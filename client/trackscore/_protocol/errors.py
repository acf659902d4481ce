"""The exception that each of the schema's error codes becomes."""

from trackscore._errors import InvalidRowError, LimitExceededError, ServerFaultError, TrackscoreError
from trackscore.v1 import scoring_pb2 as pb

_BY_CODE = {pb.ERROR_CODE_INVALID_ROW: InvalidRowError, pb.ERROR_CODE_LIMIT_EXCEEDED: LimitExceededError}


def exception_for(error: pb.GroupError) -> TrackscoreError:
    return _BY_CODE.get(error.code, ServerFaultError)(error.message)
