"""From a fuzzer's bytes to a check."""

from pathlib import Path

from tests.support.rows import LEFT, make_answer
from tests.support.scoring import check_any_counts, check_any_text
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


def answer(data):
    if data:
        check_any_text(data[1:].decode(errors="replace"), TASKS[data[0] % 3])


def counts(data):
    if len(data) > 1:
        check_any_counts(data[2:].decode("latin-1"), data[0] + 1, data[1] + 1)


TARGETS = {"answer": answer, "counts": counts}
SEEDS = {
    "answer": [
        bytes([index])
        + make_answer(task, (1, 1, [0, 0, 9, 9] if task == "box" else LEFT), (1, 2, None)).encode()
        for index, task in enumerate(TASKS)
    ],
    "counts": [b"\x03\x0452207", b"\x09\x090b1b1"],
}
