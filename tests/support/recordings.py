"""Reads a recording as docs/reference/cli.md describes it, with none of the product's readers."""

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
