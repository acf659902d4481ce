"""Completions that loop until they are nearly as large as a server allows, each entry as short as can be."""

from tests.support.rows import LEFT_HALF, make_row

MOST_BYTES = 8 << 20


def _ref(answer_format, objects, **options):
    return make_row("ref", *[[LEFT_HALF]] * objects, answer_format=answer_format, **options)


def _boxes():
    return {**make_row("box", [[0, 0, 500, 500]], answer_format="boxes"), "task": "ref_box"}


def looping(name, *, objects=8, size=MOST_BYTES):
    """A (row, completion) pair."""
    mcqa = {"verifier": "mcqa", "options": [{"A": "fog"}], "expected_answer": "A"}
    row, start, item, end = {
        "tracks": (
            _ref("tracks", objects),
            '<answer>{"tracks":[',
            '{"id":1,"frame":1,"xy":[1,1]},',
            "0]}</answer>",
        ),
        "junk": (_ref("tracks", objects), '<answer>{"tracks":[', "[[]],", "0]}</answer>"),
        "qwen": (_ref("qwen", objects), "[", '{"point_2d":[1,1]},', '{"point_2d":[1,1]}]'),
        "salvaged": (_ref("qwen", objects, parsing="salvage"), "[", '{"point_2d":[1,1]},', '{"poi'),
        "gemini": (_ref("gemini", objects), "[", '{"point":[1,1]},', '{"point":[1,1]}]'),
        "molmo": (_ref("molmo", objects), '<points coords="1', " 1 1 1", '">x</points>'),
        "boxes": (_boxes(), '{"boxes":{', '"1":[0,0,9,9],', '"1":[0,0,9,9]}}'),
        "temporal": ({"spans": [[1, 5]]}, "<answer>", "1-2,", "</answer>"),
        "temporal-json": ({"spans": [[1, 5]]}, "<answer>[", "[1,2],", "[1,2]]</answer>"),
        "mcqa": ({**mcqa, "grading_mode": "lenient_boxed"}, "\\boxed{", "\ufdfa ", "}"),
        "markdown": ({**mcqa, "grading_mode": "lenient_answer_colon_md"}, "Answer: ", "\ufdfa", "\U0001f600"),
        "math": ({"verifier": "math", "expected_answer": "1"}, "\\boxed{", "\\sqrt12", "}"),
    }[name]
    return row, start + item * ((size - 100) // len(item.encode())) + end
