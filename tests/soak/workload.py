"""Seeded groups for every verifier, with right, wrong and broken completions, and a few broken rows."""

import random

from tests.support.rows import LEFT_HALF, RIGHT_HALF, make_answer, make_row
from trackscore_tools.rows import tracking_row

GROUP_SIZE = 16
OPTIONS = [{"A": "fog"}, {"B": "rain"}, {"C": "snow"}]


def _tracks(rng):
    task, objects, frames = rng.choice(["pt", "box", "ref"]), rng.randint(1, 3), rng.randint(1, 4)

    def box():
        left, top = rng.randrange(400), rng.randrange(400)
        return [left, top, left + rng.randint(100, 600), top + rng.randint(100, 600)]

    def shape():
        return (
            None if rng.random() < 0.15 else box() if task == "box" else rng.choice([LEFT_HALF, RIGHT_HALF])
        )

    def answer():
        entries = [
            (number, frame, box() if task == "box" else [rng.randrange(1020), rng.randrange(1000)])
            for number in range(1, objects + 1)
            for frame in range(1, frames + 1)
            if rng.random() < 0.9
        ]
        return make_answer(task, *entries)

    shapes = [[shape() for _ in range(frames)] for _ in range(objects)]
    options = rng.choice([{}, {}, {"reward_rule": "idf1", "parsing": "lenient"}])
    return make_row(task, *shapes, **options), answer


def _native(rng):
    row, _ = _tracks(rng)
    is_box = row["task"] == "box"
    row |= {"answer_format": rng.choice(["qwen", "gemini"] + ["molmo"] * (not is_box)), "parsing": "salvage"}
    writer = tracking_row(row)

    def place():
        left, top = rng.randrange(500), rng.randrange(500)
        return [left, top, left + 400, top + 400] if is_box else [2 * left, top]

    return row, lambda: writer.write((target.id, target.frame, place()) for target in writer.targets)


def _temporal(rng):
    row = {"spans": [[rng.randrange(10), rng.randint(10, 30)]], "format_weight": rng.choice([0, 0.1])}
    return row, lambda: f"<answer>{rng.randrange(15)} to {rng.randint(10, 30)}</answer>"


def _mcqa(rng):
    row = {"verifier": "mcqa", "options": OPTIONS, "expected_answer": rng.choice("ABC")}
    return row, lambda: f"\\boxed{{{rng.choice('ABCD')}}}"


def _pattern(rng):
    row = {**_mcqa(rng)[0], "template_metadata": {"output_regex": r"\[\[(.+?)\]\]"}}
    return row, lambda: f"[[{rng.choice(['A', 'B', 'snow', 'hail'])}]]"


def _math(rng):
    row = {"verifier": "math", "expected_answer": f"\\frac{{1}}{{{rng.randint(2, 5)}}}"}
    return row, lambda: f"\\boxed{{1/{rng.randint(2, 5)}}}"


def _numeric(rng):
    return {**_math(rng)[0], "verifier": "numeric"}, lambda: f"\\boxed{{{rng.choice([0.5, 0.25, 0.2])}}}"


def _plugin(rng):
    row = {"verifier": "estimate", "expected_answer": rng.randint(5, 20)}
    return row, lambda: f"<answer>{rng.randint(8, 12)}</answer>"


def _parts(rng):
    (choice, letter), (spans, _) = rng.choice([_mcqa, _judge])(rng), _temporal(rng)
    row = {"parts": {"answer": choice, "evidence": {**spans, "needs": "answer"}}}
    return row, lambda: f"{letter()} <glue>{rng.randrange(15)} to {rng.randint(10, 30)}</glue>"


def _judge(rng):
    row = {"verifier": "judge", "question": "What falls?", "expected_answer": "rain"}
    return row, lambda: f"<answer>{rng.choice(['rain', 'light rain', 'snow'])}</answer>"


def _caption(rng):
    row = {
        "verifier": "caption",
        "questions": [{"question": "What falls?", "options": OPTIONS, "answer": "B"}],
    }
    return row, lambda: f"</think>There is {rng.choice(['rain', 'snow', 'a road'])}."


def _broken(rng):
    return make_row("box", [[rng.randint(500, 900), 0, 100, 100]]), lambda: "anything"


# The shares keep the run cheap: each new worker takes seconds to start its pool for symbolic math.
_SHARES = {
    _tracks: 1100,
    _native: 150,
    _temporal: 150,
    _mcqa: 250,
    _math: 250,
    _pattern: 40,
    _plugin: 40,
    _parts: 40,
    _judge: 8,
    _caption: 4,
    _broken: 19,
    _numeric: 1,
}


def make_groups(seed, total):
    """About `total` (row, completions) pairs, with at least one of each kind."""
    rng, groups = random.Random(seed), []
    for make, count in _SHARES.items():
        for _ in range(max(count * total // sum(_SHARES.values()), 1)):
            row, answer = make(rng)
            texts = ["Let me look. " * rng.randrange(8) + answer() for _ in range(GROUP_SIZE)]
            groups.append((row, [text if rng.random() < 0.9 else text[: len(text) // 2] for text in texts]))
    return groups
