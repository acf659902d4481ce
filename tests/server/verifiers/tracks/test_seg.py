"""The `seg` task: a box on one frame, and perhaps points, for a segmenter."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.rows import LEFT, LEFT_HALF, RIGHT, make_row
from tests.support.scoring import ENCODER, PARSINGS, SCORER, check_parsings, score
from trackscore.v1.tracks_pb2 import Box, Point, Track, TrackFrame
from trackscore_tools.rows import tracking_row

LEFT_FIFTH = {"size": [10, 10], "counts": [0, 20, 80]}
# The object covers half of frame 1 and a fifth of frame 2, and is hidden in frame 3.
ROW = make_row("seg", [LEFT_HALF, LEFT_FIFTH, None], answer_format="boxes")
HALF, FIFTH = [0, 0, 500, 1000], [0, 0, 200, 1000]
OFF_THE_PICTURE = [-5, 2000]


def prompt(time=1, box=HALF, on=(), off=()):
    return json.dumps({"time": time, "boxes": box, "positive_points": on, "negative_points": off})


@pytest.mark.parametrize(
    ("answer", "reward"),
    [
        (prompt(), 1),
        (prompt(on=[LEFT] * 3, off=[RIGHT] * 3), 1),
        (prompt(box=[0, 0, 250, 1000]), 1 / 2),
        (prompt(2, FIFTH), 2 / 5),
        (prompt(2), 2 / 5 * 2 / 5),
        (prompt(on=[LEFT, RIGHT], off=[RIGHT, RIGHT]), 3 / 4),
        (prompt(on=[LEFT], off=[LEFT]), 1 / 2),
        (prompt(2, FIFTH, on=[LEFT]), 0),
        (prompt(on=[LEFT, OFF_THE_PICTURE]), 1 / 2),
        (prompt(off=[OFF_THE_PICTURE] * 3), 0.95),
        (prompt(on=[RIGHT], off=[RIGHT, *[OFF_THE_PICTURE] * 9]), 1 / 2 * 0.95),
        (prompt(3), 0),
        (prompt(9), 0),
        ('{"boxes": []}', 0),
        # Hedging earns what tossing a coin would.
        (f"[{prompt()}, {prompt(3)}]", 1 / 2),
        (f"[{prompt()}, {prompt(box=[500, 0, 1000, 1000])}]", 1 / 2),
        (f"[{prompt()}, {prompt(box=[5, 5, 1, 1])}]", 1 / 2),
    ],
)
def test_the_reward_is_box_times_area_times_points(answer, reward):
    assert score(ROW, answer).reward == pytest.approx(reward)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("boxes", '{"time": 2.1, "boxes": BOX, "positive_points": [[100, 900], [900, 100]]}'),
        ("boxes", '{"boxes": {"2": BOX}, "positive_points": [[100, 900]], "negative_points": [0, 0]}'),
        ("boxes", '{"time": "2s", "bbox": BOX, "points_1": [100, 900], "points_2": [900, 100]}'),
        ("qwen", "```json\n[{'time': 2, 'bbox_2d': BOX, 'point_2d': [[9, 900], [900, 9]]}]\n```"),
        ("gemini", '[{"time": 2, "box_2d": BOX, "positive_points": [[900, 100], [100, 900]]}]'),
        ("gemini", '[{"time": 2, "box_2d": BOX, "point": [900, 9], "negative_points": [[900, 9]]}]'),
        ("tracks", '<answer>{"tracks":[{"frame":2,"bbox":BOX,"negative_points":[[9,9],[900,9]]}]}</answer>'),
    ],
)
def test_each_format_is_read_with_its_points(name, answer):
    answer = answer.replace("BOX", str([0, 0, 1000, 200] if name == "gemini" else FIFTH))
    result = score(ROW, f"<think>{prompt()}</think>{answer}", answer_format=name)
    assert (result.reward, result.format_ok) == (pytest.approx(2 / 5 / 2), True)


@pytest.mark.parametrize("name", ["tracks", "qwen", "gemini", "boxes"])
@pytest.mark.parametrize("masks", [[LEFT_FIFTH, LEFT_HALF], [LEFT_FIFTH], [None, None]])
def test_each_format_writes_a_perfect_answer_at_any_size(name, masks):
    row = tracking_row(make_row("seg", masks, answer_format=name, answer_size=[640, 480]))
    assert row.rewards([row.perfect_answer(), row.answer_to_imitate("")]) == pytest.approx([1, 1])


@pytest.mark.parametrize("objects", [[], [[None, None]]])
def test_where_the_object_is_never_there_only_saying_so_earns(objects):
    row = make_row("seg", *objects, answer_format="boxes")
    answers = ['{"boxes": []}', "None", prompt(), prompt(box=[1]), "", "I cannot tell."]
    assert [score(row, answer).reward for answer in answers] == [1, 1, 0, 0, 0, 0]


def test_giving_up_earns_nothing_for_its_format():
    assert score(ROW, '{"boxes": []}', format_weight=0.2).reward == 0


def test_a_picture_needs_no_time_and_a_video_does():
    assert score(make_row("seg", [LEFT_HALF], answer_format="boxes"), json.dumps({"boxes": HALF})).reward == 1
    result = score(ROW, json.dumps({"boxes": HALF}))
    assert (result.reward, result.reason_detail) == (
        0,
        "entry 1: it has no time, and the row has several frames",
    )


def test_a_point_that_is_no_point_is_a_wrong_one_and_a_fault():
    answer = prompt(on=[LEFT], off=[["a", 1]])
    results = [score(ROW, answer, parsing=parsing) for parsing in PARSINGS]
    assert [(result.reward, result.format_ok) for result in results] == [
        (0, False),
        (0.5, False),
        (0.5, False),
    ]


def test_details_give_the_prompt_on_the_grid_without_points_off_the_picture():
    answer = prompt(box=[0, 0, 50, 200], on=[[25, 100]], off=[[75, 100], [101, 0]])
    assert json.loads(score(ROW, answer, answer_size=[100, 200], details=True).extracted_answer) == [
        {"frame": 1, "bbox": HALF, "positive_points": [LEFT], "negative_points": [RIGHT]}
    ]


def test_a_structured_prompt_earns_what_its_text_does(client):
    points = [Point(x=250, y=500), Point(x=750, y=500)]
    track = Track(frames=[TrackFrame(frame=1, box=Box(x2=500, y2=1000), positive_points=points)])
    assert client.score(ROW, [[track]])[0].reward == 0.5


def test_rows_that_are_scored_together_get_what_they_get_alone():
    rows = [ROW, make_row("seg", answer_format="boxes"), {**ROW, **make_row("seg", [None, LEFT_FIFTH])}]
    groups = [ENCODER.group(row, [prompt(), prompt(2, FIFTH, [LEFT, [9, 9]]), "[]"]) for row in rows]
    assert list(SCORER.start_all(groups)) == [SCORER.score(group) for group in groups]


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        (make_row("seg", [LEFT_HALF], [LEFT_HALF]), "task seg is for one object, and the row has 2"),
        ({**ROW, "answer_format": "molmo"}, "molmo cannot give the segmenter's prompt"),
        ({**make_row("box", [HALF]), "task": "seg"}, "a visible target needs a mask"),
        (make_row("seg", [LEFT_HALF], original_rewards=True), "give the row original_rewards false"),
    ],
)
def test_a_row_that_does_not_suit_the_task_is_invalid(row, fault):
    assert fault in SCORER.score(ENCODER.group(row)).error.message


KEYS = [
    "time",
    "frame",
    "boxes",
    "bbox",
    "box_2d",
    "tracks",
    "positive_points",
    "negative_points",
    "visible",
    "1",
]
NUMBERS = st.integers(-5, 1005) | st.floats() | st.sampled_from([1, 2, 1e308, -1e308, 10**30])
VALUES = st.recursive(
    NUMBERS | st.lists(NUMBERS, min_size=2, max_size=4) | st.sampled_from([None, False, "1", HALF, [LEFT]]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=8,
)


@given(
    st.dictionaries(st.sampled_from(KEYS), VALUES),
    st.sampled_from(["tracks", "gemini", "boxes"]),
    st.integers(0, 3),
)
def test_any_answer_gets_a_reward(value, name, cut):
    text = f"<answer>{json.dumps({'time': 1, 'bbox': HALF, **value})[: -cut or None]}</answer>"
    options = {"answer_format": name, "answer_size": [500, 1000], "details": True}
    check_parsings([score(ROW, text, parsing=parsing, **options) for parsing in PARSINGS])


def test_a_score_prints_each_factor_that_cost_it_something():
    answer = prompt(2, FIFTH, on=[[100, 500]], off=[[150, 500]])
    assert str(score(ROW, answer)) == "<Score 0.2: mean IoU 1; area share 0.4; right points 0.5>"
    absent = make_row("seg", [None], answer_format="boxes")
    assert str(score(absent, '{"boxes": []}')) == "<Score 1: nothing is there>"
