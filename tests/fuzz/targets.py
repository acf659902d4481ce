"""From a fuzzer's bytes to a check."""

from pathlib import Path

from tests.support.native import FORMATS, can_express, native_answer
from tests.support.rows import LEFT, make_answer
from tests.support.scoring import check_any_counts, check_any_native_text, check_any_spans, check_any_text
from tests.support.strategies import TASKS

FOUND = Path(__file__).parent / "found"
WORDS = [
    *(
        "<answer>",
        "</answer>",
        "<think>",
        "</think>",
        "```json",
        '"tracks":',
        '"visible":',
        '"frame":',
        '"xy":',
    ),
    *(
        '"bbox":',
        "true",
        "false",
        "null",
        "NaN",
        "-Infinity",
        "1e308",
        "1e-320",
        "9223372036854775808",
        "\\ud800",
    ),
]
NATIVE_WORDS = [
    *WORDS,
    *(
        "[",
        "]",
        "{",
        "}",
        ",",
        '"',
        ":",
        ";",
        " ",
        "```",
        "1",
        "250",
        "0.5",
        "-",
        "1:30",
        " to ",
        "s",
        "none",
        "<glue>",
        "</glue>",
    ),
    *(
        '"bbox_2d":',
        '"point_2d":',
        '"box_2d":',
        '"point":',
        '"time":',
        '"label":',
        '"id":',
        '"boxes":',
        '"1":',
    ),
    *(
        "[1,2]",
        "[1,2,3,4]",
        '<tracks coords="',
        "1 1 250 500",
        '">',
        "There are none.",
        '"start_time":',
        '"end_time":',
    ),
]
NATIVE_CASES = [
    (name, task) for name in FORMATS for task in TASKS if can_express(name, {"task": task, "objects": []})
]


def answer(data):
    if data:
        check_any_text(data[1:].decode(errors="replace"), TASKS[data[0] % len(TASKS)])


def counts(data):
    if len(data) > 1:
        check_any_counts(data[2:].decode("latin-1"), data[0] + 1, data[1] + 1)


def in_format(name):
    tasks = [task for other, task in NATIVE_CASES if other == name]
    return lambda data: check_any_native_text(
        data[1:].decode(errors="replace"), name, tasks[sum(data[:1]) % len(tasks)]
    )


def spans(data):
    check_any_spans(data.decode(errors="replace"))


def _place(task):
    return [0, 0, 9, 9] if task.endswith("box") else LEFT


TARGETS = {"answer": answer, "counts": counts, "spans": spans, **{name: in_format(name) for name in FORMATS}}
SEEDS = {
    "answer": [
        bytes([index]) + make_answer(task, (1, 1, _place(task)), (1, 2, None)).encode()
        for index, task in enumerate(TASKS)
    ],
    "counts": [b"\x03\x0452207", b"\x09\x090b1b1"],
    "spans": [
        b"<answer>01:02.5 - 3s</answer>",
        b'[{"start_time": 1, "end_time": "2"}, [1, 2, 3]]',
        b'{"1 to 2": 0}',
    ],
}
for name in FORMATS:
    SEEDS[name] = [
        bytes([index]) + native_answer(name, task, [(1, 1, _place(task)), (2, 2, _place(task))]).encode()
        for index, task in enumerate(task for other, task in NATIVE_CASES if other == name)
    ]
