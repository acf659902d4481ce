"""What models and datasets really write. Each folder of faults/ is a synthetic case after a public report."""

from pathlib import Path

import pytest

from tests.support.rows import rewards
from tests.tools.datasets.sources import run

FAULTS = Path(__file__).parent / "faults"
REWARDS = {
    "bare-box-answer": [1, 1, 1, 0],
    "box-corner-pairs": [1, 1, 0],
    "box-python-literal": [1, 1, 0, 1],
    "empty-answer-end-token": [1, 1, 1, 1],
    "mcqa-options-as-texts": [1, 0],
    "qa-gold-in-a-list": [1, 1, 1],
    "qa-gold-letter-in-brackets": [1],
    "qa-gold-wrapped": [1, 1],
    "span-json-other-keys": [1, 1, 1, 1, 1, 0],
    "span-slightly-negative": [1],
    "span-start-and-end-words": [1, 1, 1, 0],
    "span-there-are-none": [1, 0],
    "text-answer-in-tags": [1, 0, 0, 1, 0],
    "truth-in-fractions": [None],
    "verl-data-sources": [1, 0, 1, 0],
}


@pytest.mark.parametrize("fault", sorted(path.name for path in FAULTS.iterdir()))
def test_it_is_scored_rightly_with_no_option(server, fault):
    result = run("score", FAULTS / fault / "rollouts.jsonl", "--target", server.target)
    assert [line["reward"] for line in result.rows] == REWARDS[fault]


@pytest.mark.parametrize(
    ("fault", "golds"),
    [
        ("qa-gold-in-a-list", [("mcqa", "B"), ("numeric", "42")]),
        ("qa-gold-letter-in-brackets", [("mcqa", "B")]),
        ("qa-gold-wrapped", [("mcqa", "B"), ("numeric", "3")]),
    ],
)
def test_its_questions_are_built_with_bare_golds(client, fault, golds):
    rows = run("build", "qa", FAULTS / fault / "questions.jsonl").rows
    assert [(row["verifier"], row["expected_answer"]) for row in rows] == golds
    for row in rows:
        assert rewards(client.score(row, [f"<answer>{row['expected_answer']}</answer>", "A"])) == [1, 0]
