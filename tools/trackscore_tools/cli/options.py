"""The flags that several commands share, and the checks on them."""

import argparse
import os
import stat
import sys
from typing import Any, TextIO

from trackscore import Client
from trackscore._rows import Encoder
from trackscore._rows.routing import verifier_called
from trackscore._rows.video import CHOICES
from trackscore_server.config import Config, ConfigError, load_config, load_plugins_once, split_size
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


def _size(text: str) -> tuple[float, float]:
    try:
        width, height = map(float, split_size(text))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 644x476") from None
    return width, height


_DEFAULTS: dict[str, dict[str, Any]] = {
    "reward_rule": {"choices": list(CHOICES["reward_rule"]), "help": "how credits add up to a reward"},
    "parsing": {"choices": list(CHOICES["parsing"]), "help": "how much of a faulty answer is kept"},
    "answer_format": {"choices": list(CHOICES["answer_format"]), "help": "how the model writes its answers"},
    "answer_size": {
        "type": _size,
        "metavar": "WIDTHxHEIGHT",
        "help": "what an answer calls the right and bottom edges: 1x1 for fractions",
    },
    "require_answer_tags": {
        "action": argparse.BooleanOptionalAction,
        "help": "whether a text without <answer> tags has no answer",
    },
    "format_weight": {
        "type": float,
        "metavar": "SHARE",
        "help": "of the reward, that a well-formed answer earns for its form",
    },
    "prompt_opens_reasoning": {
        "action": argparse.BooleanOptionalAction,
        "help": "whether the chat template ends the prompt with <think> or the like",
    },
}


def name_and_value(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def add_rollouts_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="rows with completion, completions or response, or a recording's folder; - is standard input",
    )


def add_row_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that `encoder` reads."""
    group = parser.add_argument_group("for the rows that do not set their own")
    for name, how in _DEFAULTS.items():
        group.add_argument("--" + name.replace("_", "-"), **how)
    group.add_argument("--verifier", metavar="NAME", help="for the rows that nothing else routes")
    for flag, field in (("--agent", "agent_ref.name"), ("--data-source", "data_source")):
        parser.add_argument(
            flag,
            type=name_and_value,
            action="append",
            default=[],
            metavar="NAME=VERIFIER",
            help=f"send rows with this {field} to a verifier; may be repeated",
        )


def add_scoring_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that `connect` and `encoder` read."""
    server = parser.add_mutually_exclusive_group()
    server.add_argument("--target", metavar="HOST:PORT", help="a running server (default: an embedded one)")
    server.add_argument("--config", metavar="FILE.toml", help="the embedded server's configuration")
    parser.add_argument(
        "--timeout",
        type=float,
        default=60,
        metavar="SECONDS",
        help="give up after this long without progress (60)",
    )
    add_row_arguments(parser)


def encoder(arguments: argparse.Namespace) -> Encoder:
    """Reads rows as the client from `connect` does."""
    try:
        return Encoder(last_resort=arguments.verifier, **_row_options(arguments))
    except ValueError as error:
        raise CommandError(error) from None


def connect(arguments: argparse.Namespace) -> Client:
    """A client that masks invalid rows."""
    options = {"on_error": "mask", "timeout_seconds": arguments.timeout, **_row_options(arguments)}
    try:
        if arguments.target is not None:
            return Client(arguments.target, **options)
        # Loaded here too, so that a mistake in it counts as a wrong call and not as a failed server.
        workers = checked_config(arguments).workers or 1
        return Client.local(config=arguments.config, workers=workers, **options)
    except ValueError as error:
        raise CommandError(error) from None


def checked_config(arguments: argparse.Namespace) -> Config:
    """From `--config`, once its plug-ins have loaded and it has every verifier that the flags name."""
    config = read_config(arguments)
    try:
        load_plugins_once(config)
    except ConfigError as error:
        raise CommandError(error) from None
    named = [*arguments.agent, *arguments.data_source]
    if arguments.verifier:
        named.append(("other rows", arguments.verifier))
    if named:
        # Imported late, since the verifiers take half a second to load.
        from trackscore_server.scoring.registry import verifier_names

        known = verifier_names(config)
        for name, verifier in named:
            if verifier not in known and verifier_called(verifier) not in known:
                raise CommandError(f"the verifier for {name!r} must be one of {', '.join(known)}")
    return config


def _row_options(arguments: argparse.Namespace) -> dict[str, Any]:
    defaults = {name: getattr(arguments, name) for name in _DEFAULTS}
    return {"agents": dict(arguments.agent), "data_sources": dict(arguments.data_source), **defaults}
