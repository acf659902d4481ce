"""The decoders for answers with quoted numbers or keys of their own read what the general reader does."""

import json
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.rows import BOX_ROW, LEFT
from tests.support.scoring import PARSINGS, PROBE_ROWS, score
from trackscore_server.answers import json_values

PLACE_KEYS = {
    "tracks": {"pt": "xy", "ref": "xy", "box": "bbox", "ref_box": "bbox"},
    "qwen": {"pt": "point_2d", "ref": "point_2d", "box": "bbox_2d", "ref_box": "bbox_2d"},
    "gemini": {"pt": "point", "ref": "point", "box": "box_2d", "ref_box": "box_2d"},
}
ONE_FRAME = {**BOX_ROW, "answer_format": "qwen"}
ID_KEYS = {"pt": "point", "box": "box", "ref": "id", "ref_box": "id"}
# Each is JSON as a model might write it, and some are not JSON at all.
ODD_NUMBERS = [
    *("1.0", "1.5", "-0", "1e0", "1e400", "NaN", "true", "null", str(2**53 + 1), str(2**63)),
    *map(
        json.dumps,
        ("1.0", "1.5", " 1", "+1", "01", "1_0", "1e0", "1e400", "nan", "inf", "null", "", "\u0661"),
    ),
    *map(json.dumps, (str(2**53 + 1), "9007199254740993.0", "250.00000000000001", "0:01")),
]
ODD_VALUES = [
    *("0", "0.0", "false", '"FALSE"', '"null"', '"duck"', "null", "[]", "{}", '"[250, 500]"', '"\\ud800"'),
    *("[[250, 500]]", "[0, 0, 500, 500]", "[250, 500]", "1e400", "7" * 4301, "[" * 101 + "]" * 101),
]
OTHER_KEYS = ["label", "score", "visible", "bbox", "bbox_2d", "position", "answer", "timestamp", "time", "id"]


def written(number):
    """Nearly always readable, so that most answers have a single oddity at most."""
    usual = st.sampled_from([str(number), json.dumps(str(number))])
    return st.integers(0, 24).flatmap(lambda roll: st.sampled_from(ODD_NUMBERS) if roll == 24 else usual)


@st.composite
def cases(draw):
    name, task = draw(st.sampled_from(list(PLACE_KEYS))), draw(st.sampled_from(list(PROBE_ROWS)))
    place, items = [0, 0, 500, 500] if task.endswith("box") else LEFT, []
    for frame in range(1, draw(st.integers(1, 2)) + 1):
        fields = [
            (ID_KEYS[task] if name == "tracks" else "id", draw(written(1))),
            ("frame" if name == "tracks" or draw(st.booleans()) else "time", draw(written(frame))),
            (PLACE_KEYS[name][task], f"[{', '.join(draw(written(number)) for number in place)}]"),
        ]
        # A key may come twice, and the last one then counts.
        keys = st.sampled_from([*OTHER_KEYS, PLACE_KEYS[name][task]])
        fields += draw(st.lists(st.tuples(keys, st.sampled_from(ODD_VALUES)), max_size=1))
        fields = draw(st.permutations(fields))[draw(st.sampled_from([0, 0, 0, 1])) :]
        items.append("{" + ", ".join(f'"{key}": {value}' for key, value in fields) + "}")
    forms = ['{"tracks": [%s]}', '{"note": 1, "tracks": [%s]}', "[%s]"] if name == "tracks" else ["[%s]"]
    text = draw(st.sampled_from(forms)) % ", ".join(items)
    return {**PROBE_ROWS[task], "answer_format": name}, f"<answer>{text}</answer>"


@settings(max_examples=1000)
@given(cases(), st.sampled_from(PARSINGS))
@example((PROBE_ROWS["ref"], '<answer>[{"id": 1, "frame": 1, "bbox": "null"}]</answer>'), "salvage")
@example((ONE_FRAME, '[{"bbox_2d": [0, 0, 1000, 1000], "timestamp": "null"}]'), "lenient")
def test_they_change_no_score(case, parsing):
    quick = score(*case, details=True, parsing=parsing)
    with mock.patch.object(json_values, "decode_loosely", return_value=None):
        assert quick == score(*case, details=True, parsing=parsing)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tracks", '{"tracks": [{"id": "1", "frame": "1", "bbox": ["0", "0", "500", "500"]}]}'),
        ("tracks", '```json\n[{"id": 1, "frame": 1, "bbox": [0, 0, 500, 500], "label": "duck"}]\n```'),
        ("qwen", '[{"time": "1", "bbox_2d": ["0", "0", "500", "500"], "score": 0.9}]'),
        ("gemini", '[{"frame": 1, "box_2d": [0, 0, 500, 500], "mask": null}]'),
    ],
)
def test_the_habits_of_real_models_do_not_need_the_general_reader(name, text):
    with mock.patch.object(json_values, "load", side_effect=AssertionError):
        assert score(PROBE_ROWS["ref_box"], f"<answer>{text}</answer>", answer_format=name).reward == 1
