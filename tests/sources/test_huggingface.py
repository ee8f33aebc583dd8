"""Saved datasets, and the real Hub clients against a small Hub on loopback."""

import hashlib
import io
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from subprocess import PIPE
from urllib.parse import parse_qs, unquote, urlsplit

import datasets
import pytest
from PIL import Image

import shardline
from shardline.errors import ConfigError

FIRST, SECOND, PICTURES, ABSENT = (digit * 40 for digit in "abcd")


def png(width):
    file = io.BytesIO()
    Image.new("L", (width, 1)).save(file, "png")
    return file.getvalue()


def test_a_saved_dataset_is_read_in_the_order_of_its_state(project):
    folder = project.root / "saved"
    datasets.Dataset.from_dict({"n": [0, 1, 2]}).save_to_disk(folder, num_shards=3)
    datasets.load_from_disk(folder).map(lambda row: {"n": 9})  # leaves a cache file beside them
    state = json.loads((folder / "state.json").read_text())
    state["_data_files"].reverse()
    (folder / "state.json").write_text(json.dumps(state))
    project.source("saved")
    assert project.table()["n"].to_pylist() == [2, 1, 0]


def test_a_saved_dict_gives_the_split_of_the_same_name(project):
    features = datasets.Features(
        image=datasets.Image(),
        label=datasets.ClassLabel(names=["cat", "dog"]),
        grid=datasets.Array2D((1, 2), "int32"),
    )
    splits = {
        name: datasets.Dataset.from_dict(
            {"image": [png(n + 2)], "label": [n], "grid": [[[n, n]]]}, features
        )
        for n, name in enumerate(["train", "test"])
    }
    datasets.DatasetDict(splits).save_to_disk(project.root / "saved")
    code = """
        import io, PIL.Image
        def f(row):
            return {"image": PIL.Image.open(io.BytesIO(row["image"]["bytes"])).width}
    """
    project.map(code, batched=False)
    project.configure(source={"splits": {"train": "saved", "validation": "saved/test"}})
    assert project.rows() == [{"image": 2, "label": 0, "grid": [[0, 0]]}]
    assert project.rows("validation") == [{"image": 3, "label": 1, "grid": [[1, 1]]}]
    with pytest.raises(ConfigError, match="train, test, and no 'validation'"):
        project.configure(source={"splits": {"validation": "saved"}}).plan()


class Hub(BaseHTTPRequestHandler):
    """Serves the one dataset org/words. The server has its `commits`, and where `main` is."""

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        asked = re.fullmatch(r"(?:/api)?/datasets/org/words(?:/([\w-]+)/(\w+)/?(.*))?", path)
        action, revision, name = asked.groups() if asked else (None, "none", None)
        commit = self.server.main if revision in (None, "main") else revision
        if (files := self.server.commits.get(commit)) is None:
            return self.answer(b"", commit, "RevisionNotFound")
        if action == "resolve":
            return self.answer(files.get(name, b""), commit, name not in files and "EntryNotFound")
        if name:
            return self.answer(b"", commit, "EntryNotFound")
        listing = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in files.items()
        ]
        if action == "paths-info":
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            listing = [entry for entry in listing if entry["path"] in form["paths"]]
        value = listing if action in ("tree", "paths-info") else {"id": "org/words", "sha": commit}
        return self.answer(json.dumps(value).encode(), commit, None)

    do_HEAD = do_POST = do_GET  # noqa: N815

    def answer(self, body, commit, error):
        self.send_response(404 if error else 200)
        self.send_header("X-Error-Code", error or "")
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


SCRIPT = """
import json, sys, shardline
for line in sys.stdin:
    try:
        [stage] = shardline.materialize(sys.argv[1], json.loads(line)).stages
        print(json.dumps([stage.status, stage.reasons, stage.manifest]), flush=True)
    except shardline.ShardlineError as error:
        print(json.dumps(["failed", str(error), None]), flush=True)
"""


@contextmanager
def client(project, env):
    """Runs the pipeline in another process, since the clients read their settings on import."""
    command = [sys.executable, "-c", SCRIPT, project.config]
    with subprocess.Popen(command, env=env, stdin=PIPE, stdout=PIPE, text=True) as process:

        def run(**entry):
            entry = {"huggingface": "org/words", "config": "en", "split": "dev"} | entry
            print(json.dumps({"source.splits.train": entry}), file=process.stdin, flush=True)
            status, why, uri = json.loads(process.stdout.readline())
            return status, why, uri and shardline.Dataset.open(uri).to_arrow()[0].to_pylist()

        yield run


def test_a_dataset_by_name_follows_its_branch(project, hub, tmp_path):
    card = (
        b"---\nconfigs:\n- config_name: en\n  data_files:\n  - {split: dev, path: d.jsonl}\n---\n"
    )
    hub.main = FIRST
    hub.commits = {
        commit: {"README.md": card, "d.jsonl": json.dumps({"word": word}).encode()}
        for commit, word in [(FIRST, "old"), (SECOND, "new")]
    }
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(tmp_path / "hf"),
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    hub.commits[PICTURES] = {"a.png": png(3)}
    with client(project, env) as run:
        assert run() == ("ran", ["never built"], ["old"])
        assert run() == ("cached", [], ["old"])
        hub.main = SECOND
        assert run() == ("ran", ["revision changed"], ["new"])
        assert "its splits are dev" in run(split="test")[1]
        pictures = run(revision=PICTURES, config=None, split=None)[2]
        assert pictures == [{"bytes": png(3), "path": "a.png"}]
    with client(project, env | {"HF_HUB_OFFLINE": "1"}) as run:
        assert run(revision=FIRST) == ("cached", [], ["old"])
        assert "cannot load org/words at main" in run()[1]
        assert "does not answer for this commit" in run(revision=ABSENT)[1]
