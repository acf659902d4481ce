"""Which of the waiting groups go into the next message."""

import math

from tests.support.rows import BOX_ROW
from trackscore._rows import Encoder
from trackscore._transport.backlog import Backlog
from trackscore._transport.groups import PendingGroup
from trackscore.v1.scoring_pb2 import Limits

SPAN_ROW = {"spans": [[0, 4]]}
LIMITS = Limits(max_message_bytes=1 << 20, max_completions=16)


def add(backlog, rows):
    for row in rows:
        backlog.pieces += PendingGroup(1, details=False).pieces(*Encoder().encode(row, ["?"]))


def next_message(backlog):
    return [piece.kind[0] for piece in backlog.take(LIMITS, limits_at=math.inf, share=1, in_flight=[])]


def test_groups_of_one_kind_travel_together():
    add(backlog := Backlog(60), [BOX_ROW, SPAN_ROW] * 20)
    assert [next_message(backlog) for _ in range(2)] == [["tracks"] * 20, ["temporal"] * 20]


def test_a_few_groups_share_a_message_whatever_their_kinds():
    add(backlog := Backlog(60), [BOX_ROW, SPAN_ROW] * 2)
    assert next_message(backlog) == ["tracks", "tracks", "temporal", "temporal"]


def test_a_steady_flow_of_one_kind_does_not_keep_another_waiting():
    add(backlog := Backlog(60), [BOX_ROW, SPAN_ROW, *[BOX_ROW] * 400])
    assert [next_message(backlog)[0] for _ in range(3)] == ["tracks", "temporal", "tracks"]
