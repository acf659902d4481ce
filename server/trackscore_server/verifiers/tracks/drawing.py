"""A tracking row's truth, and what a rollout made of it, as the data of a filmstrip.

Ids and frame numbers go as text: they have 64 bits, and JavaScript's numbers have 53.
"""

import re
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from trackscore.v1.tracks_pb2 import ObjectScore
from trackscore_server.arrays import on_grid
from trackscore_server.verifiers.rows import MOST_PICTURES, Json, PromptPictures, Scored, shorten
from trackscore_server.verifiers.tracks.answers import Entry, MaskEntry, NamedEntry
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.prompts import Prompts
from trackscore_server.verifiers.tracks.shapes import Shapes

if TYPE_CHECKING:
    from trackscore_server.verifiers.tracks.row import TrackingRow

_MOST_SHAPES, _MOST_MARKS = 2000, 2000
_STRAY = -1
"""In place of an object's index, for an id that went to none."""
_CAPTION = re.compile(r"\bframe[ _#]*(-?\d{1,18})\s*(?:\([^()]*\)\s*)?:\s*\Z", re.IGNORECASE)
_CAPTION_CHARACTERS, _LABEL_CHARACTERS = 80, 40


class Filmstrip:
    def __init__(self, row: "TrackingRow") -> None:
        self._row = row
        frames = min(len(row.layout.target_frames), MOST_PICTURES)
        self._objects = row.message.objects[: _MOST_SHAPES // max(frames, 1)]
        """Those that are drawn."""

    def truth(self, pictures: PromptPictures) -> Json:
        row, links = self._row, pictures.links
        numbered = self._frame_numbers(pictures) if pictures.total else []
        by_frame = dict(zip(numbered or [], links, strict=False))
        numbers = sorted({*(numbered or []), *row.layout.target_frames, *([0] if row.references else [])})
        frames, times = numbers[:MOST_PICTURES] or [1], row.layout.frame_times
        objects: dict[int, Json] = {
            track.id: {"id": str(track.id), "reference": row.references.get(track.id), "shapes": {}}
            for track in self._objects
        }
        for index, target in enumerate(row.visible):
            if target.id in objects and target.frame <= frames[-1]:
                shape = row.shapes.outline(index) if row.task.geometry.needs_masks else target.box
                objects[target.id]["shapes"][str(target.frame)] = shape
        sides = [(picture.width, picture.height) for picture in pictures.shown if picture]
        masks = [(target.message.mask.width, target.message.mask.height) for target in row.visible[:1]]
        width, height = next(
            (size for size in (*sides, row.video_sides, *masks) if size and all(size)), (4, 3)
        )
        return {
            "style": "filmstrip",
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

    def answer(self, completion: str, score: Scored) -> Json:
        # The score that came with the rollout lacks the credit for each frame.
        group = self._row.with_completions([completion])
        group.details = True
        (again,) = self._row.scorer.scores(group)
        objects, entries = again.tracks.object_scores[:], self._row.entries(completion)
        marks, notes = self._marks(entries, objects), [self._extras_in_words(score, objects)]
        # Reversed, so that a track goes by the first label that it was given.
        labels = {entry.id: _label(entry) for entry in reversed(entries.as_read)}
        if abs(again.reward - (score.reward or 0)) > 1e-6:
            notes.append(f"What is drawn earns {again.reward:.6g} here: the server scored it otherwise.")
        return {
            "marks": marks,
            "marksLeftOut": int(entries.located.sum()) - len(marks),
            "credit": [_credit(item, labels) for item in objects[: len(self._objects)]],
            "notes": list(filter(None, notes)),
        }

    def _frame_numbers(self, pictures: PromptPictures) -> list[int] | None:
        """Which frame each picture is. None if nothing tells, since truth on a wrong picture misleads."""
        row, count, targets = self._row, pictures.total, self._row.layout.target_frames
        found = (_CAPTION.search(text[-_CAPTION_CHARACTERS:]) for text in pictures.captions)
        captions = [int(caption[1]) if caption else None for caption in found]
        if captions[:1] == [None] and any(captions) and row.task.has_reference:
            # NeMo Gym's prompts have no caption on the reference frame.
            captions[0] = 0
        numbered = [number for number in captions if number is not None]
        if len(set(numbered)) == len(captions) == count:
            return numbered
        for numbers in (
            sorted(row.layout.frame_times),
            list(range(row.first_frame, row.first_frame + count)),
            row.frames_in_video,
            sorted(targets),
            [0, *sorted(targets)] if row.task.has_reference else [],
        ):
            if len(numbers) == len(set(numbers)) == count and targets <= set(numbers):
                return numbers
        return None

    def _marks(self, entries: Entries, objects: Sequence[ObjectScore]) -> list[Any]:
        """Each is a label, a frame, a place, its object's index, and whether that place is on the object.

        The place is a point, a box, or a mask's outline.
        """
        owners = {_assigned_id(item): index for index, item in enumerate(objects) if item.matched}
        visible = {(target.id, target.frame): target.number for target in self._row.visible}
        last_drawn = sorted(self._row.layout.target_frames)[:MOST_PICTURES][-1:]
        marks = []
        for index in entries.located.nonzero()[0][:_MOST_MARKS]:
            entry = entries.as_read[index]
            if (owner := owners.get(entry.id, _STRAY)) < len(self._objects):
                target = None if owner == _STRAY else visible.get((objects[owner].id, entry.frame))
                hit = target is not None and bool(entries.credit(np.array([target]), np.array([index]))[0])
                place = entries.locations[:, index].round(1).tolist()
                if isinstance(entry, MaskEntry) and entry.mask and [entry.frame] <= last_drawn:
                    place = Shapes([entry.mask], self._row.scorer.settings.limits).outline(0)
                marks.append([_label(entry), str(entry.frame), place, owner, hit])
        return marks

    def _extras_in_words(self, score: Scored, objects: Sequence[ObjectScore]) -> str | None:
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
        return f"{entries} They scale the mean credit of {mean:.4g} by {targets:,}/{targets + extras:,}."


def prompt_drawing(row: "TrackingRow", prompts: Prompts) -> Json:
    """What an answer of the `seg` task adds: each prompt's box and points, and the factors of its credit."""
    entries, points, owner = prompts.entries, prompts.points, 0 if row.message.objects else _STRAY
    frames, boxes = list(map(str, entries.frames.tolist())), entries.located.nonzero()[0]
    marks = [
        ["", frames[box], entries.locations[:, box].round(1).tolist(), owner, bool(prompts.box_iou[box])]
        for box in boxes[:_MOST_MARKS]
    ]
    for point in on_grid(points.places).nonzero()[0][: _MOST_MARKS - len(marks)]:
        sign, place = "+" if points.is_positive[point] else "\N{MINUS SIGN}", points.places[:, point].round(1)
        marks.append(
            [sign, frames[points.owners[point]], place.tolist(), owner, bool(points.is_right[point])]
        )

    shown, visible, credit = (
        boxes[:MOST_PICTURES],
        {str(target.frame) for target in row.visible},
        prompts.credit,
    )
    cells = {frames[box]: [round(credit[box].item(), 9), frames[box] in visible, True] for box in shown}
    mean = credit[boxes].mean().item() if len(boxes) else 0
    notes = [
        f"The box has an IoU of {prompts.box_iou[box]:.3g}. The object has {prompts.area_share[box]:.0%} of "
        f"its greatest area on that frame, and the points leave {prompts.right_points[box]:.0%} of that."
        for box in shown[:1]
    ]
    if len(boxes) > 1:
        notes = [f"The answer has {len(boxes):,} prompts, and earns their mean."]
    return {
        "marks": marks,
        "marksLeftOut": len(boxes) + len(points.owners) - len(marks),
        "credit": [{"assigned": "" if len(boxes) else None, "mean": mean, "frames": cells}] * (owner == 0),
        "notes": notes,
    }


def _label(entry: Entry) -> str:
    """As the policy wrote it. The ids that stand for labels mean nothing to a reader."""
    if not (isinstance(entry, NamedEntry) and entry.mention):
        return str(entry.id)
    words = entry.mention.label, "" if entry.mention.id is None else str(entry.mention.id)
    return shorten(" ".join(filter(None, words)), _LABEL_CHARACTERS)


def _assigned_id(item: ObjectScore) -> int:
    return item.assigned_prediction_id if item.HasField("assigned_prediction_id") else item.id


def _credit(item: ObjectScore, labels: Mapping[int, str]) -> Json:
    """The label or id that went to an object, its mean, and by frame its credit and what happened."""
    frames = sorted(item.frame_scores, key=lambda frame: frame.frame)[:MOST_PICTURES]
    return {
        "assigned": labels.get(_assigned_id(item), "") if item.matched else None,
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
