"""A completion is never an error."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.rows import rewards
from tests.support.scoring import score
from trackscore.v1.tracks_pb2 import Track
from trackscore_server.verifiers.settings import Limits

MCQA = {"verifier": "mcqa", "options": [{"A": "1"}, {"B": ""}], "expected_answer": "B"}
ROWS = {
    "mcqa": MCQA,
    "strict": {**MCQA, "grading_mode": "strict_single_letter_boxed"},
    "boxed": {**MCQA, "grading_mode": "lenient_boxed"},
    "colon": {**MCQA, "grading_mode": "lenient_answer_colon"},
    "markdown": {
        **MCQA,
        "grading_mode": "lenient_answer_colon_md",
        "template_metadata": {"answer_prefix": "is"},
    },
    "regex": {**MCQA, "template_metadata": {"output_regex": ":(.*)"}},
    "math": {"verifier": "math", "expected_answer": "1"},
    "numeric": {"verifier": "numeric", "expected_answer": "1"},
    "string_match": {"verifier": "string_match", "expected_answer": "1"},
}
ROWS |= {
    f"original {name}": {**row, "original_rewards": True}
    for name, row in ROWS.items()
    if name != "string_match"
}
PIECES = [
    "\\boxed{",
    "\\boxed ",
    "\\text{",
    "\\text{ ",
    "\\frac",
    "\\sqrt",
    "Answer:",
    "is",
    *"{}$ \n1B=/.*\0\ud800",
]
SOUP = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)


@pytest.mark.parametrize("name", ROWS)
@settings(max_examples=100)
@given(st.text() | SOUP | SOUP.map("\\boxed{{{}}}".format))
def test_any_text_gets_a_reward_and_a_failure_gets_a_reason(name, text):
    result = score(ROWS[name], text)
    assert result.reward in ((0, 1) if result.format_ok else (0,))
    assert result.format_ok == (not result.reason) == (not result.reason_detail)


@pytest.mark.timeout(60)
@pytest.mark.parametrize("name", [name for name in ROWS if not name.endswith("numeric")])
def test_long_repeats_are_scored(name):
    """In quadratic time, these would take the test past its time limit. They need a second or two."""
    for unit in ["1", " ", "{}", "\\text{", "answer:", "\\frac", "\\sqrt", "is z ", "\u0301\u0316"]:
        count = 400_000 // len(unit)
        closing = "}" * count * (unit == "\\text{")
        assert score(ROWS[name], f"answer: \\boxed{{{unit * count}xx{closing}}}").reward == 0


@pytest.mark.parametrize("name", ROWS)
def test_empty_structured_and_oversized_predictions_score_0_each_with_its_own_reason(client, name):
    scores = client.score(ROWS[name], ["", "x" * (Limits().max_completion_bytes + 1), [Track(id=1)]])
    assert rewards(scores) == [0, 0, 0]
    assert [item.reason for item in scores] == ["no_answer", "too_large", "no_answer"]
