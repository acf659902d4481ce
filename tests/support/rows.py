"""Small rows and answers whose rewards can be worked out by hand."""

import json

# 10 x 10 pixels; runs go down the columns.
LEFT_HALF = {"size": [10, 10], "counts": [0, 50, 50]}
RIGHT_HALF = {"size": [10, 10], "counts": [50, 50]}
LEFT, RIGHT = [250, 500], [750, 500]
ID_KEYS = {"pt": "point", "box": "box", "ref": "id", "ref_box": "id"}


def make_row(task, *objects, **options):
    """Each object is a list of its masks or boxes from frame 1 on, with None where it is hidden."""
    key = "bbox" if task.endswith("box") else "mask"
    tracks = [
        {
            "id": number,
            "targets": [
                {"frame": frame, "visible": False} if shape is None else {"frame": frame, key: shape}
                for frame, shape in enumerate(shapes, 1)
            ],
        }
        for number, shapes in enumerate(objects, 1)
    ]
    return {"task": task, "objects": tracks, **options}


def make_entries(task, *entries):
    """Each entry is (id, frame, location), with None for an absence claim."""
    key = "bbox" if task.endswith("box") else "xy"
    return [
        {ID_KEYS[task]: number, "frame": frame, **({"visible": False} if place is None else {key: place})}
        for number, frame, place in entries
    ]


def make_answer(task, *entries):
    return f"<answer>{json.dumps({'tracks': make_entries(task, *entries)})}</answer>"


BOX_ROW = make_row("box", [[0, 0, 1000, 1000]])


def unwrapped_answer(number):
    """A row of its own for each number below 20, and a right answer that only looser parsing reads."""
    box = [number * 50, 0, number * 50 + 40, 1000]
    return make_row(
        "box", [box], parsing="strict"
    ), f"<answer>{json.dumps(make_entries('box', (1, 1, box)))}</answer>"


def numbered_group(index, size=3, padding=0):
    """A (row, completions) pair and its rewards, which differ from those of the groups near it."""
    widths = [(index * size + offset) % 1000 + 1 for offset in range(size)]
    completions = ["." * padding + make_answer("box", (1, 1, [0, 0, width, 1000])) for width in widths]
    return (BOX_ROW, completions), [width / 1000 for width in widths]


def rewards(scores):
    return [score.reward for score in scores]


def check_numbered(results, count, **options):
    """`results` must be the scores of the first `count` numbered groups: all of them, in order."""
    assert [rewards(scores) for scores in results] == [numbered_group(i, **options)[1] for i in range(count)]


def numbered_pairs(indices, **options):
    return (numbered_group(index, **options)[0] for index in indices)
