"""A stand-in for a judge's model, which speaks the OpenAI protocol on loopback.

It judges by a plain rule, and obeys the orders that a test gives it.
"""

import copy
import json
import re
import socket
import socketserver
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def quoted_after(label, prompt):
    """The texts on the prompt's line that starts with this label."""
    line = re.search(f"^{label}: (.*)", prompt, re.MULTILINE)
    return [json.loads(text) for text in re.findall(r'"(?:[^"\\]|\\.)*"', line[1])] if line else []


def fair_reply(prompt):
    """An answer is right if it holds a gold, and an option if the caption does. Its guess is "red"."""
    if answers := quoted_after("Student's answer", prompt):
        is_right = any(gold.lower() in answers[0].lower() for gold in quoted_after("Right answer", prompt))
        return f"I compared them.\nVerdict: {'yes' if is_right else 'no'}"
    (caption,) = quoted_after("Caption", prompt) or ["red"]
    options = re.findall(r"^([A-Z])\) (.*)", prompt, re.MULTILINE)
    return "Answer: " + next((letter for letter, text in options if text in caption), options[-1][0])


class Call(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        judge = self.server
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.prompt = self.body["messages"][-1]["content"]
        with judge.lock:
            # One handler serves all the calls of a connection.
            judge.calls.append(copy.copy(self))
            judge.in_flight += 1
            judge.peak = max(judge.peak, judge.in_flight)
        self._is_counted = True
        try:
            with suppress(OSError):
                judge.behaviour(self)
        finally:
            self._leave()

    def say(self, text=None, **choice):
        message = {"role": "assistant", "content": fair_reply(self.prompt) if text is None else text}
        self.send(200, json.dumps({"choices": [{"message": message, "finish_reason": "stop", **choice}]}))

    def send(self, status, text="", **headers):
        # Before the reply, since the next call can come as soon as that is out.
        self._leave()
        self.send_response(status)
        for name, value in {"Content-Length": len(text.encode()), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self._headers_buffer.append(b"\r\n" + text.encode())
        self.flush_headers()

    def drip(self, seconds=1e9):
        """It never gets to the end of its reply."""
        until, self.close_connection = time.monotonic() + seconds, True
        self.send_response(200)
        self.send_header("Content-Length", 1 << 19)
        self.end_headers()
        while time.monotonic() < until:
            self.wfile.write(b" ")
            time.sleep(0.05)

    def hang(self):
        """Until the caller gives up."""
        self.rfile.read(1)
        self.close_connection = True

    def hang_up(self):
        self.close_connection = True

    def log_message(self, *arguments):
        pass

    def _leave(self):
        with self.server.lock:
            self.server.in_flight -= self._is_counted
            self._is_counted = False


class MockJudge(ThreadingHTTPServer):
    """`behaviour` takes each `Call`, and may be replaced at any time."""

    request_queue_size = 1024

    def __init__(self, behaviour=Call.say, *, host="127.0.0.1", port=0):
        super().__init__((host, port), Call)
        self.url, self.lock, self._connections = (
            f"http://{host}:{self.server_port}/v1",
            threading.Lock(),
            [],
        )
        self.reset(behaviour)
        self.in_flight = 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self, behaviour=Call.say):
        self.behaviour, self.calls, self.peak = behaviour, [], 0

    def flags(self, **settings):
        """For `trackscore serve`."""
        return [
            f"--set=judge.{key}={v}" for key, v in {"endpoint": self.url, "model": "mock", **settings}.items()
        ]

    def config(self, folder, **settings):
        lines = [f"{key} = {v!r}" for key, v in {"endpoint": self.url, "model": "mock", **settings}.items()]
        (path := folder / "judge.toml").write_text("\n".join(["[judge]", *lines]))
        return path

    def server_bind(self):
        """Without the base class's search for the host's name."""
        socketserver.TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def process_request(self, request, address):
        self._connections.append(request)
        super().process_request(request, address)

    def handle_error(self, request, address):
        """A caller that hangs up is no news."""

    def die(self):
        """As a killed process does: with every connection."""
        self.shutdown()
        self.socket.close()
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *exception):
        self.die()
