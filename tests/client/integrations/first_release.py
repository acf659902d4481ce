"""The first release's server, for tests whose own environment has only the client."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.servers import SERVER_PYTHON, Server
from tests.support.shared import ROOT

CHECK_OUT = """
import json, sys
from benchmarks.releases import FIRST_RELEASE, check_out
print(json.dumps(check_out(FIRST_RELEASE, sys.argv[1])))
"""


@contextmanager
def first_release(folder):
    environment = json.loads(subprocess.check_output([SERVER_PYTHON, "-c", CHECK_OUT, folder], cwd=ROOT))
    with Server(env=environment or pytest.skip("this checkout's history lacks the first release")) as server:
        yield server
