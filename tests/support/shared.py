"""Real annotations, which cannot be committed. Tests that need them skip when they are absent."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("TRACKSCORE_SHARED", ROOT.parent / "shared"))


def shared(name):
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"{name} is not distributed with the project; set TRACKSCORE_SHARED to its folder")
    return path


def read_jsonl(path):
    with open(path, encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
