"""A smart plug on a local port."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TASMOTA_PATH = "/cm?cmnd=Status%2010"


@contextmanager
def serving(answers, authorization=None):
    """`answers` maps a path to its JSON, to bytes, or to a function that gives either."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers.get(self.path)
            answer = answer() if callable(answer) else answer
            is_allowed = self.headers["Authorization"] == authorization
            self.send_response(401 if not is_allowed else 404 if answer is None else 200)
            self.end_headers()
            self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def tasmota(watts):
    return {"StatusSNS": {"ENERGY": {"Total": 1.204, "Power": watts}}}
