"""The viewer's HTTP: one page, its data and its pictures, for whoever on this machine has its address."""

import hmac
import json
import logging
import os
import re
import secrets
import sqlite3
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from trackscore_server.verifiers.rows import Json
from trackscore_tools.pictures import MEDIA_TYPE
from trackscore_tools.report.page import make_page
from trackscore_tools.view import causes, changes, lookups, overview, verdicts
from trackscore_tools.view.filters import BadQuery
from trackscore_tools.view.following import Follower
from trackscore_tools.view.queries import NotFound
from trackscore_tools.view.request import reading

log = logging.getLogger(__name__)

_KEY_BYTES = 32

HOST = "127.0.0.1"
# A web site can point a name of its own at 127.0.0.1, and would then be allowed to read the replies.
# Any port will do, since an SSH tunnel may have another.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_SCRIPTS = [
    *("third_party/uplot/uPlot.min.css", "third_party/uplot/uPlot.iife.min.js"),
    *("addresses.js", "place.js", "widgets.js", "charts.js", "measures.js", "now.js", "verdicts.js"),
    *("overview.js", "list.js", "details.js", "prompt.js", "why.js", "view.js"),
]
_ROUTES: dict[tuple[str, int], Callable[..., Json]] = {
    ("state", 0): overview.state,
    ("series", 0): overview.series,
    ("drift", 0): causes.drift,
    ("findings", 0): causes.findings,
    ("changes", 0): changes.changes,
    ("verdicts", 0): verdicts.verdicts,
    ("rollouts", 0): lookups.rollouts,
    ("rollout", 2): lookups.rollout,
    ("group", 1): lookups.group,
    ("prompt", 1): lookups.prompt,
}
"""What answers /api/NAME/..., by that name and the number of the address's further parts."""


def secret_for(*runs: str) -> str:
    """The same at each start, so that links last. It differs by run, so that a shared link opens no other."""
    try:
        key = _own_key()
    except (OSError, RuntimeError) as error:
        log.warning("links will not survive a restart, since the viewer cannot keep its key: %s", error)
        key = secrets.token_bytes(_KEY_BYTES)
    return hmac.new(key, os.fsencode("\0".join(map(os.path.realpath, runs))), "sha256").hexdigest()[:32]


def _own_key() -> bytes:
    """From a file that only this user can read, which is made at the first start."""
    path = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "trackscore/view-key")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # A link appears whole and replaces nothing, so two viewers that start at once get the same key.
        with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_bytes(_KEY_BYTES))
            draft.flush()
            os.link(draft.name, path)
    key = path.read_bytes()
    if len(key) != _KEY_BYTES or path.stat().st_mode & 0o077:
        raise OSError(f"{path} is damaged, or open to other users; delete it")
    return key


class Viewer(ThreadingHTTPServer):
    # A page asks for many pictures at once.
    request_queue_size = 64

    def __init__(self, followers: Sequence[Follower], *, port: int, secret: str) -> None:
        # In the path and not in a cookie, which a browser would send to every other port of this machine.
        self._root = f"/{secret}/"
        self._followers = followers
        title = " and ".join(follower.name for follower in followers)
        self._page = make_page(
            __package__, "view", _SCRIPTS, title=title, allow="img-src 'self' data:; connect-src 'self'"
        )
        super().__init__((HOST, port), _Handler)

    @property
    def address(self) -> str:
        return f"http://{HOST}:{self.server_port}{self._root}"

    def admits(self, address: str) -> bool:
        return hmac.compare_digest(address[: len(self._root)].encode(), self._root.encode())

    def reply(self, address: str) -> tuple[str, bytes]:
        """The media type and the body, for an address that it admits. Raises `NotFound` or `BadQuery`."""
        url = urlsplit(address)
        with reading(self._followers, dict(parse_qsl(url.query))) as request:
            match url.path.split("/")[2:]:
                case [""]:
                    return "text/html; charset=utf-8", self._page.encode()
                case ["picture", entry, place]:
                    return MEDIA_TYPE, request.run.picture(entry, place).contents
                case ["api", name, *parts] if (name, len(parts)) in _ROUTES:
                    return "application/json", json.dumps(_ROUTES[name, len(parts)](request, *parts)).encode()
        raise NotFound


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    timeout = 60

    def do_GET(self) -> None:
        hosts = self.headers.get_all("Host", [])
        if len(hosts) != 1 or not _OWN_HOST.fullmatch(hosts[0]):
            return self._refuse(HTTPStatus.FORBIDDEN, "Open the viewer as 127.0.0.1 or localhost.")
        if not self.server.admits(self.path):
            return self._refuse(
                HTTPStatus.FORBIDDEN, "Open the whole address that `trackscore view` printed."
            )
        try:
            media_type, body = self.server.reply(self.path)
        except BadQuery as error:
            return self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except NotFound:
            return self._refuse(HTTPStatus.NOT_FOUND, "Nothing that has been read so far has this address.")
        except Exception as error:
            # The index is being replaced, and the page will ask again.
            if not isinstance(error, sqlite3.DatabaseError):
                log.exception("the viewer failed on %r", self.path.split("/", 2)[2])
            return self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, f"The viewer failed: {error!r}")
        return self._send(HTTPStatus.OK, media_type, body)

    def log_message(self, format: str, *arguments: object) -> None:
        """The page asks every second, which would flood the terminal."""

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self._send(status, "text/plain; charset=utf-8", why.encode(errors="replace"))

    def _send(self, status: HTTPStatus, media_type: str, body: bytes) -> None:
        # The browser may have gone on to another view.
        with suppress(OSError):
            self.send_response(status)
            for name, value in {**_HEADERS, "Content-Type": media_type, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)
