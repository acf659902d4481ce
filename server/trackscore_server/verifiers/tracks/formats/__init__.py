"""The answer formats. Each is the module of its name, and the schema's `AnswerFormat` lists the names."""

import importlib
from functools import cache

from trackscore_server.verifiers.tracks.formats.base import AnswerFormat


@cache
def format_named(name: str) -> AnswerFormat:
    """`name` must be one of the schema's, and never a request's own text."""
    answer_format: AnswerFormat = importlib.import_module(f"{__name__}.{name}").FORMAT
    return answer_format
