"""Builds and runs the real Dockerfile with buildah, which needs neither a daemon nor a registry.

Its containers are chroots: they have the image's files, user and environment, and the tests' network.
"""

import json
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.stack.containers import PROGRAM, stages
from tests.stack.programs import run
from tests.support.servers import Server
from tests.support.shared import ROOT


class Image:
    def __init__(self, folder):
        self._buildah = [
            "buildah",
            "--storage-driver=vfs",
            f"--root={folder}/root",
            f"--runroot={folder}/run",
        ]

    def build(self):
        (base_name,) = {stage[0][1].split()[0] for stage in stages()}
        base = self._call("from", "scratch")
        self._call("copy", base, ROOT / ".envs/stack-base/root", "/")
        # As with `PIP_INDEX_URL` on a base image, this is how the Dockerfile's pip finds its packages.
        variables = ["PATH=/usr/local/bin:/usr/bin", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels"]
        self._call("config", *(f"--env={variable}" for variable in variables), base)
        self._call("commit", "--rm", "--format=docker", base, base_name)
        flags = ["--isolation=chroot", "--pull-never", "--format=docker", "--tag=trackscore"]
        self._call("build", *flags, f"--volume={ROOT / '.envs/stack-wheels'}:/wheels:ro", ROOT)

    def make_container(self):
        """One for all commands, since each takes a copy of the whole image."""
        self.config = json.loads(self._call("inspect", "--type=image", "trackscore"))["Docker"]["config"]
        self._container = self._call("from", "--pull-never", "trackscore")
        self.root = Path(self._call("mount", self._container))
        # buildah removes a mount point that it had to make, even while another command is using it.
        for name in ("etc/trackscore", "etc/tls"):
            (self.root / name).mkdir(exist_ok=True)

    def command(self, words, *, environment=None, volumes=None):
        """`volumes` has the machine's folders by their paths in the container."""
        flags = [
            "--isolation=chroot",
            "--cap-drop=ALL",
            "--mount=type=tmpfs,destination=/tmp,tmpfs-mode=1777",
        ]
        flags += [f"--env={name}={value}" for name, value in (environment or {}).items()]
        flags += [f"--volume={source}:{target}:ro" for target, source in (volumes or {}).items()]
        # In a chroot, buildah does not search the image's PATH for the program, and `env` does.
        return [*self._buildah, "run", *flags, self._container, "--", "/usr/bin/env", *map(str, words)]

    def run(self, words, **options):
        return subprocess.run(self.command(words, **options), capture_output=True, text=True)

    def is_healthy(self, **options):
        """By the image's own check."""
        kind, *words = self.config["Healthcheck"]["Test"]
        assert kind == "CMD"
        return self.run(words, **options).returncode == 0

    @contextmanager
    def serve(self, arguments=None, **options):
        words = self.config["Entrypoint"] + (arguments or self.config["Cmd"])
        with Server(command=self.command(words, **options), stdin=subprocess.DEVNULL) as server:
            family = psutil.Process(server.process.pid).children(recursive=True)
            server.supervisor = next(p for p in family if p.name() == PROGRAM)
            try:
                yield server
            finally:
                if server.process.poll() is None:
                    server.supervisor.send_signal(signal.SIGTERM)
                    server.process.wait(60)

    def _call(self, *arguments):
        return run(*self._buildah, *arguments).strip()
