"""A tracking row's truth, and what a rollout made of it, as the data that assets/frames.js draws.

Ids and frame numbers go as text: they have 64 bits, and JavaScript's numbers have 53.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from trackscore import Score
from trackscore.v1.tracks_pb2 import ObjectScore
from trackscore_server.metrics.tracking import Counts, measure
from trackscore_server.scoring.in_process import InProcessScorer
from trackscore_tools.files.chats import read_chat
from trackscore_tools.report.numbering import frame_numbers
from trackscore_tools.report.numbers import fixed
from trackscore_tools.report.outlines import outline
from trackscore_tools.report.predictions import Predictions, compare, read_predictions
from trackscore_tools.rows.metadata import is_imported
from trackscore_tools.rows.tracking import TrackingRow

Json = dict[str, Any]

MOST_FRAMES = 48
_MOST_SHAPES, _MOST_MARKS = 2000, 2000
_STRAY = -1
"""In place of an object's index, for an id that went to none."""


class Shown(NamedTuple):
    """A picture on the page."""

    link: int | str
    """Its place among those that a report embeds, or its address in the viewer."""
    width: int
    height: int


class TrackingCards:
    def __init__(self, row: TrackingRow, scorer: InProcessScorer) -> None:
        self._row, self._scorer = row, scorer
        frames = min(len(row.layout.target_frames), MOST_FRAMES)
        self._objects = row.message.objects[: _MOST_SHAPES // max(frames, 1)]
        """Those that are drawn."""

    def truth(self, pictures: Sequence[Shown | None], *, count: int) -> Json:
        """`pictures` are the first of the prompt's `count`."""
        row, links = self._row, [picture and picture.link for picture in pictures]
        numbered = frame_numbers(row, read_chat(row.fields), count) if count else []
        by_frame = dict(zip(numbered or [], links, strict=False))
        numbers = sorted({*(numbered or []), *row.layout.target_frames, *([0] if row.references else [])})
        frames, times = numbers[:MOST_FRAMES] or [1], row.layout.frame_times
        objects: dict[int, Json] = {
            track.id: {"id": str(track.id), "reference": row.references.get(track.id), "shapes": {}}
            for track in self._objects
        }
        for index, target in enumerate(row.visible):
            if target.id in objects and target.frame <= frames[-1]:
                shape = outline(row.shapes, index) if row.task.geometry.needs_masks else target.box
                objects[target.id]["shapes"][str(target.frame)] = shape
        sizes = [(picture.height, picture.width) for picture in pictures if picture]
        masks = row.shapes.sizes if row.task.geometry.needs_masks and row.visible else []
        height, width = next(filter(None, (*sizes, row.video_size, *masks)), (3, 4))
        return {
            "aspect": min(max(width / height, 0.2), 5),
            "freeIds": row.task.free_ids,
            "frames": [
                {"number": str(number), "picture": by_frame.get(number), "seconds": times.get(number)}
                for number in frames
            ],
            "unplaced": [link for link in links if link is not None] if numbered is None else [],
            "objects": list(objects.values()),
            "framesLeftOut": max(len(numbers) - len(frames), 0),
            "objectsLeftOut": len(row.message.objects) - len(objects),
        }

    def rollout(self, completion: str, score: Score) -> Json:
        row, found = self._row, read_predictions(self._row, completion, score)
        text = "" if score.reason == "too_large" else completion
        (again,) = self._scorer.scores(self._scorer.encoder.group(row.fields, [text], details=True))
        objects = again.tracks.object_scores[:]
        counts = Counts() if is_imported(row.fields) else measure(compare(row, found))
        marks = self._marks(found, objects)
        notes = [self._extras_in_words(score, objects)]
        if abs(again.reward - (score.reward or 0)) > 1e-6:
            notes.append(f"What is drawn earns {fixed(again.reward)} here: the server scored it otherwise.")
        return {
            "idf1": counts.idf1,
            "hota": counts.hota,
            "marks": marks,
            "marksLeftOut": len(found.ids) - len(marks),
            "credit": [_credit(item) for item in objects[: len(self._objects)]],
            "notes": list(filter(None, notes)),
        }

    def _marks(self, found: Predictions, objects: Sequence[ObjectScore]) -> list[Any]:
        """Each is an id, a frame, a place, its object's index, and whether that place is on the object."""
        owners = {_assigned_id(item): index for index, item in enumerate(objects) if item.matched}
        visible = {(target.id, target.frame): target.number for target in self._row.visible}
        marks = []
        for column, (id_, frame) in enumerate(
            zip(found.ids[:_MOST_MARKS].tolist(), found.frames.tolist(), strict=False)
        ):
            if (owner := owners.get(id_, _STRAY)) < len(self._objects):
                target = None if owner == _STRAY else visible.get((objects[owner].id, frame))
                place = found.places[:, [column]]
                hit = target is not None and bool(self._row.truth.credit(np.array([target]), place)[0])
                marks.append([str(id_), str(frame), place[:, 0].round(1).tolist(), owner, hit])
        return marks

    def _extras_in_words(self, score: Score, objects: Sequence[ObjectScore]) -> str | None:
        """Why the reward is below what the frames suggest."""
        options, extras = self._row.options, score.extra_entry_count or 0
        # Under strict parsing a fault is the cause of the 0, and it is shown already.
        if not extras or score.reward == 1 or not (score.format_ok or options.lenient):
            return None
        entries = f"Entries that answer no target, or answer one again: {extras:,}."
        if not objects:
            return f"{entries} With no object to find, any entry earns 0."
        if options.reward_rule != "gym":
            return f"{entries} The {options.reward_rule} rule counts those with a place against the reward."
        if not options.penalize_extra_predictions:
            return f"{entries} This row does not penalise them."
        mean, targets = fmean(item.mean_score for item in objects), len(self._row.targets)
        return f"{entries} They scale the mean credit of {fixed(mean)} by {targets:,}/{targets + extras:,}."


def _assigned_id(item: ObjectScore) -> int:
    return item.assigned_prediction_id if item.HasField("assigned_prediction_id") else item.id


def _credit(item: ObjectScore) -> Json:
    """The id that went to an object, its mean, and by frame its credit and what happened."""
    frames = sorted(item.frame_scores, key=lambda frame: frame.frame)[:MOST_FRAMES]
    return {
        "assigned": str(_assigned_id(item)) if item.matched else None,
        "mean": item.mean_score,
        "frames": {
            str(frame.frame): [
                round(frame.score, 9),
                frame.gt_visible,
                frame.predicted_visible if frame.HasField("predicted_visible") else None,
            ]
            for frame in frames
        },
    }
