"""The soak's servers and proxies, and what can go wrong with them. It touches only what it started."""

import re
import secrets
import signal
import threading
import time
from contextlib import ExitStack, suppress

import psutil

from tests.support.judges import Call, MockJudge
from tests.support.proxy import Proxy
from tests.support.servers import Server
from tests.support.shared import ROOT

# A loopback address of its own, where no other program takes a port while its server restarts.
_HOST = "127.0.3.1"
SERVER_FLAGS = (f"--host={_HOST}", f"--config={ROOT / 'deploy/scorer.toml'}")
_WORKERS = (2, 1)


class Fleet(ExitStack):
    def __init__(self, rng, token_file):
        super().__init__()
        self._rng, self._token_file = rng, token_file
        self.servers, self.proxies, self.trainers = [], [], []
        self._frozen, self._hung, self._timers = set(), set(), []

    def start(self):
        self._write_token()
        self._judge = MockJudge(host=_HOST)
        self.callback(self._stop)
        for number in range(len(_WORKERS)):
            self.servers.append(self._start_server(number))
            self.proxies.append(self.enter_context(Proxy(self.servers[-1].target, _HOST)))

    def wrongly_killed(self):
        """The workers that a supervisor took for hung, though nothing froze them."""
        for server in self.servers:
            self._read_log(server)
        return self._hung - self._frozen

    def kill_worker(self):
        self._signal(self._one(self._workers()), signal.SIGKILL)

    def kill_sandbox(self):
        self._signal(self._one(self._sandboxes()), signal.SIGKILL)

    def kill_server(self):
        self._restart(Server.kill)

    def drain_server(self):
        self._restart(lambda server: server.process.terminate())

    def pause_worker(self):
        self._freeze(self._one(self._workers()), self._rng.uniform(0.1, 3))

    def pause_server(self):
        root = psutil.Process(self._rng.choice(self.servers).process.pid)
        self._freeze([root, *root.children(recursive=True)], self._rng.uniform(0.1, 3))

    def pause_client(self):
        self._freeze([psutil.Process(self._rng.choice(self.trainers).pid)], self._rng.uniform(0.1, 3))

    def freeze_worker(self):
        self._freeze(self._one(self._workers()), None)

    def freeze_sandboxes(self):
        self._freeze(self._sandboxes(), None)

    def rotate_token(self):
        self._write_token()
        for server in self.servers:
            server.process.send_signal(signal.SIGHUP)

    def reset_connections(self):
        self._rng.choice(self.proxies).reset()

    def slow_network(self):
        proxy = self._rng.choice(self.proxies)
        proxy.delay_seconds = self._rng.uniform(0.01, 0.2)
        self._later(2, setattr, proxy, "delay_seconds", 0)

    def silence_connections(self):
        self._rng.choice(self.proxies).silence()

    def kill_judge(self):
        self._judge.die()
        time.sleep(self._rng.uniform(0.1, 2))
        self._judge = MockJudge(host=_HOST, port=self._judge.server_port)

    def slow_judge(self):
        self._upset_judge(lambda call: (time.sleep(1), call.say()))

    def dripping_judge(self):
        self._upset_judge(lambda call: call.drip(seconds=1))

    def overload_judge(self):
        status = self._rng.choice([429, 500, 503])
        self._upset_judge(lambda call: call.send(status))

    def nonsense_from_judge(self):
        self._upset_judge(lambda call: call.say("banana"))

    def _upset_judge(self, behaviour):
        self._judge.reset(behaviour)
        self._later(self._rng.uniform(0.1, 2), self._judge.reset, Call.say)

    def _start_server(self, number, *flags):
        return Server(
            *SERVER_FLAGS,
            f"--workers={_WORKERS[number]}",
            "--token-file",
            self._token_file,
            *self._judge.flags(),
            *flags,
        )

    def _restart(self, end):
        number = self._rng.randrange(len(self.servers))
        with self.servers[number] as old:
            end(old)
            old.process.wait()
            self._read_log(old)
        # Other limits each time, which the clients have to notice.
        limit = f"--set=limits.max_completions={self._rng.choice([10, 1024, 1024, 1024])}"
        self.servers[number] = self._start_server(number, f"--port={old.port}", limit)

    def _read_log(self, server):
        self._hung.update(map(int, re.findall(r"worker (\d+) has not answered", server.log)))

    def _write_token(self):
        draft = self._token_file.with_suffix(".new")
        draft.write_text(secrets.token_hex(16))
        draft.replace(self._token_file)

    def _workers(self):
        return [worker for server in self.servers for worker in server.workers()]

    def _sandboxes(self):
        with suppress(psutil.NoSuchProcess):
            return [child for worker in self._one(self._workers()) for child in worker.children()]
        return []

    def _one(self, processes):
        return self._rng.sample(processes, min(len(processes), 1))

    def _freeze(self, processes, seconds):
        self._signal(processes, signal.SIGSTOP)
        if seconds:
            self._later(seconds, self._signal, processes, signal.SIGCONT)
        else:
            self._frozen.update(process.pid for process in processes)

    def _signal(self, processes, number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def _later(self, seconds, action, *arguments):
        self._timers.append(threading.Timer(seconds, action, arguments))
        self._timers[-1].start()

    def _stop(self):
        for timer in self._timers:
            timer.join()
        for server in self.servers:
            with server:
                if server.process.poll() is None:
                    server.kill()
        self._judge.die()


SHARES = {
    Fleet.kill_worker: 12,
    Fleet.kill_sandbox: 8,
    Fleet.kill_server: 5,
    Fleet.drain_server: 5,
    Fleet.pause_worker: 7,
    Fleet.pause_server: 5,
    Fleet.pause_client: 6,
    Fleet.freeze_worker: 3,
    Fleet.freeze_sandboxes: 6,
    Fleet.rotate_token: 6,
    Fleet.reset_connections: 14,
    Fleet.slow_network: 6,
    Fleet.silence_connections: 2,
    Fleet.kill_judge: 3,
    Fleet.slow_judge: 3,
    Fleet.dripping_judge: 3,
    Fleet.overload_judge: 3,
    Fleet.nonsense_from_judge: 3,
}
"""How many of a hundred faults are of each kind."""
