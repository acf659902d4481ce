"""Answers in each format, written here and not by the product, to hold its readers against."""

import json

from tests.support.rows import make_entries

FORMATS = ("tracks", "qwen", "gemini", "molmo", "boxes")
WITH_BOXES = ("box", "ref_box")


def can_express(answer_format, row):
    if answer_format == "boxes":
        return row["task"] in WITH_BOXES and len(row["objects"]) <= 1
    return answer_format != "molmo" or row["task"] not in WITH_BOXES


def native_answer(answer_format, task, entries, *, size=(1000, 1000), seconds=float):
    """Each entry is (id, frame, location on the grid). In `boxes`, a frame can have only one."""
    entries = [
        (id_, frame, place and [value * size[index % 2] / 1000 for index, value in enumerate(place)])
        for id_, frame, place in entries
    ]
    if answer_format == "tracks":
        return f"<answer>{json.dumps({'tracks': make_entries(task, *entries)})}</answer>"
    if answer_format == "boxes":
        return json.dumps({"boxes": {str(seconds(frame)): place for _, frame, place in entries}})
    if answer_format == "molmo":
        groups = ";".join(f"{seconds(frame)} {id_} {x} {y}" for id_, frame, (x, y) in entries)
        return f'<tracks coords="{groups}">things</tracks>' if entries else "There are none."
    key = {"qwen": ("point_2d", "bbox_2d"), "gemini": ("point", "box_2d")}[answer_format][task in WITH_BOXES]
    order = {"qwen": (0, 1, 2, 3), "gemini": (1, 0, 3, 2)}[answer_format]
    return json.dumps(
        [
            {"time": seconds(frame), key: [place[i] for i in order[: len(place)]], "id": id_}
            for id_, frame, place in entries
        ]
    )
