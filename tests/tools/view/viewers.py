"""Real `trackscore view` processes."""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from tests.support.servers import TRACKSCORE, wait_until

# The viewers keep their key and their indexes here, and not in the home of whoever runs the tests.
_STATE = tempfile.TemporaryDirectory()


class Viewer:
    def __init__(self, process):
        self.process, self.url = process, process.stdout.readline().strip()
        assert self.url, "the viewer ended without printing its address"
        self.port, self.root = urlsplit(self.url).port, urlsplit(self.url).path.rstrip("/")

    def get(self, address, *, root=None, **headers):
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", (self.root if root is None else root) + address, headers=headers)
        with connection.getresponse() as response:
            return response.status, response.read()

    def ask(self, address, **query):
        status, body = self.get(f"/api/{address}?{urlencode(query)}")
        assert status == 200, body
        return json.loads(body)

    def wait_for(self, rollouts):
        # While the index is replaced, a request can fail.
        wait_until(lambda: f'"rollouts": {rollouts},'.encode() in self.get("/api/state")[1])
        return self


@contextmanager
def viewing(*arguments, **environment):
    command = [*TRACKSCORE, "view", "--port=0", *arguments]
    environment = {"XDG_STATE_HOME": _STATE.name, "XDG_CACHE_HOME": _STATE.name, **environment}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            yield Viewer(process)
        finally:
            process.terminate()


def listed(viewer, **query):
    """Over all pages."""
    found, after = [], ""
    while True:
        page = viewer.ask("rollouts", **query, after=after)
        found += page["rollouts"]
        if not page["hasMore"]:
            assert page["count"] == len(found)
            return found
        after = found[-1]["address"]
