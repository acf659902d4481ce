import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.rows import BOX_ROW, make_answer
from tests.support.scoring import check_any_text, score
from tests.support.strategies import TASKS

GOOD = '{"box":1,"frame":1,"bbox":[0,0,1000,1000]}'
PIECES = [
    *("<answer>", "</answer>", "<ANSWER>", "<think>", "</think>", "```", '{"tracks":[', "]}", GOOD),
    *'[]{},:" \n\\\x00\u0130\u2028',
    *('"\\ud800"', "NaN", "1e999", "9" * 400, "null"),
]
SCALARS = st.sampled_from(
    [
        *(
            "1",
            "2",
            "1.0",
            "1.5",
            "-0",
            "-0.0",
            "250",
            "500",
            "1000",
            "1000.0001",
            "1e2",
            "1E-400",
            "1e400",
            "-1",
        ),
        *('"1"', '" 2 "', '"1_0"', '"nan"', '"inf"', '"\\u0661"', '"x"', '"false"', "true", "false", "null"),
        *(
            "NaN",
            "Infinity",
            str(2**63 - 1),
            str(2**63),
            str(-(2**63)),
            "9.3e18",
            "9" * 320,
            "01",
            "[]",
            "{}",
        ),
    ]
)
LISTS = st.lists(SCALARS | st.sampled_from(["0", "250", "500"]), min_size=1, max_size=5).map(
    lambda items: f"[{','.join(items)}]"
)
KEYS = st.sampled_from(["point", "box", "id", "frame", "xy", "bbox", "visible", "label", "fr\\u0061me"])
# A valid entry for every task, then repeated keys that override parts of it.
ENTRIES = st.lists(st.tuples(KEYS, SCALARS | LISTS), max_size=2).map(
    lambda pairs: "".join(f',"{key}":{value}' for key, value in pairs)
)
STARTS = {
    "ref_box": '"id":1,"bbox":[0,0,500,500]',
    "pt": '"point":1,"xy":[250,500]',
    "ref": '"id":1,"xy":[250,500]',
    "box": '"box":1,"bbox":[0,0,250,500]',
}


@settings(max_examples=250)
@given(
    st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join), st.sampled_from(TASKS)
)
def test_no_text_makes_scoring_raise(text, task):
    check_any_text(text, task)
    check_any_text(f"<answer>{text}</answer>", task)


@settings(max_examples=250)
@given(st.lists(ENTRIES, min_size=1, max_size=2), st.sampled_from(TASKS))
def test_odd_values_are_read_as_the_reference_reads_them(entries, task):
    items = ",".join(f'{{"frame":1,{STARTS[task]}{more}}}' for more in entries)
    check_any_text(f'<answer>{{"tracks":[{items}]}}</answer>', task)


@pytest.mark.parametrize(
    ("answer", "reason", "detail"),
    [
        ("{", "invalid_json", "the answer is not JSON: Expecting property name"),
        ("1" * 4301, "invalid_json", "the answer is not JSON: an integer is too long"),
        (f"[{GOOD}]", "no_tracks", 'the answer is not an object with a "tracks" list'),
        (
            '{"tracks":[GOOD,GOOD,{"box":1,"frame":1,"bbox":[5,0,5,9]}]}',
            "invalid_entry",
            "entry 3: bbox is not x1 < x2",
        ),
        ('{"tracks":[GOOD,7,{"box":1,"frame":1}]}', "invalid_entry", "entry 2: not an object"),
        ('{"tracks":[GOOD,{"box":1,"frame":1},7]}', "invalid_entry", "entry 2: bbox is missing"),
        ('{"tracks":[{"id":1,"frame":1}]}', "invalid_entry", 'entry 1: "box" is missing'),
        (
            '{"tracks":[{"box":1,"frame":1,"bbox":[0,0,9,1001]}]}',
            "invalid_entry",
            "entry 1: bbox is not 4 numbers",
        ),
        (
            '{"tracks":[{"box":1,"frame":1,"bbox":[],"visible":false}]}',
            "invalid_entry",
            "entry 1: bbox is given",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_format_failure_names_its_first_cause(answer, reason, detail):
    result = score(BOX_ROW, f"<answer>{answer.replace('GOOD', GOOD)}</answer>", parsing="strict")
    assert (result.reward, result.format_ok, result.reason) == (0, False, reason)
    assert result.reason_detail.startswith(detail)


@pytest.mark.parametrize(("depth", "expected"), [(100, 1), (101, 0)])
@pytest.mark.parametrize("after", ["", ',"note":0'])
def test_nesting_is_readable_to_a_depth_of_100_even_under_a_repeated_key(depth, expected, after):
    note = "[" * (depth - 1) + "]" * (depth - 1)
    assert score(BOX_ROW, f'<answer>{{"tracks":[{GOOD}],"note":{note}{after}}}</answer>').reward == expected


def test_brackets_inside_strings_are_not_nesting():
    note = json.dumps(["\\", '"' + "[" * 200])
    assert score(BOX_ROW, f'<answer>{{"tracks":[{GOOD}],"note":{note}}}</answer>').reward == 1


@pytest.mark.parametrize("parsing", ["strict", "lenient"])
@pytest.mark.parametrize(
    "unit", ["<answer>", "</answer>", "<answer></answer>", "<", " ", "`", "[", "9", '"\\', "<think>"]
)
def test_megabytes_of_one_repeated_piece_are_scored(unit, parsing):
    """Anything quadratic would run into the suite's time limit here."""
    flood = unit * (2_000_000 // len(unit))
    perfect = make_answer("box", (1, 1, [0, 0, 1000, 1000]))
    assert score(BOX_ROW, f"<answer>{flood}</answer>", parsing=parsing).reward == 0
    assert score(BOX_ROW, f"{flood}</think></answer>{perfect}", parsing=parsing).reward == 1
