"""A chat completions server on loopback, whose replies and faults a test scripts."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP, DRIP = object(), object()


def reply(content, finish_reason="stop", *, tokens=None, **message):
    choice = {"index": 0, "message": {"content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": None if tokens is None else {"completion_tokens": tokens}}


class ChatServer(ThreadingHTTPServer):
    """`respond(body)` gives a status and a JSON value, `HANG_UP`, or `DRIP` for spaces without end."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.respond = None
        self.bodies, self.keys = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.keys.append(self.headers["Authorization"])
        outcome = self.server.respond(body) if self.path == "/v1/chat/completions" else (404, "no such path")
        if outcome is HANG_UP:
            return
        if outcome is DRIP:
            self._drip()
            return
        status, value = outcome
        text = json.dumps(value).encode()
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(text)))
            self.send_header("Retry-After", "0.001")
            self.end_headers()
            self.wfile.write(text)

    def _drip(self):
        with suppress(OSError):
            self.send_response(200)
            self.end_headers()
            while True:
                self.wfile.write(b" ")
                time.sleep(0.02)

    def log_message(self, *_):
        pass
