"""The schema's reasons by number, as results and metrics spell them: `no_answer` for REASON_NO_ANSWER."""

from trackscore.v1.scoring_pb2 import Reason

REASONS = {number: name.removeprefix("REASON_").lower() for name, number in Reason.items()}
