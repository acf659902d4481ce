"""The tracking rules the slow, obvious way, on bitmaps and by brute force, to hold the scorer against."""

import json
import math
import re
from itertools import permutations

import numpy as np

from tests.support.rows import ID_KEYS


def decode_counts(counts):
    """Run lengths from COCO's compressed string, or None if it is malformed."""
    runs, number, digits = [], 0, 0
    for character in counts:
        code = ord(character) - 48
        if not 0 <= code < 64 or digits == 12:
            return None
        number |= (code & 31) << (5 * digits)
        digits += 1
        if code < 32:
            number -= (code & 16) << (5 * digits - 4)
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = digits = 0
    return None if digits else runs


def bitmap(mask):
    runs = decode_counts(mask["counts"]) if isinstance(mask["counts"], str) else mask["counts"]
    return (np.arange(len(runs)) % 2).repeat(runs).reshape(mask["size"], order="F")


def overlap(target, place):
    if "mask" in target:
        (height, width), (x, y) = target["mask"]["size"], place
        column, row = min(int(x / 1000.0 * width), width - 1), min(int(y / 1000.0 * height), height - 1)
        return float(bitmap(target["mask"])[row, column])
    a, b = target["bbox"], place
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared and shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def gym_terms(row, entries, ids):
    """(sum of the objects' mean credits, extras) when object i has the id `ids[i]`, which may be None."""
    total, extras = 0.0, sum(number not in ids for number, _, _ in entries)
    absence = row.get("absence_score", 1)
    for track, number in zip(row["objects"], ids, strict=True):
        if number is None:
            continue
        own = [(frame, place) for other, frame, place in entries if other == number]
        extras += len({frame for frame, _ in own} - {target["frame"] for target in track["targets"]})
        for target in track["targets"]:
            places = [place for frame, place in own if frame == target["frame"]]
            extras += max(len(places) - 1, 0)
            if target.get("visible", True):
                credit = max((overlap(target, place) for place in places if place), default=0)
            else:
                credit = absence if None in places or (not places and row["task"].startswith("ref")) else 0
            total += credit / len(track["targets"])
    return total, extras


def assignments(row, entries):
    objects = row["objects"]
    if not row["task"].startswith("ref"):
        return [[track["id"] for track in objects]]
    labels = list({number for number, _, _ in entries})
    return set(permutations(labels + [None] * (len(objects) - len(labels)), len(objects)))


def gym_reward(row, entries):
    """For valid entries, each (id, frame, location or None)."""
    terms = [gym_terms(row, entries, ids) for ids in assignments(row, entries)]
    best = max(total for total, _ in terms)
    extras = min(extras for total, extras in terms if total > best - 1e-9)
    targets = sum(len(track["targets"]) for track in row["objects"])
    if not targets:
        return float(not extras)
    penalty = targets / (targets + extras) if row.get("penalize_extra_predictions", True) else 1
    return best / len(row["objects"]) * penalty


def idf1_reward(row, entries):
    located = [entry for entry in entries if entry[2]]

    def credit(track, number):
        for target in track["targets"]:
            places = [place for other, frame, place in located if (other, frame) == (number, target["frame"])]
            if places and target.get("visible", True):
                yield sum(overlap(target, place) for place in places) / len(places)

    best = max(sum(map(sum, map(credit, row["objects"], ids))) for ids in assignments(row, entries))
    visible = sum(target.get("visible", True) for track in row["objects"] for target in track["targets"])
    return 2 * best / (visible + len(located)) if visible + len(located) else 1.0


def viou_reward(row, entries):
    targets = {t["frame"]: t for track in row["objects"] for t in track["targets"] if t.get("visible", True)}
    places = {}
    for _, frame, place in entries:
        if place:
            places.setdefault(frame, []).append(place)
    shared = targets.keys() & places.keys()
    credit = sum(np.mean([overlap(targets[frame], place) for place in places[frame]]) for frame in shared)
    return credit / len(targets | places) if targets or places else 1.0


def parse_strictly(text, task):
    """(valid entries, number of invalid ones), or None if unreadable. It ignores the depth limit."""
    try:
        items = json.loads(re.findall("<answer>(.*?)</answer>", text, re.I | re.S)[-1].strip())["tracks"]
    except (IndexError, KeyError, TypeError, ValueError, RecursionError):
        return None
    if not isinstance(items, list):
        return None
    entries = []
    for item in items:
        try:
            entries.append(_entry(item, task))
        except (AssertionError, KeyError, TypeError, ValueError, OverflowError):
            continue
    return entries, len(items) - len(entries)


def _entry(item, task):
    def number(value):
        assert not isinstance(value, bool) and math.isfinite(float(value))
        return value if isinstance(value, int) else float(value)

    def integer(value):
        assert number(value) == int(number(value)) and -(2**63) <= number(value) < 2**63
        return int(number(value))

    assert isinstance(item, dict)
    place = item.get("bbox" if task.endswith("box") else "xy")
    if item.get("visible") is False:
        assert place is None
    else:
        assert isinstance(place, list) and len(place) == (4 if task.endswith("box") else 2)
        place = [float(number(value)) for value in place]
        assert all(0 <= value <= 1000 for value in place)
        assert not task.endswith("box") or (place[0] < place[2] and place[1] < place[3])
    return integer(item[ID_KEYS[task]]), integer(item["frame"]), place
