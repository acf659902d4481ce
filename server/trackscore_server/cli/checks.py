"""Checks on the arguments of the data commands."""

import argparse
import os

from trackscore_server.cli.options import check_files
from trackscore_server.cli.status import CommandError
from trackscore_server.config import ConfigError, load_config
from trackscore_server.verifiers.settings import ScoringSettings


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def check_outputs(source: str, *outputs: str | None) -> None:
    """As `check_files`, and no two outputs may be the same."""
    seen = set()
    for output in (None, *outputs):
        check_files(source, output)
        if output is not None:
            place = output if output == "-" else os.path.realpath(output)
            if place in seen:
                raise CommandError(
                    f"two outputs would go to {'standard output' if output == '-' else output}"
                )
            seen.add(place)


def scoring_settings(arguments: argparse.Namespace) -> ScoringSettings:
    """From `--config`, as an embedded server would read it."""
    try:
        return load_config(arguments.config)
    except ConfigError as error:
        raise CommandError(error) from None
