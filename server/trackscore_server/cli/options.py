"""Flags that several commands share."""

import argparse

from trackscore import Client
from trackscore._rows.routing import Router
from trackscore._rows.tracks import CHOICES
from trackscore_server.cli.checks import read_config
from trackscore_server.cli.status import CommandError


def name_and_value(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def add_routing_arguments(parser: argparse.ArgumentParser) -> None:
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
    """The flags that `connect` and `router` read."""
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
    for name in ("reward_rule", "parsing"):
        flag = "--" + name.replace("_", "-")
        parser.add_argument(
            flag, choices=list(CHOICES[name]), help="for tracking rows that do not set their own"
        )
    add_routing_arguments(parser)


def router(arguments: argparse.Namespace) -> Router:
    try:
        return Router(agents=dict(arguments.agent), data_sources=dict(arguments.data_source))
    except ValueError as error:
        raise CommandError(error) from None


def connect(arguments: argparse.Namespace) -> Client:
    """A client that masks invalid rows."""
    options = {
        "on_error": "mask",
        "timeout_seconds": arguments.timeout,
        "reward_rule": arguments.reward_rule,
        "parsing": arguments.parsing,
        "agents": dict(arguments.agent),
        "data_sources": dict(arguments.data_source),
    }
    try:
        if arguments.target is not None:
            return Client(arguments.target, **options)
        # Loaded here too, so that a mistake in it counts as a wrong call and not as a failed server.
        workers = read_config(arguments).workers or 1
        return Client.local(config=arguments.config, workers=workers, **options)
    except ValueError as error:
        raise CommandError(error) from None
