"""A web server on the loopback interface, which gives one file with the habits of real ones."""

import hashlib
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from zoo.datasets import catalogue


class Mirror(BaseHTTPRequestHandler):
    """The first folder of the path says how to behave."""

    def do_GET(self):
        server, habit = self.server, self.path.split("/")[1]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.requests.append((habit, start))
        if habit == "silent":
            server.finished.wait()
            return
        if habit == "missing":
            self.send_error(404)
            return
        if habit == "apologetic":  # An error page that claims success, and has no length.
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(b"\n<!DOCTYPE html><p>Sorry, try later.")
            return
        if habit == "moved":
            self.send_response(302)
            self.send_header("Location", "/good/file")
            self.end_headers()
            return
        start = 0 if "rangeless" in habit else start
        content = {"corrupt": server.content[::-1], "portal": b"Sign in"}.get(habit, server.content)
        body = content[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Type", "text/html" if habit == "mislabelling" else "x/y")
        if habit != "overlong":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if "flaky" in habit or (habit == "stalling" and start == 0):
            body = body[:30_000]
        self.wfile.write(body + b"more" * (habit == "overlong"))
        if habit == "stalling":
            server.finished.wait()

    def log_message(self, *_):
        pass


@contextmanager
def serving(entry, content, monkeypatch):
    """Make `content` the download of the catalogue's `entry`. `server.use` picks the habits."""
    remote = replace(entry.files[0], size=len(content), sha256=hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(catalogue.CATALOGUE, entry.info.name, replace(entry, files=(remote,)))
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.content, server.requests, server.finished = content, [], threading.Event()
        server.handle_error = lambda *_: None  # Clients hang up.
        server.use = lambda *habits: monkeypatch.setenv(
            "ZOO_MIRROR", " ".join(f"http://127.0.0.1:{server.server_port}/{h}" for h in habits)
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.finished.set()
            server.shutdown()
