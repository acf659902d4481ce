"""Checks on the arguments that several commands share."""

import argparse
import os

from trackscore_server.cli.status import CommandError
from trackscore_server.config import Config, ConfigError, load_config


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def check_files(source: str, *outputs: str | None) -> None:
    """Fails before any work is done if the input is missing, or an output would overwrite it or another."""
    if source != "-":
        os.stat(source)
    seen = set()
    for output in outputs:
        if output is not None:
            if source != "-" and os.path.isfile(output) and os.path.samefile(source, output):
                raise CommandError(f"{output} is the input; name another file for the output")
            place = output if output == "-" else os.path.realpath(output)
            if place in seen:
                raise CommandError(
                    f"two outputs would go to {'standard output' if output == '-' else output}"
                )
            seen.add(place)


def read_config(arguments: argparse.Namespace) -> Config:
    """From `--config`, as an embedded server would read it."""
    try:
        return load_config(arguments.config)
    except ConfigError as error:
        raise CommandError(error) from None
