"""The real Hub clients behind a proxy on loopback that refuses them."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

SCRIPT = """
import json, sys, shardline
for overrides in json.loads(sys.argv[2]):
    try:
        shardline.materialize(sys.argv[1], overrides)
    except shardline.ShardlineError as error:
        print(json.dumps(str(error)))
"""
USES = [
    {"stages.m.files": {"words": "hf://org/words/vocabulary.txt"}},
    {"source.splits.train": {"huggingface": "org/words"}},
    {"source.splits.train": {"huggingface": "org/words", "revision": "a" * 40}},
]


class Proxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_error(407)

    def log_message(self, *arguments):
        pass


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "cause"), [("http", "407"), ("gopher", "Unknown scheme")])
def test_a_proxy_that_fails_is_named_without_its_password(project, scheme, cause):
    project.data([{"v": 1}]).map("def f(batch, words=None): return batch")
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        place = f"127.0.0.1:{proxy.server_port}"
        env = {name: v for name, v in os.environ.items() if not name.lower().endswith("_proxy")}
        env |= {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": f"https://{place}"}
        env["HTTPS_PROXY"] = f"{scheme}://me:s3cr3t@{place}"
        command = [sys.executable, "-c", SCRIPT, project.config, json.dumps(USES)]
        errors = subprocess.check_output(command, env=env, text=True, timeout=100).splitlines()
        proxy.shutdown()
    assert len(errors) == len(USES)
    for error in errors:
        assert all(part in error for part in ("org/words", cause, "HTTPS_PROXY")), error
        assert "s3cr3t" not in error
