"""The chosen rollouts as the data that the page's script draws, within a budget of bytes.

Ids and frame numbers go as text: they have 64 bits, and JavaScript's numbers have 53.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from trackscore import Client, Score
from trackscore_server.files.chats import Picture, pictures_of, read_chat, text_of
from trackscore_server.report.outlines import outline
from trackscore_server.report.pictures import Thumbnails
from trackscore_server.report.predictions import read_predictions
from trackscore_server.report.step import Rollout, Step
from trackscore_server.rows.temporal import SpanRow
from trackscore_server.rows.tracking import TrackingRow
from trackscore_server.runs.rollouts import ScoredRecord

Json = dict[str, Any]

# The rest of the page is far smaller than what is left of 10 MB.
BUDGET_BYTES = 9_000_000
_PICTURE_BYTES = 6_000_000
_MOST_FRAMES, _MOST_OBJECTS, _MOST_MARKS, _MOST_GROUP, _MOST_FIGURES = 48, 32, 2000, 256, 12
_MOST_SPANS = 200
_COMPLETION_CHARACTERS, _PROMPT_CHARACTERS, _LABEL_CHARACTERS = 16_000, 4000, 300


def script_json(value: object) -> str:
    """JSON that is safe inside a <script> element: with no `<`, nothing in it can end the element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def shorten(text: str, length: int = _LABEL_CHARACTERS) -> str:
    """Cut in the middle, since the answer comes last."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]} [… {len(text) - length:,} characters left out …] {text[-(length // 2) :]}"


class Gallery:
    def __init__(self, step: Step, client: Client, folders: Sequence[Path]) -> None:
        self._step, self._client = step, client
        chosen = list(step.chosen())
        wanted = {picture for _, rollout in chosen for picture in _pictures(rollout.item)}
        self._thumbnails = Thumbnails(folders, count=len(wanted), budget_bytes=_PICTURE_BYTES)
        self.rollouts: list[Json] = []
        self.left_out = 0
        """Chosen rollouts that there was no room for."""
        self.missing: set[Picture] = set()
        self._rows: dict[int, Json] = {}
        self._urls: dict[str, int] = {}
        self._keys: dict[int, int] = {}
        self._bytes = 0
        for name, rollout in chosen:
            self._add(name, rollout)

    def to_dict(self) -> Json:
        return {"rollouts": self.rollouts, "rows": self._rows, "pictures": list(self._urls)}

    def _add(self, name: str, rollout: Rollout) -> None:
        item, urls = rollout.item, dict(self._urls)
        row = self._step.tracking_row(item)
        # The line is no key: a JSON array may hold all its rows on one.
        key = self._keys.setdefault(id(item), len(self._keys))
        new_row = None if key in self._rows else self._row(item, row, urls)
        card = {"set": name, "row": key, **self._card(rollout, row)}
        cost = len(script_json([card, new_row])) + sum(
            len(url) + 3 for url in urls.keys() - self._urls.keys()
        )
        if self._bytes + cost > BUDGET_BYTES:
            self.left_out += 1
            return
        self._bytes, self._urls = self._bytes + cost, urls
        self.rollouts.append(card)
        if new_row:
            self._rows[key] = new_row

    def _row(self, item: ScoredRecord, row: TrackingRow | None, urls: dict[str, int]) -> Json:
        fields, metadata = item.record.fields, item.record.fields.get("metadata")
        query = metadata.get("query") if isinstance(metadata, Mapping) else None
        named = _pictures(item)
        thumbnails = [self._thumbnails.get(picture) for picture in named]
        self.missing.update(p for p, found in zip(named, thumbnails, strict=True) if not found)
        pictures = [urls.setdefault(found.url, len(urls)) if found else None for found in thumbnails]
        common = {
            "line": item.record.line,
            "kind": item.kind,
            "label": shorten(str(next(iter(item.record.labels.values()), ""))),
            "query": shorten(query) if isinstance(query, str) else None,
            "prompt": shorten(
                text_of(read_chat(fields)) or str(fields.get("question") or ""), _PROMPT_CHARACTERS
            ),
        }
        if item.verifier == "temporal":
            return {**common, **_timeline(self._step.span_row(item), pictures)}
        if row is None:
            group = self._step.encoder.group(fields)
            message = getattr(group, group.WhichOneof("row") or "")
            gold = getattr(message, "expected_answer", None) or str(fields.get("expected_answer", ""))
            return {**common, "gold": shorten(gold), "pictures": [p for p in pictures if p is not None]}
        sizes = [(found.height, found.width) for found in thumbnails if found]
        masks = row.shapes.sizes if row.task.geometry.needs_masks and row.visible else []
        height, width = next(filter(None, (*sizes, row.video_size, *masks)), (3, 4))
        return {**common, "aspect": min(max(width / height, 0.2), 5), **_truth(row, pictures)}

    def _card(self, rollout: Rollout, row: TrackingRow | None) -> Json:
        item, index = rollout.item, rollout.index
        completion, score = item.completions[index], item.scores[index]
        # `audit --answers` names the policy behind each completion.
        policies = item.record.fields.get("policies")
        named = isinstance(policies, list) and len(policies) == len(item.completions)
        card: Json = {
            "index": index,
            "policy": shorten(str(item.record.fields["policies"][index])) if named else None,
            "reward": score.reward,
            "reason": score.reason,
            "detail": shorten(score.reason_detail or ""),
            "figures": {
                shorten(name): number for name, number in islice(score.figures.items(), _MOST_FIGURES)
            },
            "completion": shorten(completion, _COMPLETION_CHARACTERS),
            "group": [round(reward, 4) for reward in rollout.group.rewards[:_MOST_GROUP]],
            "flat": len(rollout.group.rewards) > 1 and rollout.group.is_flat,
        }
        if item.verifier == "temporal":
            spans = json.loads(score.extracted_answer or "[]")
            return {**card, "spans": spans[:_MOST_SPANS], "spansLeftOut": max(len(spans) - _MOST_SPANS, 0)}
        if row is None or rollout.counts is None:
            return {**card, "extracted": score.extracted_answer and shorten(score.extracted_answer)}
        found = read_predictions(row, completion, score)
        columns = (
            array[:_MOST_MARKS].tolist() for array in (found.ids, found.frames, found.places.T.round(1))
        )
        # Detail is slow to build, so only the rollouts that are shown are scored with it.
        [[detailed]] = self._client.score_groups([(item.record.fields, [completion])], details=True)
        return {
            **card,
            "idf1": rollout.counts.idf1,
            "hota": rollout.counts.hota,
            "extras": score.extra_entry_count,
            "marks": [[str(id_), str(frame), place] for id_, frame, place in zip(*columns, strict=True)],
            "marksLeftOut": max(len(found.ids) - _MOST_MARKS, 0),
            "credit": _credit(detailed),
        }


def _pictures(item: ScoredRecord) -> list[Picture]:
    return pictures_of(read_chat(item.record.fields))[:_MOST_FRAMES]


def _truth(row: TrackingRow, pictures: Sequence[int | None]) -> Json:
    by_frame = dict(enumerate(pictures, row.task.first_frame))
    times = row.layout.frame_times
    numbers = sorted({*by_frame, *(target.frame for target in row.targets), *([0] if row.references else [])})
    frames = numbers[:_MOST_FRAMES] or [1]
    objects: dict[int, Json] = {
        track.id: {"id": str(track.id), "reference": row.references.get(track.id), "shapes": {}}
        for track in row.message.objects[:_MOST_OBJECTS]
    }
    for index, target in enumerate(row.visible):
        if target.id in objects and target.frame <= frames[-1]:
            shape = outline(row.shapes, index) if row.task.geometry.needs_masks else target.box
            objects[target.id]["shapes"][str(target.frame)] = shape
    return {
        "freeIds": row.task.free_ids,
        "frames": [
            {"number": str(number), "picture": by_frame.get(number), "seconds": times.get(number)}
            for number in frames
        ],
        "objects": list(objects.values()),
        "framesLeftOut": max(len(numbers) - len(frames), 0),
        "objectsLeftOut": len(row.message.objects) - len(objects),
    }


def _timeline(row: SpanRow, pictures: Sequence[int | None]) -> Json:
    shown = zip_longest(pictures, row.picture_seconds[: len(pictures)])
    return {
        "spans": row.truth.spans[:_MOST_SPANS],
        "duration": row.duration,
        "moments": [{"picture": picture, "seconds": time} for picture, time in shown if picture is not None],
    }


def _credit(score: Score) -> list[Json]:
    """For each object: the id that went to it, its mean, and by frame its credit and what happened."""
    objects = []
    for item in (score.object_scores or [])[:_MOST_OBJECTS]:
        given = item.id if item.assigned_prediction_id is None else item.assigned_prediction_id
        frames = sorted(item.frame_scores, key=lambda frame: frame.frame)[:_MOST_FRAMES]
        objects.append(
            {
                "assigned": str(given) if item.matched else None,
                "mean": item.mean_score,
                "frames": {
                    str(frame.frame): [round(frame.score, 4), frame.gt_visible, frame.predicted_visible]
                    for frame in frames
                },
            }
        )
    return objects
