"""trackscore view"""

import argparse
import errno
import queue
import signal
import sqlite3
import tempfile
import threading
from contextlib import ExitStack, closing, suppress
from functools import cache, partial
from pathlib import Path

from trackscore_tools.cli import options, status
from trackscore_tools.cli.progress import warn
from trackscore_tools.cli.report import add_frames_argument, finder, title
from trackscore_tools.cli.status import CommandError
from trackscore_tools.files.recording import is_recording
from trackscore_tools.view.following import Follower
from trackscore_tools.view.server import HOST, Viewer, secret_for
from trackscore_tools.view.sources import FileSource

_PORT = 8741
_STOP_SECONDS = 5
_SIGNAL_SECONDS = 0.2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="RUN",
        help="a recording's folder, or a file of rollouts to score; further ones are compared with the first",
    )
    parser.add_argument(
        "--port", type=_port, default=_PORT, metavar="N", help=f"on {HOST}; 0 takes a free one (%(default)s)"
    )
    add_frames_argument(parser)
    options.add_scoring_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    # Ending as on Ctrl-C removes a file's index, which can take gigabytes.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        try:
            followers = _followers(arguments, stack)
            viewer = stack.enter_context(_listen(arguments, followers))
            threading.Thread(target=viewer.serve_forever, name="http", daemon=True).start()
            stack.callback(viewer.shutdown)
            print(viewer.address, flush=True)
            for follower in followers:
                if follower.is_waiting:
                    warn(f"waiting for {follower.path} to appear")
            _follow(followers, stack)
        except sqlite3.OperationalError as error:
            where = "XDG_CACHE_HOME says where a recording's goes, and TMPDIR where a file's does"
            raise CommandError(f"the index failed: {error}. {where}") from None
    return status.OK


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65_535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port")
    return int(text)


def _followers(arguments: argparse.Namespace, stack: ExitStack) -> list[Follower]:
    paths, encoder = arguments.runs, options.encoder(arguments)
    flags = arguments.target, arguments.config, arguments.verifier, arguments.agent, arguments.data_source
    if (encoder.defaults or any(flags)) and all(map(is_recording, paths)):
        raise CommandError(
            "view shows a recording with the scores that the trainer got, so it takes no scoring flags; "
            "`score` and `report` can score it anew"
        )
    if "-" in paths:
        raise CommandError("view needs a file or a recording's folder, and cannot read a pipe")
    # Only a file needs a server, and a path that is not there yet may turn out to be one.
    clients = stack.enter_context(ExitStack())
    connect = cache(lambda: clients.enter_context(options.connect(arguments)))
    names = [title(path) for path in paths]
    followers = []
    for name, path in zip(names if len(set(names)) == len(names) else paths, paths, strict=True):
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trackscore-view-")))
        open_file = partial(FileSource, path, connect, encoder)
        follower = Follower(name, path, open_file, finder(arguments, path), scratch)
        followers.append(stack.enter_context(closing(follower)))
    return followers


def _listen(arguments: argparse.Namespace, followers: list[Follower]) -> Viewer:
    secret = secret_for(*arguments.runs)
    try:
        return Viewer(followers, port=arguments.port, secret=secret)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        raise CommandError(f"port {arguments.port}: {error.strerror}; choose another with --port") from None


def _follow(followers: list[Follower], stack: ExitStack) -> None:
    """Each on a thread of its own, until one of them fails."""
    failures, stop = queue.SimpleQueue[Exception](), threading.Event()

    def follow(follower: Follower) -> None:
        try:
            follower.run(stop)
        except Exception as error:
            failures.put(error)

    for follower in followers:
        (thread := threading.Thread(target=follow, args=[follower], name="follow", daemon=True)).start()
        stack.callback(thread.join, _STOP_SECONDS)
    stack.callback(stop.set)
    # Any thread may be given a signal, but Python acts on it only when this one wakes.
    while True:
        with suppress(queue.Empty):
            raise failures.get(timeout=_SIGNAL_SECONDS)
