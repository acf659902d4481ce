"""What the compose file and the Dockerfile say, for tests that run their commands without an engine."""

import json
import os
import shlex
from pathlib import Path

from tests.stack.programs import run
from tests.support.servers import Server
from tests.support.shared import ROOT


def compose_services(**variables):
    environment = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **variables}
    command = ["docker-compose", "--env-file=/dev/null", "config", "--format=json"]
    return json.loads(run(*command, cwd=ROOT, env=environment))["services"]


def mounts(service):
    """Files of the checkout, by their paths in the container."""
    return {volume["target"]: volume["source"] for volume in service["volumes"] if volume["type"] == "bind"}


def stages():
    """The Dockerfile's (instruction, arguments) pairs, in a list for each FROM."""
    found = []
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines():
        if line and not line.startswith("#"):
            instruction, arguments = line.split(maxsplit=1)
            if instruction == "FROM":
                found.append([])
            found[-1].append((instruction, arguments))
    return found


IMAGE = dict(stages()[-1])
IMAGE_ENVIRONMENT = dict(word.split("=", 1) for word in shlex.split(IMAGE["ENV"]))


ENTRYPOINT = json.loads(IMAGE["ENTRYPOINT"])
_, _SCRIPT, TOKEN_FILE, PROGRAM = ENTRYPOINT


def entrypoint(volume):
    """With the checkout's script, and the folder `volume` for the token."""
    here = {_SCRIPT: ROOT / "deploy" / Path(_SCRIPT).name, TOKEN_FILE: volume / Path(TOKEN_FILE).name}
    return [str(here.get(word, word)) for word in ENTRYPOINT]


def start_replica(number, volume, **variables):
    """The compose file's scorer, with a loopback address in place of a container's."""
    service = compose_services(**variables)["scorer"]
    command = [*entrypoint(volume), *(mounts(service).get(w, w) for w in service["command"])]
    here = {"PATH": os.environ["PATH"], "TRACKSCORE_SERVER_HOST": f"127.0.1.{number}"}
    return Server(command=command, env={**IMAGE_ENVIRONMENT, **service["environment"], **here})
