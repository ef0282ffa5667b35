import http.server
import shutil
import threading

import pytest

from data_prep import transfer


@pytest.fixture
def copy_of(generated_dir, tmp_path):
    """Copies one generated folder into tmp_path, without the marker, and returns the copy."""
    return lambda folder: shutil.copytree(generated_dir / folder, tmp_path / folder)


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def no_waits(monkeypatch):
    monkeypatch.setattr(transfer, "RETRIES", transfer.RETRIES.new(backoff_factor=0))


class ScriptedHandler(http.server.BaseHTTPRequestHandler):
    """Plays the server's `replies` in turn, repeating the last: a body, a status, "cut", or a
    function of the handler that returns one of these, or None once it has answered itself."""

    def do_GET(self):
        replies = self.server.replies
        reply = replies[min(len(self.server.requests), len(replies) - 1)]
        self.server.requests.append(self.path)
        reply = reply(self) if callable(reply) else reply
        if reply is None:
            return
        if isinstance(reply, int):
            self.send_error(reply)
            return
        body, length = (b"PK half a file", 1000) if reply == "cut" else (reply, len(reply))
        self.send_response(200)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, no_waits):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), ScriptedHandler) as server:
        server.replies, server.requests = [404], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
