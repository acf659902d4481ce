"""The `trackscore` command.

Each command is a module with `add_arguments(parser)` and `run(arguments) -> int`. Only the chosen one is
imported, so that it starts quickly and the list of commands works without the server extra.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

import trackscore
from trackscore_server import extras
from trackscore_tools.cli import status
from trackscore_tools.terminal import printable

COMMANDS = {
    "demo": "score a small synthetic step on a real server, and explain the rewards",
    "serve": "run the gRPC server",
    "health": "ask a server whether it is serving",
    "score": "score the rollouts in a file",
    "eval": "ask a model for answers to rows, and score them",
    "compare": "say whether the rollouts in one file are better than those in another",
    "build": "make training rows from an annotated dataset",
    "import": "write a tracker's results as rollouts for built rows, to score or compare",
    "audit": "find the rows that would spoil a run, and what blind policies earn",
    "diagnose": "say why a reward is stuck near zero, and which setting to change",
    "report": "show what the policy did, on one HTML page",
    "view": "watch a run in the browser as it grows, and look up any rollout",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="trackscore", description="Rewards for RL training of video-language models."
    )
    parser.add_argument("--version", action="version", version=f"trackscore {trackscore.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    try:
        for name, summary in COMMANDS.items():
            command_parser = commands.add_parser(name, help=summary, description=summary)
            if words[:1] == [name]:
                extras.require_service()
                command = importlib.import_module(f"{__name__}.{name}")
                command.add_arguments(command_parser)
                command_parser.set_defaults(run=command.run)
        arguments = parser.parse_args(words)
        code: int = arguments.run(arguments)
        sys.stdout.flush()
        return code
    except ModuleNotFoundError as error:
        return _fail(extras.install_hint(error.name), status.WRONG_CALL)
    except status.CommandError as error:
        return _fail(str(error), error.status)
    except trackscore.TrackscoreError as error:
        return _fail(str(error), status.SERVER_FAILED)
    except BrokenPipeError:
        # Whoever read the output has seen enough, as `head` does. Python would flush into the pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return status.BROKEN_PIPE
    except OSError as error:
        return _fail(
            f"{error.filename}: {error.strerror}" if error.filename else str(error), status.WRONG_CALL
        )
    except KeyboardInterrupt:
        return status.INTERRUPTED


def _fail(message: str, code: int) -> int:
    print(f"trackscore: {printable(message)}", file=sys.stderr)
    return code
