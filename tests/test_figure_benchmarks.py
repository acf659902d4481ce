"""benchmarks/figures.py at a tiny size. Its times mean nothing here, so only what it computes is checked."""

from benchmarks import figures
from benchmarks.plan import Plan
from benchmarks.steps import seg_step
from tests.support.shared import shared
from trackscore_tools.demo.synthetic import Shape, make_step

PLAN = Plan(workers=1, rounds=1, shrink=32)


def test_both_sides_of_each_timing_compute_the_same_figure():
    shared(f"data/{figures.MOT17}"), shared("data/davis-osvos")
    for section in (figures.hota, figures.j_and_f):
        _, *lines = section(PLAN)
        assert lines and all(0 < float(theirs) < 1 and theirs == ours for *_, theirs, ours in lines)


def test_the_timed_seg_step_has_answers_that_are_read_and_paid(client):
    step = seg_step(list(make_step(Shape(groups=4, tasks=("pt",), objects=(1, 1)))))
    scores = [score for group in client.score_groups(step) for score in group]
    assert (
        sum(score.format_ok for score in scores) > 56
        and 0.2 < sum(score.reward for score in scores) / 64 < 0.8
    )
