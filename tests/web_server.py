"""A web server on the loopback address, which can misbehave."""

import contextlib
import gzip
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Server(ThreadingHTTPServer):
    """`habit` is one of the words that `_Handler` looks for. `redirects` maps paths to URLs."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.habit, self.redirects = folder, "", {}
        self.served, self.requests, self.delay = 0, [], 0.0
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients hang up once they have seen enough."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        server.requests.append((self.path, self.headers["Authorization"]))
        time.sleep(server.delay)
        habit, file = server.habit, server.folder / path.lstrip("/")
        if path in server.redirects:
            return self._reply(302, {"Location": server.redirects[path]})
        if habit == "fails" or not file.is_file():
            return self._reply(503 if habit == "fails" else 404, {})
        state = file.stat()
        headers = {"ETag": f'"{state.st_mtime_ns}"'}
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if not asked or habit in ("no ranges", "compresses"):
            body = file.read_bytes()
            if habit.startswith("compresses"):
                body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
            return self._reply(200, headers, body)
        start, end = int(asked[1]), min(int(asked[2]) + 1, state.st_size)
        if start >= state.st_size:
            return self._reply(416, {"Content-Range": f"bytes */{state.st_size}"})
        if habit == "short ranges":
            end = min(end, start + 100_000)
        if habit == "wrong ranges":
            start, end = 0, end - start
        with file.open("rb") as stream:
            stream.seek(start)
            body = stream.read(end - start)
        if habit == "compresses ranges":
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{state.st_size}"
        return self._reply(206, headers, body)

    def _reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.server.habit in ("drops", "drops once"):
            body, self.close_connection = body[: len(body) // 2], True
            self.server.habit = self.server.habit.replace("drops once", "")
        self.server.served += len(body)
        with contextlib.suppress(OSError):
            self.wfile.write(body)
