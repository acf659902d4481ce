"""The decoders for answers with quoted numbers or keys of their own read what the general reader does."""

import json
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.rows import BOX_ROW, LEFT, LEFT_HALF, make_row
from tests.support.scoring import PARSINGS, PROBE_ROWS, score
from trackscore_server.answers import json_values

PLACE_KEYS = {
    "tracks": {"pt": "xy", "ref": "xy", "box": "bbox", "ref_box": "bbox"},
    "qwen": {"pt": "point_2d", "ref": "point_2d", "box": "bbox_2d", "ref_box": "bbox_2d"},
    "gemini": {"pt": "point", "ref": "point", "box": "box_2d", "ref_box": "box_2d"},
}
ONE_FRAME = {**BOX_ROW, "answer_format": "qwen"}
SEG_ROW = make_row("seg", [LEFT_HALF, LEFT_HALF])
SEG_BOX_KEYS = {"tracks": "bbox", "qwen": "bbox_2d", "gemini": "box_2d", "boxes": "boxes"}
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
OTHER_SEG_KEYS = ["point", "points_2", "positive_points", "negative_points", "tracks", "boxes", "frame"]


def written(number):
    """Nearly always readable, so that most answers have a single oddity at most."""
    usual = st.sampled_from([str(number), json.dumps(str(number))])
    return st.integers(0, 24).flatmap(lambda roll: st.sampled_from(ODD_NUMBERS) if roll == 24 else usual)


def written_list(draw, numbers):
    return f"[{', '.join(draw(written(number)) for number in numbers)}]"


def written_object(draw, fields, other_keys):
    """It may lose a key and gain another. A key may come twice, and the last one then counts."""
    more = draw(st.lists(st.tuples(st.sampled_from(other_keys), st.sampled_from(ODD_VALUES)), max_size=1))
    fields = draw(st.permutations(fields + more))[draw(st.sampled_from([0, 0, 0, 1])) :]
    return "{" + ", ".join(f'"{key}": {value}' for key, value in fields) + "}"


def written_moment(draw, name, frame):
    return "frame" if name == "tracks" or draw(st.booleans()) else "time", draw(written(frame))


@st.composite
def lists_of_entries(draw):
    name, task = draw(st.sampled_from(list(PLACE_KEYS))), draw(st.sampled_from(list(PROBE_ROWS)))
    place, items = [0, 0, 500, 500] if task.endswith("box") else LEFT, []
    for frame in range(1, draw(st.integers(1, 2)) + 1):
        fields = [
            (ID_KEYS[task] if name == "tracks" else "id", draw(written(1))),
            written_moment(draw, name, frame),
            (PLACE_KEYS[name][task], written_list(draw, place)),
        ]
        items.append(written_object(draw, fields, [*OTHER_KEYS, PLACE_KEYS[name][task]]))
    forms = ['{"tracks": [%s]}', '{"note": 1, "tracks": [%s]}', "[%s]"] if name == "tracks" else ["[%s]"]
    text = draw(st.sampled_from(forms)) % ", ".join(items)
    return {**PROBE_ROWS[task], "answer_format": name}, f"<answer>{text}</answer>"


@st.composite
def keyed_boxes(draw):
    timed = [(seconds, written_list(draw, [0, 0, 500, 500])) for seconds in (1, 2)]
    boxes = written_object(draw, timed, ["1", "1.0", "label"])
    text = written_object(draw, [("boxes", boxes), ("time", "[1, 2]")], [*OTHER_KEYS, "boxes"])
    return {**PROBE_ROWS["ref_box"], "answer_format": "boxes"}, text


@st.composite
def segmenter_prompts(draw):
    name = draw(st.sampled_from(list(SEG_BOX_KEYS)))
    fields = [
        written_moment(draw, name, 1),
        (SEG_BOX_KEYS[name], written_list(draw, [0, 0, 500, 500])),
        ("positive_points", f"[{written_list(draw, LEFT)}]"),
        ("negative_points", f"[{written_list(draw, [900, 900])}]"),
    ]
    item = written_object(draw, fields, OTHER_KEYS + OTHER_SEG_KEYS)
    text = draw(st.sampled_from(["%s", "[%s]", '{"note": 1, "tracks": [%s]}'])) % item
    return {**SEG_ROW, "answer_format": name}, f"<answer>{text}</answer>"


@settings(max_examples=2000)
@given(lists_of_entries() | keyed_boxes() | segmenter_prompts(), st.sampled_from(PARSINGS))
@example(({**SEG_ROW, "answer_format": "boxes"}, '{"time": "1e0", "boxes": [0, 0, 500, 500]}'), "lenient")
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
        ("boxes", '{"boxes": {"1": ["0", "0", "500", "500"]}, "label": "duck"}'),
    ],
)
def test_the_habits_of_real_models_do_not_need_the_general_reader(name, text):
    with mock.patch.object(json_values, "load", side_effect=AssertionError):
        assert score(PROBE_ROWS["ref_box"], f"<answer>{text}</answer>", answer_format=name).reward == 1


@pytest.mark.parametrize(("name", "key"), SEG_BOX_KEYS.items())
def test_nor_do_they_in_a_segmenters_prompt(name, key):
    def scored(**item):
        answer = json.dumps({"tracks": [item]} if name == "tracks" else item)
        return score(SEG_ROW, f"<answer>{answer}</answer>", answer_format=name).reward

    tidy = scored(frame=1, positive_points=[[250, 250]], **{key: [0, 0, 500, 500]})
    with mock.patch.object(json_values, "load", side_effect=AssertionError):
        untidy = scored(
            frame="1", positive_points=[["250", "250"]], score=0.9, **{key: ["0", "0", "500", "500"]}
        )
    assert untidy == tidy > 0
