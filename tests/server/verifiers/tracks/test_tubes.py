import pytest
from hypothesis import given

from tests.support import reference, strategies
from tests.support.rows import make_answer, make_row
from tests.support.scoring import reward, score

WHOLE, HALF = [0, 0, 1000, 1000], [0, 0, 500, 1000]
TUBE = make_row("ref_box", [WHOLE, WHOLE, WHOLE, None], reward_rule="viou")


@given(strategies.cases())
def test_viou_equals_the_reference_whatever_the_ids(case):
    row, entries = case
    row["objects"] = row["objects"][:1]
    assert reward(row, entries, reward_rule="viou") == pytest.approx(reference.viou_reward(row, entries))


@pytest.mark.parametrize("rule", ["gym", "idf1", "viou"])
def test_a_tube_has_the_fields_figures_under_any_rule(rule):
    text = make_answer("ref_box", (1, 2, HALF), (2, 3, WHOLE), (1, 4, WHOLE), (1, 9, WHOLE))
    assert score(TUBE, text, reward_rule=rule).figures == {"viou": (0.5 + 1) / 5, "tiou": 2 / 5}


def test_an_invalid_entry_is_a_frame_that_earns_nothing():
    text = make_answer("ref_box", (1, 1, WHOLE), (1, 2, [5, 5, 1, 1]))
    assert score(TUBE, text, parsing="lenient").reward == 1 / (3 + 1)
    assert score(TUBE, text, parsing="strict").figures == {"viou": 0, "tiou": 0}


def test_one_right_box_or_a_box_on_every_frame_earns_less_than_the_tube():
    assert reward(TUBE, [(1, 1, WHOLE)]) == 1 / 3
    assert reward(TUBE, [(1, frame, WHOLE) for frame in range(1, 31)]) == 3 / 30
    assert reward(TUBE, []) == 0


def test_rows_of_several_objects_have_no_tube():
    assert score(make_row("ref_box", [WHOLE], [HALF]), make_answer("ref_box")).figures == {}
