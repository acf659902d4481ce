import pytest

from tests.support.rows import LEFT, LEFT_HALF, RIGHT, make_answer, make_row
from tests.support.scoring import score

SEEN, UNSEEN = make_row("pt", [LEFT_HALF, LEFT_HALF]), make_row("pt", [None])


@pytest.mark.parametrize(
    ("row", "text", "reward"),
    [
        (SEEN, make_answer("pt", (1, 1, LEFT), (1, 2, LEFT)), 1),
        (SEEN, make_answer("pt", (1, 1, LEFT)), 0.8 * 2 / 3 + 0.2),
        (SEEN, make_answer("pt", (1, 1, RIGHT)), 0.2),
        (SEEN, "garbage", 0),
        (SEEN, make_answer("pt", (1, 1, LEFT), (1, 2, [-1, 0])), 0.8 * 0.5),
        # The laziest answers, which would collect the share at no risk.
        (SEEN, make_answer("pt"), 0),
        (SEEN, make_answer("pt", (1, 1, None), (1, 2, None)), 0),
        ({**SEEN, "answer_format": "molmo"}, "There are none.", 0),
        ({"spans": [[1, 2]]}, "none", 0),
        # They are paid where they are right.
        (UNSEEN, make_answer("pt", (1, 1, None)), 1),
        ({"spans": []}, "none", 1),
        ({"spans": [[1, 2]]}, "5 to 6", 0.2),
        ({"verifier": "math", "expected_answer": "1"}, r"\boxed{2}", 0.2),
        ({"verifier": "math", "expected_answer": "1"}, "Who knows?", 0),
    ],
)
def test_a_well_formed_miss_beats_garbage_and_giving_up_does_not(row, text, reward):
    assert score(row, text, format_weight=0.2).reward == pytest.approx(reward)
