"""An HTTP server on the loopback address that can be slow, refuse requests and drop connections."""

import contextlib
import http.server
import re
import sys
import threading
import time
import zlib
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


def etag(data):
    return f'"{zlib.crc32(data)}"'


class Request(NamedTuple):
    method: str
    path: str
    start: int
    sent: int


class Server(http.server.ThreadingHTTPServer):
    """Serves `files`, a dictionary from names to bytes. Set its attributes to make it misbehave."""

    request_queue_size = 128
    takes_ranges = True
    tells_size = True
    tells_etag = True
    takes_head = True
    pause = 0.0
    drop_after = None
    """Each answer is cut after this many bytes."""
    token = None
    wait_for = 0
    """No request is answered until this many have been open at once, or 20 seconds have passed."""

    def __init__(self, files, handler=None):
        super().__init__(("127.0.0.1", 0), handler or Handler)
        self.files = files
        self.may_drop = threading.Event()
        """Clear it to keep a cut answer open, since a slow client loses what it has not read."""
        self.may_drop.set()
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.requests = []
        self.targets = []
        """Each request's path and query, as it was sent."""
        self.extra_headers = {}
        self.faults = {}
        """For a name, what its next requests get: a status, maybe with headers, or "drop"."""
        self.active = self.most_active = 0
        self.lock = threading.Condition()

    def downloads(self):
        return sorted(each.path for each in self.requests if each.method == "GET")

    def bytes_sent(self):
        return sum(each.sent for each in self.requests)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server, name = self.server, self.name()
        server.targets.append(self.path)
        with server.lock:
            server.active += 1
            server.most_active = max(server.most_active, server.active)
            fault = server.faults[name].pop(0) if server.faults.get(name) else None
            server.lock.notify_all()
            if not server.lock.wait_for(lambda: server.most_active >= server.wait_for, 20):
                server.wait_for = 0
        time.sleep(server.pause)
        with server.lock:
            server.active -= 1
        if server.token and self.headers["Authorization"] != server.token:
            fault = 401
        if self.command == "HEAD" and not server.takes_head:
            fault = 403
        if fault == "drop":
            self.close_connection = True
        elif fault:
            self.refuse(*(fault if isinstance(fault, tuple) else (fault,)))
        else:
            self.answer(name)

    do_HEAD = do_GET

    def name(self):
        return unquote(urlsplit(self.path).path)[1:]

    def answer(self, name):
        if name in self.server.files:
            self.send_file(name, self.server.files[name])
        else:
            self.refuse(404)

    def refuse(self, status, headers=()):
        self.reply(status, b"", headers)

    def reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def send_file(self, name, data):
        server = self.server
        asked = server.takes_ranges and re.match(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        start = int(asked[1]) if asked else 0
        body = data[start : int(asked[2]) + 1 if asked and asked[2] else None]
        self.send_response(200 if not asked else 206 if body else 416)
        if asked:
            part = f"{start}-{start + len(body) - 1}" if body else "*"
            self.send_header("Content-Range", f"bytes {part}/{len(data)}")
        if server.tells_etag:
            self.send_header("ETag", etag(data))
        for each in {"Content-Type": "application/octet-stream", **server.extra_headers}.items():
            self.send_header(*each)
        if server.tells_size:
            self.send_header("Content-Length", str(len(body)))
        sent = b"" if self.command == "HEAD" else body[: server.drop_after]
        server.requests.append(Request(self.command, name, start, len(sent)))
        if not server.tells_size:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(sent)
        if self.command == "GET" and len(sent) < len(body):
            server.may_drop.wait(60)
            self.close_connection = True


@contextlib.contextmanager
def running(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        thread.join()
        server.server_close()
