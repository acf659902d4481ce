"""Gives a recording's groups in the shape of a rollout file's lines, so that every command reads both."""

import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from trackscore import InvalidRowError, Score
from trackscore._protocol.security import FilePath
from trackscore._rows import Encoder
from trackscore._rows.completions import text_in
from trackscore.v1.recording_pb2 import RecordedGroup
from trackscore_server.arrays import GRID_SIZE
from trackscore_tools.files.recording import Damaged, Recording, Stored, is_recording
from trackscore_tools.files.records import Origin, Record, read_records, record_of_line
from trackscore_tools.rows import UNKNOWN, valid_row
from trackscore_tools.runs.history import History, Resume, abandoning, recorded_step
from trackscore_tools.runs.rollouts import ScoredRecord, defaults_for, overrides_for, read_rollout
from trackscore_tools.terminal import printable

_NO_FLAGS = Encoder()


def _to_stderr(note: str) -> None:
    print(printable(note), file=sys.stderr)


def read_rollouts(path: FilePath, tell: Callable[[str], None] = _to_stderr) -> Iterator[Record]:
    """A file's records, or a recording's groups in order of time. Raises `OSError`.

    What a resumed run has abandoned is left out, and `tell` gets a sentence about each resume.
    """
    if not is_recording(path):
        return read_records(path)
    recording, history = Recording(path), History()
    places, marks = recording.new_places(), []
    for place in places:
        history.add(stored := recording.group_at(place.file, place.offset))
        marks.append((stored.group.time, recorded_step(stored), len(stored.group.predictions)))
    resumes, left_out, kept = history.resumes(), Counter[Resume](), []
    for number, (place, (time, step, rollouts)) in enumerate(zip(places, marks, strict=True), 1):
        if resume := abandoning(resumes, time, step):
            left_out[resume] += rollouts
        else:
            kept.append((number, place))
    for resume, count in left_out.items():
        tell(
            f"{os.fspath(path)} was resumed at step {resume.step}, so the {count:,} rollouts of its "
            f"abandoned steps {resume.step} to {resume.last_step} are left out. `trackscore view` shows them."
        )
    return (record_of(recording, recording.group_at(at.file, at.offset), number) for number, at in kept)


def read_rows(path: FilePath) -> Iterator[Record]:
    """As `read_rollouts`, but each of a recording's rows comes once."""
    seen = set()
    for record in read_rollouts(path):
        if record.origin:
            if record.origin.row_id in seen:
                continue
            seen.add(record.origin.row_id)
        yield record


def record_of(recording: Recording, stored: Stored, number: int) -> Record:
    """Its `text` is the row as it was stored."""
    group = stored.group
    try:
        if stored.damage:
            raise Damaged(stored.damage)
        record = record_of_line(number, recording.row(group.row).decode(errors="replace"))
    except Damaged as error:
        return Record(number, "", error=str(error))
    (router, client), server = _client(group.client_options), _object(group.server_defaults)
    fields, verifier = record.fields, UNKNOWN
    # If the client could not route it either, a command's flags may.
    with suppress(InvalidRowError):
        verifier, row = sample = router.read(fields)
        fields = {**row, "verifier": sample.name, **overrides_for(verifier, server)}
    step = recorded_step(stored)
    defaults = defaults_for(verifier, client=client, server=server)
    scores = () if group.HasField("error") else group.scores
    origin = Origin(group.row, group.time, step, group.partial, group.working_folder, defaults, scores)
    try:
        fields = {"step": step, "time": group.time, **fields, **_completions(group, fields, verifier)}
    except InvalidRowError as error:
        return replace(record, error=str(error), origin=origin)
    return replace(record, fields=fields, origin=origin)


def as_recorded(recording: Recording, stored: Stored, number: int) -> ScoredRecord:
    """Settled, and with the scores that the trainer got."""
    item, group = read_rollout(record_of(recording, stored, number), _NO_FLAGS), stored.group
    if group.HasField("error"):
        item.scores = [Score(None, error=group.error) for _ in group.predictions]
    elif not item.scores:
        item.scores = [Score.from_message(score) for score in group.scores]
    return item


def _completions(group: RecordedGroup, fields: dict[str, Any], verifier: str) -> dict[str, Any]:
    """The fields that hold them. The commands read text, so a tracker's output is written as an answer."""
    structured = [prediction.tracks for prediction in group.predictions if prediction.HasField("tracks")]
    if not structured or verifier == UNKNOWN or group.HasField("error"):
        return {"completions": [text_in(prediction) for prediction in group.predictions]}
    if len(structured) < len(group.predictions):
        raise InvalidRowError("the group mixes texts with structured tracks, which the commands cannot read")
    on_grid = {"answer_format": "tracks", "answer_size": list(GRID_SIZE)}
    return {**on_grid, "completions": list(map(valid_row({**fields, **on_grid}).as_completion, structured))}


@lru_cache(64)
def _client(options_json: str) -> tuple[Encoder, dict[str, Any]]:
    """How the client routed its rows, and its scoring options."""
    options = dict(_object(options_json))
    return Encoder(
        agents=options.pop("agents", None), data_sources=options.pop("data_sources", None)
    ), options


@lru_cache(64)
def _object(text: str) -> dict[str, Any]:
    return dict(json.loads(text or "{}"))
