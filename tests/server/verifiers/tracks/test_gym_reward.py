import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import reference, strategies
from tests.support.rows import LEFT, LEFT_HALF, RIGHT, make_answer, make_row
from tests.support.scoring import SCORER, original_score
from trackscore._rows import Encoder
from trackscore_server.verifiers.tracks import batches, outcome
from trackscore_tools.demo.synthetic import Shape, make_step

ENCODER = Encoder(original_rewards=True)


def reward(row, entries):
    return original_score(row, make_answer(row["task"], *entries)).reward


@settings(max_examples=200)
@given(strategies.cases())
def test_the_reward_equals_the_reference(case):
    assert reward(*case) == pytest.approx(reference.gym_reward(*case), abs=1e-12)


@settings(max_examples=200)
@given(strategies.cases(["ref"]))
def test_the_assignment_is_the_best_that_brute_force_finds(case):
    row, entries = case
    result = original_score(row, make_answer("ref", *entries), details=True)
    ids = [item.assigned_prediction_id for item in result.object_scores]
    total, extras = reference.gym_terms(row, entries, ids)
    others = [reference.gym_terms(row, entries, other) for other in reference.assignments(row, entries)]
    assert tuple(ids) in reference.assignments(row, entries)
    assert total == pytest.approx(max(other for other, _ in others))
    assert result.extra_entry_count == extras == min(e for other, e in others if other > total - 1e-9)


@given(strategies.cases(["ref"]), st.randoms())
def test_ties_are_settled_the_same_whatever_the_order_of_entries(case, rng):
    row, entries = case
    results = [
        original_score(row, make_answer("ref", *order), details=True)
        for order in (entries, rng.sample(entries, len(entries)))
    ]
    first, second = ([item.assigned_prediction_id for item in result.object_scores] for result in results)
    assert first == second


@given(st.lists(strategies.cases(), min_size=2, max_size=8), st.sampled_from(["gym", "idf1"]))
def test_groups_scored_together_get_exactly_what_each_gets_alone(cases, rule):
    options = {"absence_score": 0.3, "penalize_extra_predictions": True, "reward_rule": rule}
    groups = [
        ENCODER.group({**row, **options}, [make_answer(row["task"], *entries[skip:]) for skip in range(3)])
        for row, entries in cases
    ]
    # Called directly, since the scorer would go one by one after a failure.
    pairs = [(group.tracks, [prediction.text for prediction in group.predictions]) for group in groups]
    together = SCORER.verifiers["tracks"].score_together(pairs, batches.Context())
    assert together == [list(SCORER.score(group).scores) for group in groups]


def test_broken_rows_spoil_no_other_and_do_not_break_up_their_batch(monkeypatch):
    groups = [ENCODER.group(*pair) for pair in make_step(Shape(groups=40, completions=2))]
    groups[7].tracks.objects[0].ClearField("frames")
    groups[10].tracks.objects[0].frames.add(frame=99)
    groups[12].tracks.absence_score = 2
    alone = [SCORER.score(group) for group in groups]
    monkeypatch.delattr(type(SCORER), "score")
    results = list(SCORER.start_all(groups))
    assert [index for index, result in enumerate(results) if result.HasField("error")] == [7, 10, 12]
    assert results == alone


def test_a_fault_in_a_batch_is_logged_and_costs_only_its_own_group(monkeypatch, caplog):
    def answer_reader(layout, reader=batches.answer_reader):
        return lambda text: reader(layout)(text if text != "fault" else None)

    monkeypatch.setattr(batches, "answer_reader", answer_reader)
    results = SCORER.start_all(
        [ENCODER.group(make_row("ref", [LEFT_HALF]), [text]) for text in ("", "fault")]
    )
    assert [result.error.message.partition(":")[0] for result in results] == ["", "AttributeError"]
    assert "scoring 2 groups together failed" in caplog.text


@given(strategies.cases(["ref"]))
def test_working_in_small_blocks_changes_no_reward(case):
    row, entries = case
    answers = [make_answer("ref", *entries[skip:]) for skip in range(3)]
    with pytest.MonkeyPatch.context() as patch:
        for module in (outcome, batches):
            patch.setattr(module, "PAIR_BUDGET", 5)
        scores = SCORER.score(ENCODER.group(row, answers)).scores
    expected = [reference.gym_reward(row, entries[skip:]) for skip in range(3)]
    assert [item.reward for item in scores] == pytest.approx(expected)


def test_the_right_id_is_found_among_thousands():
    entries = [(number, 1, RIGHT) for number in range(5000)] + [(-3, 1, LEFT)]
    random.Random(0).shuffle(entries)
    result = original_score(make_row("ref", [LEFT_HALF]), make_answer("ref", *entries), details=True)
    assert (result.object_scores[0].assigned_prediction_id, result.reward) == (-3, 1 / (1 + 5000))


def test_a_box_too_small_to_have_an_area_earns_zero_and_not_nan():
    assert reward(make_row("box", [[0, 0, 0, 0]]), [(1, 1, [0, 0, 1e-200, 1e-200])]) == 0


@given(strategies.cases(["ref"]))
def test_ties_are_settled_the_same_alone_and_beside_other_rollouts(case):
    row, entries = case
    answer = make_answer("ref", *entries)
    alone, beside = (SCORER.score(ENCODER.group(row, [answer] * count, details=True)) for count in (1, 2))
    assert alone.scores[0] == beside.scores[0]
