import copy
import json
from types import MappingProxyType

import pytest

from tests.support.rows import LEFT, LEFT_HALF, make_answer, make_row, rewards
from trackscore import InvalidRowError
from trackscore._rows import Encoder

ROWS = [
    make_row("pt", [{"size": [4, 5], "counts": "52207"}, None], absence_score=0.5),
    make_row("box", [[0, 0, 500, 500], None], absence_score=1.0, require_answer_tags=False),
]
COMPLETIONS = [
    [make_answer("pt", (1, 1, [300, 400]), (1, 2, None))],
    [make_answer("box", (1, 1, [0, 0, 500, 250]))],
]
EXPECTED = [[0.75], [0.25]]


def score_all(client, rows):
    return [rewards(scores) for scores in client.score_groups(zip(rows, COMPLETIONS, strict=True))]


@pytest.mark.parametrize("form", [dict, json.dumps, lambda row: json.dumps(row).encode(), MappingProxyType])
def test_a_row_is_a_mapping_or_its_json(client, form):
    assert score_all(client, map(form, ROWS)) == EXPECTED


def test_rows_that_went_through_arrow_and_pandas(client):
    arrow, _ = pytest.importorskip("pyarrow"), pytest.importorskip("pandas")
    table = arrow.Table.from_struct_array(arrow.array(ROWS))
    frame = table.to_pandas()
    assert score_all(client, table.to_pylist()) == EXPECTED
    assert score_all(client, frame.to_dict("records")) == EXPECTED
    assert score_all(client, (row for _, row in frame.iterrows())) == EXPECTED


def test_numpy_values_whole_floats_and_bytes_counts(client):
    np = pytest.importorskip("numpy")
    targets = [
        {
            "frame": np.int32(1),
            "visible": np.True_,
            "mask": {"size": np.array([4.0, 5.0]), "counts": b"52207"},
        },
        {"frame": 2.0, "mask": {"size": (10, 10), "counts": np.array([0, 50, 50], np.uint32)}},
        {"frame": np.float32(3), "visible": np.False_},
    ]
    objects = np.array([{"id": np.int64(1), "targets": targets}])
    row = {"task": np.str_("pt"), "objects": objects, "absence_score": np.float32(0.25)}
    answer = make_answer("pt", (1, 1, [300, 400]), (1, 2, LEFT), (1, 3, None))
    assert rewards(client.score(row, np.array([answer]))) == [2.25 / 3]


def test_only_what_scoring_needs_is_sent_and_the_row_is_left_alone():
    row = {
        **copy.deepcopy(ROWS[0]),
        "responses_create_params": {"image": "x" * 100_000},
        "metadata": {"a": object},
    }
    row["objects"][0]["targets"][0]["xy"] = [300, 400]
    before = copy.deepcopy(row)
    assert Encoder().group(row) == Encoder().group(ROWS[0])
    assert row == before


def with_target(task="pt", **fields):
    return {"task": task, "objects": [{"id": 7, "targets": [{"frame": 3, "mask": LEFT_HALF, **fields}]}]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([], "the row must be an object"),
        ("[" * 100_000, "the row is not JSON"),
        ({"question": "?"}, "no verifier fits the row"),
        ({"verifier": "trax", "objects": []}, "verifier must be one of tracks, sav_tracks"),
        (
            {"objects": [], "coordinate_space": "pixels"},
            "coordinate_space must be one of grid1000, not 'pixels'",
        ),
        ({"objects": [], "parsing": "loose"}, "parsing must be one of strict, lenient"),
        ({"objects": [], "require_answer_tags": "no"}, "require_answer_tags must be true or false"),
        ({"objects": [], "absence_score": float("nan")}, "absence_score is NaN"),
        ({"objects": [], "absence_score": True}, "absence_score must be a number"),
        ({"objects": [], "absence_score": -0.1}, "absence_score -0.1 is not within 0 to 1"),
        ({"objects": [None]}, "objects[0] is missing"),
        ({"objects": [{"id": "7"}]}, "objects[0]: id must be a 64-bit integer, not '7'"),
        ({"objects": [{"id": 10**5000}]}, "objects[0]: id must be a 64-bit integer"),
        ({"objects": [{"id": 7}]}, "object 7: targets is missing"),
        (with_target(frame=None), "object 7, targets[0]: frame is missing"),
        (with_target(frame=1.5), "object 7, targets[0]: frame must be a 64-bit integer, not 1.5"),
        (with_target(visible="false"), "object 7, frame 3: visible must be true or false"),
        (
            with_target(mask={"size": [0, 5], "counts": [0]}),
            "object 7, frame 3: mask size [0, 5] is not two positive",
        ),
        (
            with_target(mask={"size": [4, 5], "counts": b"\xff"}),
            "object 7, frame 3: mask counts hold a character",
        ),
        (
            with_target(mask={"size": [4, 5], "counts": "\ud800"}),
            "object 7, frame 3: mask counts hold a character",
        ),
        (with_target(mask={"size": [4, 5], "counts": [19.5, 0.5]}), "object 7, frame 3: mask counts must be"),
        (
            with_target(mask={"size": [4, 5], "counts": [2**63 - 1] * 2 + [22]}),
            "mask counts hold a run longer",
        ),
        (
            with_target(mask={"size": [4, 5], "counts": [19]}),
            "mask counts sum to 19, not to height x width = 20",
        ),
        (with_target("box", bbox=[0, 0, 1]), "object 7, frame 3: bbox must be a list of 4 numbers"),
        (
            with_target("box", bbox=[0, 0, 1, float("nan")]),
            "object 7, frame 3: bbox [0.0, 0.0, 1.0, nan] is not",
        ),
        (with_target("box", bbox=[0, 0, 1, 10**400]), "object 7, frame 3: bbox must be a number"),
    ],
    ids=lambda value: value[:50] if isinstance(value, str) else "",
)
def test_an_invalid_row_is_an_error_that_locates_the_fault(client, row, message):
    with pytest.raises(InvalidRowError) as raised:
        client.score(row, ["anything"])
    assert message in str(raised.value)


def test_the_floats_that_pandas_makes_of_booleans_with_gaps(client):
    targets = [{"frame": 1, "visible": float("nan"), "mask": LEFT_HALF}, {"frame": 2, "visible": 0.0}]
    row = {"task": "pt", "objects": [{"id": 1, "targets": targets}], "require_answer_tags": 0.0}
    answer = make_answer("pt", (1, 1, LEFT), (1, 2, None)).removeprefix("<answer>").removesuffix("</answer>")
    assert rewards(client.score(row, [answer])) == [1]
