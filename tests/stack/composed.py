"""The compose file's services as plain processes, with their shipped configuration."""

import shutil
import subprocess
from contextlib import ExitStack

from tests.stack.containers import compose_services, mounts, start_replica
from tests.stack.programs import running
from tests.support.servers import wait_until

TARGET = "127.0.0.1:50051"


class Stack(ExitStack):
    def __init__(self, dns, folder):
        super().__init__()
        self._dns, self._folder, self._services = dns, folder, compose_services()
        self.replicas, self.volume = [], folder / "token-volume"
        self.volume.mkdir()

    def scale(self, count, start=start_replica, **options):
        while len(self.replicas) < count:
            self.replicas.append(self.enter_context(start(len(self.replicas) + 1, self.volume, **options)))
        self._dns.publish(self.replicas)

    def start_haproxy(self):
        (shipped,) = mounts(self._services["haproxy"]).values()
        config = shutil.copy(shipped, self._folder / "haproxy.cfg")
        config.write_text(config.read_text().replace("bind :", "bind 127.0.0.1:"))
        self._log = self._folder / "haproxy.log"
        log = self.enter_context(self._log.open("w"))
        self.enter_context(running("haproxy", "-db", "-f", config, stderr=log))
        self.wait_for_haproxy()

    def wait_for_haproxy(self):
        wait_until(lambda: self._log.read_text().count("UP/READY") == len(self.replicas))

    def start_prometheus(self):
        for path, source in mounts(self._services["prometheus"]).items():
            shutil.copy(source, self._folder / path.removeprefix("/etc/prometheus/"))
        flags = ["--config.file=prometheus.yml", "--web.listen-address=127.0.0.1:9090"]
        self.enter_context(running("prometheus", *flags, "--storage.tsdb.path=data", cwd=self._folder))
        wait_until(lambda: subprocess.run(["curl", "-sf", "127.0.0.1:9090/-/ready"]).returncode == 0)

    @property
    def token(self):
        """The one that the replicas made."""
        return (self.volume / "token").read_text().strip()

    @property
    def metrics_urls(self):
        return [replica.metrics_url for replica in self.replicas]
