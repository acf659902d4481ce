"""The files of a recording, on which its writers and readers must agree.

docs/reference/cli.md describes them.
"""

import hashlib
import os
import struct
import zlib

GROUPS_FOLDER, GROUPS_SUFFIX = "groups", ".rec"
FORMAT_NAME, FORMAT_VERSION = b"trackscore recording ", 1
FIRST_LINE = b"%s%d\n" % (FORMAT_NAME, FORMAT_VERSION)

# No UTF-8 text holds the byte 0xFF, so a completion cannot pass for the start of a message.
MARK = b"\xffTSR"
HEADER = struct.Struct("<4sIII")
"""The mark, the message's length, the CRC-32 of those four bytes of length, and the message's CRC-32."""


def header_of(message: bytes) -> bytes:
    return HEADER.pack(MARK, len(message), length_check(len(message)), zlib.crc32(message))


def length_check(length: int) -> int:
    """Without it, a damaged length would look like a message that is still being written."""
    return zlib.crc32(length.to_bytes(4, "little"))


def row_id(row: bytes) -> str:
    return hashlib.sha256(row).hexdigest()[:32]


def row_path(folder: str, row_id: str) -> str:
    """Some file systems are slow with very many files in one folder, so there are 256 folders."""
    return os.path.join(folder, "rows", row_id[:2], f"{row_id}.json")
