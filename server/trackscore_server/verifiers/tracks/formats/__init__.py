"""The answer formats. Each is the module of its name, and the schema's `AnswerFormat` lists the names."""

import importlib
from functools import cache

from trackscore_server.verifiers.tracks.formats.base import AnswerFormat
from trackscore_server.verifiers.tracks.options import Options


@cache
def format_named(name: str) -> AnswerFormat:
    """`name` must be one of the schema's, and never a request's own text."""
    answer_format: AnswerFormat = importlib.import_module(f"{__name__}.{name}").FORMAT
    return answer_format


def format_of(options: Options) -> AnswerFormat:
    """For a row that `checked_layout` has accepted."""
    named = format_named(options.answer_format)
    return named.giving(options.task.geometry) or named
