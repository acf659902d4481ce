"""One row for each task and verifier, with answers whose rewards can be worked out by hand."""

from dataclasses import dataclass

from tests.support.rows import BOX_ROW, LEFT, LEFT_HALF, RIGHT, RIGHT_HALF, make_answer, make_row

MATH_SOURCE = "HuggingFaceH4/MATH-500"
OPTIONS = [{"A": "a cat"}, {"B": "a dog"}]


@dataclass
class Sample:
    name: str
    row: dict
    rewards: dict[str, float]


SAMPLES = [
    Sample(
        "pt",
        make_row("pt", [LEFT_HALF, None], absence_score=0.5),
        {
            make_answer("pt", (1, 1, LEFT), (1, 2, None)): 0.75,
            make_answer("pt", (1, 1, RIGHT), (1, 2, None)): 0.25,
        },
    ),
    Sample(
        "box",
        BOX_ROW,
        {
            make_answer("box", (1, 1, [0, 0, 1000, 1000])): 1.0,
            make_answer("box", (1, 1, [0, 0, 500, 1000])): 0.5,
        },
    ),
    Sample(
        "ref",
        make_row("ref", [LEFT_HALF], [RIGHT_HALF]),
        {make_answer("ref", (7, 1, RIGHT), (9, 1, LEFT)): 1.0, "I lost it.": 0.0},
    ),
    Sample(
        "mcqa",
        {
            "verifier": "mcqa",
            "options": OPTIONS,
            "expected_answer": "B",
            "grading_mode": "lenient_answer_colon",
        },
        {"Answer: B": 1.0, "Answer: A": 0.0},
    ),
    # 0.50 is where the two math verifiers disagree.
    Sample(
        "math",
        {"verifier": "math", "reward_model": {"ground_truth": r"\frac{1}{2}"}},
        {r"\boxed{1/2}": 1.0, r"\boxed{0.50}": 0.0},
    ),
    Sample(
        "numeric",
        {"verifier": "numeric", "expected_answer": r"\frac{1}{2}"},
        {r"\boxed{0.50}": 1.0, r"\boxed{3}": 0.0},
    ),
]
ROLLOUTS = [(sample.row, text, reward) for sample in SAMPLES for text, reward in sample.rewards.items()]
PERFECT_BOX, HALF_BOX = SAMPLES[1].rewards

INVALID_ROW = make_row("box", [[900, 0, 100, 1000]])
INVALID_CAUSE = "object 1, frame 1"
