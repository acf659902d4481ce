"""`trackscore.write_rows`: rows that a user holds in memory, written as `build` writes its own."""

import os
from collections.abc import Iterable, Mapping

from trackscore import InvalidRowError, Row
from trackscore._rows import group_may_wait, values
from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_server.verifiers.rows import metadata_of
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_tools.datasets.writers import JSON_LINES, Example, layout_for, open_writer
from trackscore_tools.files.chats import Picture, read_chat, with_files
from trackscore_tools.rows import kind_of, plain_json, without_limits

_PROMPT_FIELDS = ("responses_create_params", "prompt", "messages", "images", "videos")


def write_rows(rows: Iterable[Row], path: str, layout: str | None) -> None:
    """Raises `ValueError`, and then writes nothing."""
    if isinstance(rows, Mapping | str | bytes):
        raise TypeError("rows must be a list of rows, not one row")
    layout, index = layout_for(path, layout), None
    with open_writer(path, layout) as write, InProcessScorer(without_limits(ScoringSettings())) as scorer:
        for index, row in enumerate(rows):
            try:
                write(_example(row, index, layout, scorer))
            except ValueError as error:
                raise InvalidRowError(f"rows[{index}]: {error}") from None
        if index is None:
            # As from a generator that was used up. An empty file must not take the place of an earlier one.
            raise ValueError("there are no rows to write")


def _example(row: Row, index: int, layout: str, scorer: InProcessScorer) -> Example:
    verifier, fields = sample = scorer.encoder.read(row)
    if not (chat := with_files(read_chat(fields), _with_full_path)) and layout not in JSON_LINES:
        raise ValueError("it has no prompt to train on: give make_row the pictures, or add a `prompt`")
    if fault := (group := scorer.encoder.group(fields)).unreadable_row:
        raise ValueError(fault)
    # Only its own server can check a row that needs a plug-in or the judge.
    valid = scorer.row(fields, check=not group_may_wait(group))
    answer = valid.perfect_answer() if layout == "sft" else None
    own = plain_json({name: value for name, value in fields.items() if name not in _PROMPT_FIELDS})
    own |= {"verifier": own.get("verifier") or sample.name, "source_id": str(own.get("source_id", index))}
    kind = kind_of(fields, verifier).rpartition("/")[2]
    source = values.get(fields, "data_source") or f"{metadata_of(fields).get('dataset', 'own')}/{kind}"
    return Example(own, chat, kind, str(source), own["source_id"], answer)


def _with_full_path(picture: Picture) -> Picture:
    if isinstance(picture.source, bytes) or not picture.source:
        raise ValueError("each picture and video in the prompt must be a path or a URL")
    # A trainer's workers start in folders of their own.
    return type(picture)(os.path.abspath(picture.path)) if picture.path else picture
