import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from trackeval.metrics import Identity

from tests.support import reference, scoring, strategies
from tests.support.rows import LEFT, LEFT_HALF, RIGHT, RIGHT_HALF, make_row
from tests.support.strategies import COLUMNS, NOWHERE


def idf1(row, entries, **options):
    return scoring.reward(row, entries, reward_rule="idf1", **options)


def both(row, entries):
    return pytest.approx((scoring.reward(row, entries, reward_rule="gym"), idf1(row, entries)))


def targets(row, *, visible):
    return [(t["id"], f) for t in row["objects"] for f in t["targets"] if f.get("visible", True) == visible]


def hit(target):
    return target.get("bbox") or next(place for place in COLUMNS if reference.overlap(target, place))


@settings(max_examples=200)
@given(strategies.cases())
def test_the_reward_equals_the_reference(case):
    assert idf1(*case) == pytest.approx(reference.idf1_reward(*case), abs=1e-12)


@given(strategies.rows())
def test_a_perfect_answer_scores_one(row):
    entries = [(number, target["frame"], hit(target)) for number, target in targets(row, visible=True)]
    if row["task"] != "ref":
        entries += [(number, target["frame"], None) for number, target in targets(row, visible=False)]
    assert idf1(row, entries) == 1


@given(strategies.rows())
def test_claiming_absence_everywhere_scores_zero_when_something_is_visible(row):
    assume(targets(row, visible=True))
    claims = [(track["id"], target["frame"], None) for track in row["objects"] for target in track["targets"]]
    assert idf1(row, claims) == 0


@given(strategies.cases())
def test_an_absence_claim_is_the_same_as_silence(case):
    row, entries = case
    assert idf1(row, entries) == pytest.approx(idf1(row, [entry for entry in entries if entry[2]]))


@given(strategies.cases())
def test_the_gym_options_play_no_part(case):
    plain = idf1(*case, absence_score=1, penalize_extra_predictions=True)
    assert idf1(*case, absence_score=0, penalize_extra_predictions=False) == plain


@given(strategies.cases(), st.integers(1, 6), st.integers(1, 4))
def test_adding_an_entry_that_hits_nothing_never_raises_the_reward(case, number, frame):
    row, entries = case
    assert idf1(row, [*entries, (number, frame, NOWHERE[row["task"]])]) <= idf1(row, entries) + 1e-12


@given(strategies.cases(), st.data())
def test_moving_a_miss_onto_a_target_never_lowers_the_reward(case, data):
    row, entries = case
    assume(visible := targets(row, visible=True))
    number, target = data.draw(st.sampled_from(visible))
    if row["task"] == "ref":
        number = data.draw(st.integers(1, 6))
    miss, corrected = ((number, target["frame"], place) for place in (NOWHERE[row["task"]], hit(target)))
    assert idf1(row, [*entries, corrected]) >= idf1(row, [*entries, miss]) - 1e-12


@given(strategies.cases(), st.randoms())
def test_entry_order_and_id_labels_never_matter(case, rng):
    row, entries = case
    labels = rng.sample(range(-50, 50), 6) if row["task"] == "ref" else range(6)
    changed = [(labels[number], frame, place) for number, frame, place in rng.sample(entries, len(entries))]
    assert idf1(row, changed) == pytest.approx(idf1(row, entries), abs=1e-12)


@settings(max_examples=200)
@given(strategies.cases(["ref"]))
def test_it_equals_trackevals_idf1_on_ref_rows(case):
    row, entries = case
    assume(visible := targets(row, visible=True))
    unique = {(number, frame): place for number, frame, place in entries}
    data = {"gt_ids": [], "tracker_ids": [], "similarity_scores": [], "num_gt_ids": 5, "num_tracker_ids": 6}
    for frame in range(1, 5):
        truths = [(number, target) for number, target in visible if target["frame"] == frame]
        guesses = [(number, place) for (number, at), place in unique.items() if at == frame and place]
        similarity = [[reference.overlap(target, place) for _, place in guesses] for _, target in truths]
        data["gt_ids"].append(np.array([number for number, _ in truths], int))
        data["tracker_ids"].append(np.array([number for number, _ in guesses], int))
        data["similarity_scores"].append(np.array(similarity).reshape(len(truths), len(guesses)))
    data |= {"num_gt_dets": len(visible), "num_tracker_dets": sum(map(len, data["tracker_ids"]))}
    expected = Identity({"PRINT_CONFIG": False}).eval_sequence(data)["IDF1"]
    assert idf1(row, [(*key, place) for key, place in unique.items()]) == pytest.approx(expected)


# The five faults of the gym rule, as docs/rewards/tracking.md shows them. Each pair is (gym, idf1).


def test_a_hallucination_against_the_right_empty_answer():
    row = make_row("ref", [None, None, None])
    assert both(row, []) == (0, 1)
    assert both(row, [(1, 1, LEFT)]) == (2 / 3, 0)


def test_a_hallucination_added_to_the_perfect_answer():
    row = make_row("ref", [LEFT_HALF, LEFT_HALF], [None, None])
    perfect = [(1, 1, LEFT), (1, 2, LEFT)]
    assert both(row, perfect) == (0.5, 1)
    assert both(row, [*perfect, (2, 1, RIGHT)]) == (0.75, 2 * 2 / (2 + 3))


def test_saying_not_visible_without_looking():
    row = make_row("pt", [LEFT_HALF, None, None, None])
    assert both(row, [(1, frame, None) for frame in (1, 2, 3, 4)]) == (0.75, 0)
    assert both(row, [(1, frame, LEFT) for frame in (1, 2, 3, 4)]) == (0.25, 2 * 1 / (1 + 4))


def test_two_guesses_for_each_target():
    row = make_row("pt", [LEFT_HALF, RIGHT_HALF, RIGHT_HALF, RIGHT_HALF, LEFT_HALF])
    one_guess = [(1, frame, LEFT) for frame in range(1, 6)]
    assert both(row, one_guess) == (0.4, 0.4)
    assert both(row, one_guess + [(1, frame, RIGHT) for frame in range(1, 6)]) == (0.5, 2 * 2.5 / (5 + 10))


def test_correcting_a_miss():
    row = make_row("ref", [LEFT_HALF] * 12)
    first = [(1, frame, LEFT if frame <= 2 else RIGHT) for frame in range(1, 13)]
    second = [(2, 1, LEFT), (2, 2, LEFT)]
    assert both(row, [*first, *second, (2, 3, RIGHT)]) == (2 / (12 + 3), 2 * 2 / (12 + 15))
    assert both(row, [*first, *second, (2, 3, LEFT)]) == (3 / (12 + 12), 2 * 3 / (12 + 15))


def test_its_known_limit_is_hedging_with_several_ids():
    row = make_row("ref", [LEFT_HALF])
    expected_from_a_coin_toss = (idf1(row, [(1, 1, LEFT)]) + idf1(row, [(1, 1, RIGHT)])) / 2
    assert (expected_from_a_coin_toss, idf1(row, [(1, 1, LEFT), (2, 1, RIGHT)])) == (0.5, 2 / 3)
