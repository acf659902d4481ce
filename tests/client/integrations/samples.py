"""One row for each task and verifier, with answers whose rewards can be worked out by hand."""

from dataclasses import dataclass

from tests.support.rows import BOX_ROW, LEFT, LEFT_HALF, RIGHT, RIGHT_HALF, make_answer, make_row
from tests.support.shared import ROOT

MATH_SOURCE = "HuggingFaceH4/MATH-500"
OPTIONS = [{"A": "a cat"}, {"B": "a dog"}]
QWEN_HALF_BOX = '[{"time": 1, "bbox_2d": [0, 0, 500, 1000], "label": "duck"}]'
SERVER_FLAGS = ("--workers=2", "--config", ROOT / "deploy/scorer.toml")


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
        "qwen",
        {**BOX_ROW, "answer_format": "qwen"},
        {QWEN_HALF_BOX: 0.5, '[{"time": 1, "bbox_2d": [0, 0, 250, 1000], "label": "duck"}]': 0.25},
    ),
    Sample(
        "temporal",
        {"verifier": "temporal", "spans": [[10.0, 20.0]]},
        {"<answer>10 to 15</answer>": 0.5, "<answer>[[10, 20]]</answer>": 1.0},
    ),
    # The example in deploy/scorer.toml.
    Sample(
        "plug-in",
        {"verifier": "estimate", "expected_answer": "8"},
        {"<answer>6</answer>": 0.75, "<answer>8</answer>": 1.0},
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
    Sample(
        "math",
        {"verifier": "math", "reward_model": {"ground_truth": r"\frac{1}{2}"}},
        {r"\boxed{1/2}": 1.0, r"\boxed{0.51}": 0.0},
    ),
    Sample(
        "numeric",
        {"verifier": "numeric", "expected_answer": r"\frac{1}{2}"},
        {r"\boxed{0.50}": 1.0, r"\boxed{3}": 0.0},
    ),
    Sample(
        "string_match",
        {"verifier": "string_match", "expected_answer": "red car"},
        {"Answer: a red car": 1.0, "Answer: a red cart": 0.0},
    ),
]
ROLLOUTS = [(sample.row, text, reward) for sample in SAMPLES for text, reward in sample.rewards.items()]
PERFECT_BOX, HALF_BOX = SAMPLES[1].rewards

# A sum, and completions that stop inside their reasoning, close it, and have none.
SUM_ROW = {"verifier": "math", "expected_answer": "6"}
DRAFT, CLOSED, PLAIN = r"Maybe \boxed{6}, but wait, I", r"Hm.</think>\boxed{6}", r"\boxed{6}"

INVALID_ROW = make_row("box", [[900, 0, 100, 1000]])
INVALID_CAUSE = "object 1, frame 1"

# Each of the client's scoring options, with an answer to BOX_ROW that earns something else without it.
CLIENT_OPTIONS = {
    "answer_format": ("qwen", QWEN_HALF_BOX, 0.5),
    "answer_size": ([2000, 1000], HALF_BOX, 0.25),
    "parsing": ("salvage", '<answer>{"tracks": [{"box": 1, "frame": 1, "bbox": [0, 0, 500, 1000]}, {"', 0.5),
    # One right entry and one extra: 1 / (1 + 1).
    "reward_rule": ("gym", make_answer("box", *[(id_, 1, [0, 0, 1000, 1000]) for id_ in (1, 2)]), 0.5),
    "require_answer_tags": (False, HALF_BOX.removeprefix("<answer>").removesuffix("</answer>"), 0.5),
    "format_weight": (0.5, HALF_BOX, 0.75),
    "prompt_opens_reasoning": (True, HALF_BOX, 0),
}

GROUNDED = {
    "parts": {
        "answer": {"options": ["fog", "rain"], "expected_answer": "B"},
        "evidence": {"spans": [[12, 18]], "weight": 2},
    }
}
GROUNDED_ROLLOUTS = {
    "<answer>B</answer><glue>[(12, 15)]</glue>": (1, 0.5),
    "<answer>A, from 12 to 18 seconds</answer>": (0, 1),
    "<answer>B</answer>": (1, 0),
    "I cannot tell": (0, 0),
}
"""What each earns for its answer and for its evidence."""
