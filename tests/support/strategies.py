"""Small tracking rows and answers, crowded enough for repeats, ties and overlaps to be common."""

from hypothesis import strategies as st

from tests.support.rows import make_row

TASKS = ("pt", "box", "ref", "ref_box")
# Masks are 1 x 4 pixels. The last column is never in a mask, and no box reaches past 900.
COLUMNS = [[125, 500], [375, 500], [625, 500]]
NOWHERE = {"pt": [900, 500], "ref": [900, 500], "box": [950, 950, 1000, 1000]}
NOWHERE["ref_box"] = NOWHERE["box"]


def _mask(columns):
    runs = [run for inside in columns for run in ((0, 1) if inside else (1, 0))]
    return {"size": [1, 4], "counts": [*runs, 1]}


masks = st.tuples(*[st.booleans()] * 3).filter(any).map(_mask)
_spans = st.lists(st.sampled_from([0, 300, 450, 900]), min_size=2, max_size=2, unique=True).map(sorted)
boxes = st.builds(lambda x, y: [x[0], y[0], x[1], y[1]], _spans, _spans)


def locations(task):
    return boxes if task.endswith("box") else st.sampled_from([*COLUMNS, NOWHERE[task]])


@st.composite
def rows(draw, tasks=TASKS):
    task = draw(st.sampled_from(tasks))
    shapes = boxes if task.endswith("box") else masks
    objects = draw(st.lists(st.lists(shapes | shapes | st.none(), min_size=1, max_size=3), max_size=4))
    return make_row(
        task,
        *objects,
        absence_score=draw(st.sampled_from([1, 0.3, 0])),
        penalize_extra_predictions=draw(st.booleans()),
    )


def entries(task):
    return st.tuples(st.integers(1, 5), st.integers(1, 4), locations(task) | locations(task) | st.none())


@st.composite
def cases(draw, tasks=TASKS):
    """A row and a list of valid entries."""
    row = draw(rows(tasks))
    size = draw(st.sampled_from([0, 1, 3, 6, 12]))
    return row, draw(st.lists(entries(row["task"]), min_size=size, max_size=size + 2))
