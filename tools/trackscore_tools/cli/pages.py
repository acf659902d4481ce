"""What `report` and `view` read from their arguments alike."""

import argparse
import os
from pathlib import Path

from trackscore_tools.cli.status import CommandError
from trackscore_tools.pictures import PictureFinder


def add_frames_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--frames-dir",
        metavar="FOLDER",
        help="where to look for the rows' pictures, before the input's folder and the current one",
    )


def finder(arguments: argparse.Namespace) -> PictureFinder:
    chosen = Path(arguments.frames_dir) if arguments.frames_dir else None
    if chosen and not chosen.is_dir():
        raise CommandError(f"--frames-dir {arguments.frames_dir} is not a folder")
    return PictureFinder([Path(arguments.file).parent, Path()], chosen=chosen)


def title(arguments: argparse.Namespace) -> str:
    return "standard input" if arguments.file == "-" else os.path.basename(os.path.abspath(arguments.file))
