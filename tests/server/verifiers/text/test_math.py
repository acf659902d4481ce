"""verl's original reward for `math`."""

import pytest

from tests.support.scoring import original_score


def score_math(gold, text):
    return original_score({"verifier": "math", "reward_model": {"ground_truth": gold}}, text)


@pytest.mark.parametrize(
    ("gold", "answer", "reward"),
    [
        (r"\frac{1}{4}", "1 / 4", 1),
        (r"\frac{1}{4}", r"\dfrac14", 1),
        (r"\frac{1}{4}", "0.25", 0),
        (r"\frac{1}{2}", ".5", 1),
        (r"\frac{01}{4}", "01/4", 0),
        (r"\sqrt{3}", r"x = \sqrt3", 1),
        ("3", "abc=3", 0),
        ("(1,2)", r"\left(1, 2\right)", 1),
        ("90", r"90^\circ", 1),
        ("5", r"5\text{ cm}", 1),
        ("5", r"5\text{ cm}\text{ wide}", 0),
        (r"2\sqrt", r"2\sqrt", 1),
        (r"2\sqrt", r"2 \sqrt", 0),
        ("x", "X", 0),
    ],
)
def test_answers_are_compared_as_normalised_text(gold, answer, reward):
    result = score_math(gold, f"So \\boxed{{{answer}}}.")
    assert (result.reward, result.format_ok, result.reason) == (reward, True, None)


def test_a_box_without_braces_wins_wherever_it_stands():
    assert score_math("7", r"$\boxed 7$ or \boxed{8}").reward == 1


@pytest.mark.parametrize("text", ["", "7", r"\fbox{7}", r"\boxed{7", r"\boxed{7} \boxed"])
def test_without_a_usable_last_box_there_is_no_answer(text):
    result = score_math("7", text)
    assert (result.reward, result.format_ok, result.reason) == (0, False, "no_answer")
