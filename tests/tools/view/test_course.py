"""Which tasks are flagged, and which steps a dip is set against."""

import numpy as np
import pytest

from trackscore_tools.view.course import Axis, Course, what_got_worse


def course(chances, *, groups=16, seed=0):
    """At each step, groups of 8 answers that are right by that chance on average. Prompts differ widely."""
    rng, points = np.random.default_rng(seed), []
    for chance in chances:
        means = rng.binomial(8, rng.beta(2 * chance, 2 * (1 - chance), groups)) / 8
        tied = np.isin(means, (0, 1)).sum()
        points.append(
            [groups, groups * 8, means.sum() * 8, 0, 0, 0, tied, groups, groups, means.sum(), means @ means]
        )
    return Course(Axis("step", "step", 1), list(range(len(points))), np.array(points, float))


def is_flagged(course):
    latest = course.latest()
    return bool(what_got_worse(latest.totals, course.best_before(latest).totals))


@pytest.mark.parametrize("steps", [10, 100, 1000])
def test_a_steady_run_is_seldom_flagged_and_a_collapse_always(steps):
    steady = sum(is_flagged(course([0.6] * steps, seed=seed)) for seed in range(40))
    collapsed = sum(is_flagged(course([0.6] * (steps - 3) + [0.1] * 3, seed=seed)) for seed in range(40))
    assert steady <= 2 and collapsed == 40


def test_a_task_that_is_learnt_is_not_flagged_for_its_tied_groups():
    assert not is_flagged(course([0.5] * 17 + [0.999] * 3, groups=64))


def test_a_step_in_a_slump_is_set_against_the_steps_before_it_and_any_other_against_its_neighbours():
    slump = course([0.8] * 20 + [0.1] * 20, groups=128)
    befores = [slump.before(slump.between(step, step)) for step in (35, 20, 10, 0)]
    assert [before and (before.first, before.last) for before in befores] == [
        (17, 19),
        (17, 19),
        (7, 9),
        None,
    ]
