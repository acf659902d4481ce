"""The summary that `score` and `eval` end with, and its flags."""

import argparse
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from trackscore._rows import Encoder
from trackscore_tools.cli.progress import warn
from trackscore_tools.cli.status import CommandError
from trackscore_tools.files.text import write_text
from trackscore_tools.runs.summary import NO_VALUE, Summary
from trackscore_tools.runs.tables import as_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--summary", metavar="FILE", help="write every figure, with its interval, as JSON")
    parser.add_argument(
        "--by", metavar="FIELD", help="give the figures for each value of a field too, such as metadata.split"
    )


def files(arguments: argparse.Namespace) -> list[str]:
    """For `check_files`."""
    return [] if arguments.summary is None else [arguments.summary]


@contextmanager
def summarizing(arguments: argparse.Namespace, encoder: Encoder) -> Iterator[Summary]:
    """The file is opened first, so that a wrong path costs no work, and appears when the block succeeds."""
    if arguments.summary == "" or arguments.by == "":
        raise CommandError("--summary and --by each need a name")
    summary = Summary(encoder, by=arguments.by, in_full=bool(arguments.summary or arguments.by))
    with ExitStack() as stack:
        outputs = [stack.enter_context(write_text(path)) for path in files(arguments)]
        yield summary
        for output in outputs:
            print(json.dumps(as_json(summary), indent=2), file=output)
    if summary.by_value.keys() == {NO_VALUE}:
        warn(f"warning: no row has a value for --by {arguments.by}")
