"""Details say the same whether they are packed or spelt out, and whatever groups they were scored with."""

from hypothesis import given
from hypothesis import strategies as st

from tests.support import strategies
from tests.support.rows import LEFT, LEFT_HALF, RIGHT_HALF, make_answer, make_row
from tests.support.scoring import ENCODER, SCORER
from trackscore import FrameScore, ObjectScore
from trackscore._protocol.details import FRAME, OBJECT
from trackscore._score import read_score
from trackscore.v1 import tracks_pb2


def group_of(row, entries, *, packed=True):
    group = ENCODER.group(row, [make_answer(row["task"], *entries), "I lost it."], details=True)
    group.packed_details = packed
    return group


def fields_of(message):
    """An optional field that is absent is None."""
    return {
        field.name: None
        if field.has_presence and not message.HasField(field.name)
        else getattr(message, field.name)
        for field in message.DESCRIPTOR.fields
    }


def as_other_languages_read(figures):
    return [
        ObjectScore(
            **fields_of(item)
            | {
                "missing_frames": list(item.missing_frames),
                "frame_scores": [FrameScore(**fields_of(frame)) for frame in item.frame_scores],
            }
        )
        for item in figures.object_scores
    ]


def test_the_records_have_the_sizes_that_the_schema_states():
    assert (OBJECT.size, FRAME.size) == (34, 28)


def test_a_client_that_does_not_ask_for_packed_details_gets_messages():
    row = make_row("pt", [LEFT_HALF, LEFT_HALF], [RIGHT_HALF])
    figures = SCORER.score(group_of(row, [(1, 1, LEFT)], packed=False)).scores[0].tracks
    assert figures.packed_objects == figures.packed_frames == b""
    assert figures.object_scores[0] == tracks_pb2.ObjectScore(
        id=1,
        matched=True,
        mean_score=0.5,
        visibility_correct=1,
        visibility_total=2,
        missing_frames=[2],
        frame_scores=[
            {
                "frame": 1,
                "score": 1,
                "in_mask": True,
                "gt_visible": True,
                "matched": True,
                "predicted_visible": True,
            },
            {"frame": 2, "gt_visible": True},
        ],
    )
    assert [item.matched for item in figures.object_scores] == [True, False]


@given(strategies.cases(), st.sampled_from(["gym", "idf1"]))
def test_packed_details_say_what_the_messages_do(case, rule):
    row, entries = case
    packed, spelt = (
        SCORER.score(group_of({**row, "reward_rule": rule}, entries, packed=packed)).scores
        for packed in (True, False)
    )
    for ours, theirs in zip(packed, spelt, strict=True):
        assert not ours.tracks.object_scores
        assert read_score(ours, details=True).object_scores == as_other_languages_read(theirs.tracks)


@given(st.lists(st.tuples(strategies.cases(("pt", "ref")), st.booleans()), min_size=2, max_size=5))
def test_a_group_has_the_same_details_among_others_as_alone(cases):
    groups = [group_of(*case, packed=packed) for case, packed in cases]
    assert list(SCORER.start_all(groups)) == [SCORER.score(group) for group in groups]
