"""Downloading a model through the hub's own client, from a stand-in mirror on loopback."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

FETCH = """
import sys
from clue_ft.backbones.checkpoint import fingerprint, locate
from clue_ft.config.schema import ModelConfig
folder = locate(ModelConfig(path="someone/model"), weights=sys.argv[1] == "weights")
print(sys.argv[1] == "weights" and fingerprint(folder))
"""


@pytest.fixture
def mirror(checkpoint):
    folder = checkpoint("qwen2")

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            *_, revision, name = self.path.split("/")
            server.asked.append(self.path)
            content = (folder / name).read_bytes() if (folder / name).is_file() else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", server.main if revision == "main" else revision)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            if not content:
                self.send_header("X-Error-Code", "EntryNotFound")
            elif name.endswith(".safetensors"):
                self.send_header("X-Xet-Hash", "0" * 64)
                self.send_header("X-Xet-Refresh-Route", f"{server.url}/xet-token")
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.main, server.asked, server.url = "a" * 40, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_weights_come_from_the_mirror_and_from_the_commit_of_the_config(mirror, checkpoint, tmp_path):
    from clue_ft.backbones.checkpoint import fingerprint

    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": mirror.url, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}

    def fetch(what):
        return subprocess.check_output([sys.executable, "-c", FETCH, what], env=environment, text=True, timeout=60)

    fetch("tokenizer")
    mirror.main = "b" * 40
    assert fetch("weights").strip() == fingerprint(checkpoint("qwen2"))
    assert "/xet-token" not in mirror.asked
    (snapshot,) = tmp_path.glob("hub/**/snapshots/*")
    assert {file.name for file in snapshot.iterdir()} == {file.name for file in checkpoint("qwen2").iterdir()}
