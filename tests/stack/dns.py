"""A real DNS server that gives one name a record for each replica, as Docker and Kubernetes do."""

import signal
import socket
from contextlib import ExitStack

from tests.stack.programs import run, running
from tests.support.servers import wait_until

NAME = "scorer"
_ADDRESS = "127.0.0.11"


class Dns(ExitStack):
    """While it is open, it is the resolver of every process in the tests' mount namespace."""

    def __init__(self, folder):
        super().__init__()
        self._hosts, resolver = folder / "hosts", folder / "resolv.conf"
        self._hosts.write_text("127.0.0.1 ready\n")
        resolver.write_text(f"nameserver {_ADDRESS}\n")
        run("mount", "--bind", resolver, "/etc/resolv.conf")
        self.callback(run, "umount", "--lazy", "/etc/resolv.conf")
        options = ["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=//"]
        options += ["--bind-interfaces", f"--listen-address={_ADDRESS}", f"--addn-hosts={self._hosts}"]
        self._process = self.enter_context(running("dnsmasq", *options))
        wait_until(lambda: _look_up("ready"))

    def publish(self, servers):
        hosts = {server.target.rpartition(":")[0] for server in servers}
        self._hosts.write_text("".join(f"{host} {NAME}\n" for host in hosts))
        self._process.send_signal(signal.SIGHUP)
        wait_until(lambda: _look_up(NAME) == hosts)


def _look_up(name):
    try:
        return {record[4][0] for record in socket.getaddrinfo(name, None)}
    except socket.gaierror:
        return set()
