"""Checks on the arguments that several commands share."""

import argparse
import os
import stat
import sys
from typing import TextIO

from trackscore_server.config import Config, ConfigError, load_config
from trackscore_tools.cli.status import CommandError


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def check_files(source: str, *outputs: str | None) -> None:
    """Fails before any work is done if the input is missing, or an output would overwrite it or another."""
    # Standard input and output may be files too, by the shell's `<` and `>>`.
    source_file = _identity(sys.stdin) if source == "-" else os.stat(source)
    seen = set()
    for output in outputs:
        path = None if output == "-" else output
        written = _identity(sys.stdout) if path is None else os.stat(path) if os.path.exists(path) else None
        if (
            source_file
            and written
            and stat.S_ISREG(written.st_mode)
            and os.path.samestat(source_file, written)
        ):
            raise CommandError(f"{path or 'standard output'} is the input; name another file for the output")
        if output is not None:
            place = os.path.realpath(path) if path else output
            if place in seen:
                raise CommandError(f"two outputs would go to {path or 'standard output'}")
            seen.add(place)


def _identity(stream: TextIO | None) -> os.stat_result | None:
    """None for a stream that is closed, or is no file at all, as in a notebook."""
    try:
        return os.fstat(stream.fileno()) if stream else None
    except (OSError, ValueError):
        return None


def read_config(arguments: argparse.Namespace) -> Config:
    """From `--config`, as an embedded server would read it."""
    try:
        return load_config(arguments.config)
    except ConfigError as error:
        raise CommandError(error) from None
