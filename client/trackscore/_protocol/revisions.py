"""Protobuf drops the fields that it does not know, so an older server could score a row by other rules.

Each result therefore says which revision of the schema its server has, and the client checks it.
"""

from trackscore._errors import InvalidRowError, ServerTooOldError
from trackscore._protocol import VERSION
from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1 import tracks_pb2

SCHEMA_REVISION = 2


def check_for_first_release(group: pb.Group) -> None:
    """Raises if a server with revision 1 of the schema cannot score the group as it is meant."""
    if group.HasField("plugin"):
        # It may as well be a misspelt name, and that has always been an invalid row.
        raise InvalidRowError(
            f"verifier {group.plugin.verifier!r:.80} is not built in, and the server is too old to have "
            "plug-ins: upgrade the server"
        )
    row = group.tracks
    added_in_2 = {
        "the temporal verifier": group.HasField("temporal"),
        "format_weight": group.HasField("format_weight"),
        "answer_format": row.answer_format > tracks_pb2.ANSWER_FORMAT_TRACKS,
        "answer_size": row.HasField("answer_size"),
        "frame_times": len(row.frame_times) > 0,
        "the task ref_box": row.task == tracks_pb2.TASK_REF_BOX,
        "the reward_rule viou": row.reward_rule == tracks_pb2.REWARD_RULE_VIOU,
        "salvage parsing": row.parsing == tracks_pb2.PARSING_SALVAGE,
    }
    if unknown := [name for name, is_used in added_in_2.items() if is_used]:
        raise ServerTooOldError(
            f"the server does not know {', '.join(unknown)}: upgrade it to trackscore {VERSION} or later"
        )
