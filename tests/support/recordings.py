"""Reads and writes a recording as docs/reference/cli.md describes it, with none of the product's code."""

import hashlib
import json
import struct
import threading
import zlib
from pathlib import Path

from trackscore.v1.recording_pb2 import RecordedGroup


def written():
    """Waits for this process's groups to be stored. An adapter has no `close`, which would."""
    for thread in threading.enumerate():
        if thread.name == "trackscore-record":
            thread.join()


def groups_in(folder):
    """Each whole message with its row, in order of time."""
    written()
    groups = []
    for file in Path(folder).glob("groups/*.rec"):
        first_line, _, rest = file.read_bytes().partition(b"\n")
        assert first_line == b"trackscore recording 1" or not rest
        start = 0
        while start + 16 <= len(rest):
            mark, length, length_check, check = struct.unpack_from("<4sIII", rest, start)
            assert (mark, length_check) == (b"\xffTSR", zlib.crc32(rest[start + 4 : start + 8]))
            message, start = rest[start + 16 : start + 16 + length], start + 16 + length
            if len(message) == length:
                assert zlib.crc32(message) == check
                groups.append(RecordedGroup.FromString(message))
    groups.sort(key=lambda group: group.time)
    return [
        (group, json.loads(Path(folder, "rows", group.row[:2], f"{group.row}.json").read_text()))
        for group in groups
    ]


def rollouts_in(folder):
    """Each text with its reward."""
    return [
        (prediction.text, score.reward)
        for group, _ in groups_in(folder)
        for prediction, score in zip(group.predictions, group.scores, strict=True)
    ]


def write_groups(folder, name, groups):
    """Appends to one process's file. Each group is a row, and the other fields of its `RecordedGroup`."""
    file = Path(folder, "groups", f"{name}.rec")
    file.parent.mkdir(parents=True, exist_ok=True)
    contents = [] if file.exists() else [b"trackscore recording 1\n"]
    for row, fields in groups:
        row_id = hashlib.sha256(text := json.dumps(row).encode()).hexdigest()[:32]
        (rows := Path(folder, "rows", row_id[:2])).mkdir(parents=True, exist_ok=True)
        (rows / f"{row_id}.json").write_bytes(text)
        message = RecordedGroup(
            row=row_id, server_defaults='{"original": false}', **fields
        ).SerializeToString()
        length = struct.pack("<I", len(message))
        contents += b"\xffTSR", length, struct.pack("<II", zlib.crc32(length), zlib.crc32(message)), message
    with file.open("ab") as end:
        end.write(b"".join(contents))
