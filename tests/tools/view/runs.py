"""Rows and answers for made-up runs, whose rewards can be worked out by hand."""

from tests.support.rows import make_answer, make_row

ROWS = 12


def box(reward):
    """For `BOX_ROW`."""
    return make_answer("box", (1, 1, [0, 0, round(reward * 1000), 1000]))


def _place(number, frame, reward=1):
    left = 50 + number * 50 + frame * 100
    return [left, 0, left + 100, round(reward * 1000)]


def moving_row(number, task="box"):
    """An object that is somewhere else in each of three frames."""
    return {**make_row(task, [_place(number, frame) for frame in range(3)]), "name": f"{task} {number}"}


def following(number, reward, task="box", *, scale=1):
    places = ([edge * scale for edge in _place(number, frame, reward)] for frame in range(3))
    return make_answer(task, *((1, frame, place) for frame, place in enumerate(places, 1)))


def span_row(number):
    return {"name": f"span {number}", "spans": [[number, number + 10]], "duration": 40 + number}


def span(number, reward):
    return f"<answer>{number} to {number + 10 * reward}</answer>"


def record_step(client, step, *tasks):
    """Each task takes a row's number, and gives the row with its completions."""
    list(client.score_groups([task(number) for task in tasks for number in range(ROWS)], step=step))


def boxes_earning(mean, task="box", **how):
    return lambda n: (moving_row(n, task), [following(n, mean + by, task, **how) for by in (-0.1, 0.1)])


def spans_earning(mean):
    return lambda n: (span_row(n), [span(n, mean + by) for by in (-0.1, 0.1)])
