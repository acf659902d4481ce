"""`meta_expressions.json` of Ref-YouTube-VOS, Ref-DAVIS and MeViS: texts, and the objects they describe."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import Phrase, Reading, Track

EXPRESSIONS = "meta_expressions.json"


def read_entries(file: Path) -> values.Fields:
    """By video. Raises `ValueError`."""
    return values.as_mapping(values.as_mapping(read.read_json(file), "the file").get("videos"), "videos")


def ids_by_text(entry: Any, id_key: str, reading: Reading) -> dict[str, set[str]]:
    """One text may be listed once for each object that it fits, and then it asks for them all."""
    listed = values.as_mapping(entry, "the entry").get("expressions")
    items = listed if isinstance(listed, list) else values.as_mapping(listed, "expressions").values()
    by_text: defaultdict[str, set[str]] = defaultdict(set)
    for item in items:
        fields = values.as_mapping(item, "an expression")
        text, ids = read.as_phrase(fields.get("exp"), "exp"), fields.get(id_key)
        if ids is None or not text:
            reading.leave_out(f"expressions without text or {id_key}")
        else:
            by_text[text].update(read.as_name(id_, id_key) for id_ in (ids if type(ids) is list else [ids]))
    return by_text


def as_phrases(
    by_text: dict[str, set[str]], tracks: dict[str, Track], id_key: str, reading: Reading
) -> list[Phrase]:
    phrases = []
    for text, names in sorted(by_text.items()):
        if names <= tracks.keys():
            phrases.append(Phrase(text, [track for name, track in tracks.items() if name in names]))
        else:
            reading.leave_out(f"expressions whose {id_key} is in no mask")
    return phrases
