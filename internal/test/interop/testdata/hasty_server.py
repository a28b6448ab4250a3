"""An MCP server that answers some calls before it has read their bodies.

Python's http.server leaves an unread body on the connection and takes it for
the start of the next request. It then refuses that request with an error that
quotes the body, whoever sent it.

A POST gets its own arguments back. A GET gets the counts of the faults so far.
"""

import itertools
import json
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Of this many calls, one is refused early and one is accepted early.
PERIOD = 50

lock = threading.Lock()
call_numbers = itertools.count()
faults = {"early400": 0, "early200": 0, "misread": 0}


def count(fault):
    with lock:
        faults[fault] += 1


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    # Headers and body are written apart, so Nagle's algorithm would delay each answer.
    disable_nagle_algorithm = True

    def do_POST(self):
        with lock:
            turn = next(call_numbers) % PERIOD
        # An early answer cannot know the call's id. The test's clients always send 1.
        if turn == 0:
            count("early400")
            error = {"code": -32600, "message": "refused unread"}
            self.answer(HTTPStatus.BAD_REQUEST, {"jsonrpc": "2.0", "id": 1, "error": error})
        elif turn == PERIOD // 2:
            count("early200")
            self.answer(HTTPStatus.OK, {"jsonrpc": "2.0", "id": 1, "result": {"content": []}})
        else:
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            result = {"content": [], "structuredContent": call["params"]["arguments"]}
            self.answer(HTTPStatus.OK, {"jsonrpc": "2.0", "id": call["id"], "result": result})

    def do_GET(self):
        with lock:
            counts = dict(faults)
        self.answer(HTTPStatus.OK, counts)

    def answer(self, status, message):
        """Send message as JSON, and keep the connection open."""
        body = json.dumps(message).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def send_error(self, code, message=None, explain=None):
        """Count each 400 that quotes an unread body to the next request, and send it as usual."""
        if code == HTTPStatus.BAD_REQUEST and "}POST " in self.requestline:
            count("misread")
        super().send_error(code, message, explain)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    # With the default of 5, a burst of new connections waits for TCP to retry.
    request_queue_size = 128


if __name__ == "__main__":
    with Server(("127.0.0.1", 0), Handler) as server:
        print(f"msg=listening address=127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
