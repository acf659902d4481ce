"""trackscore view"""

import argparse
import errno
import signal
import sqlite3
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from trackscore_tools.cli import options, status
from trackscore_tools.cli.options import check_files
from trackscore_tools.cli.report import add_frames_argument, finder, title
from trackscore_tools.cli.status import CommandError
from trackscore_tools.files.recording import is_recording
from trackscore_tools.view.following import FileSource, Follower, RecordingSource, RolloutSource
from trackscore_tools.view.server import HOST, Viewer, secret_for

_PORT = 8741


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="PATH", help="a recording's folder, or a file of rollouts to score")
    parser.add_argument(
        "--port", type=_port, default=_PORT, metavar="N", help=f"on {HOST}; 0 takes a free one (%(default)s)"
    )
    add_frames_argument(parser)
    options.add_scoring_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    check_files(arguments.file)
    # Ending as on Ctrl-C removes the index, which can take gigabytes.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trackscore-view-")))
        try:
            follower = Follower(_source(arguments, stack), finder(arguments), folder)
            viewer = stack.enter_context(_listen(arguments, follower))
            threading.Thread(target=viewer.serve_forever, name="http", daemon=True).start()
            stack.callback(viewer.shutdown)
            print(viewer.address, flush=True)
            follower.run()
        except sqlite3.OperationalError as error:
            raise CommandError(f"the index in {folder} failed: {error}. TMPDIR says where it goes") from None
    return status.OK


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65_535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port")
    return int(text)


def _source(arguments: argparse.Namespace, stack: ExitStack) -> RolloutSource:
    encoder = options.encoder(arguments)
    if not is_recording(arguments.file):
        return FileSource(arguments.file, stack.enter_context(options.connect(arguments)), encoder)
    flags = arguments.target, arguments.config, arguments.verifier, arguments.agent, arguments.data_source
    if encoder.defaults or any(flags):
        raise CommandError(
            "view shows a recording with the scores that the trainer got, so it takes no scoring flags; "
            "`score` and `report` can score it anew"
        )
    return RecordingSource(arguments.file)


def _listen(arguments: argparse.Namespace, follower: Follower) -> Viewer:
    secret = secret_for(arguments.file)
    try:
        return Viewer(follower, port=arguments.port, title=title(arguments), secret=secret)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        raise CommandError(f"port {arguments.port}: {error.strerror}; choose another with --port") from None
