"""Throwaway projects, driven as a user would: from Python, or from the command line."""

import json
import os
import subprocess
import sys
from textwrap import dedent

from tokenizers import Tokenizer, models, pre_tokenizers

import shardline
from shardline.project import init_project
from tests.forking import run_forked

NEED_NO_SERVER = {"gc", "init", "log", "plan", "preview", "show", "tag", "trace", "verify"}


def write_files(root, files):
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))
    return root


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def save_tokenizer(path, words):
    vocabulary = {word: id_ for id_, word in enumerate(["[PAD]", "[UNK]", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(path))


def ran(report):
    """The shards that each stage ran or would run, summed over splits. Cached ones are left out."""
    counts = {}
    for stage in report.stages:
        if stage.status != "cached":
            counts[stage.name] = counts.get(stage.name, 0) + stage.shards_run
    return counts


def reasons(report, name):
    return next(stage.reasons for stage in report.stages if stage.name == name)


class Project:
    """Its config reads `in/*.jsonl` and runs inline, until a test says otherwise."""

    def __init__(self, root):
        self.root = root
        self.settings = {
            "name": "test",
            "cluster": "inline",
            "source": {"splits": {"train": "in/*.jsonl"}},
        }
        (root / "flows").mkdir(parents=True)
        self.configure()

    @property
    def config(self):
        return self.root / "pipeline.yaml"

    @property
    def store(self):
        return self.root / ".shardline"

    def init(self):
        init_project(self.root)
        return self

    def write(self, files):
        write_files(self.root, files)
        return self

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def configure(self, **settings):
        self.settings |= settings
        self.config.write_text(json.dumps(self.settings))
        return self

    def source(self, train, **options):
        """A source with the one split `train`."""
        return self.configure(source={"splits": {"train": train}, **options})

    def data(self, *files):
        """A JSON Lines file for each list of rows."""
        return self.write({f"in/{i:03}.jsonl": jsonl(rows) for i, rows in enumerate(files)})

    def map(self, code, **options):
        """One stage `m`, which is the `f` that `code` defines."""
        self.write({"steps.py": code})
        return self.configure(stages=[{"name": "m", "map": "steps:f", **options}])

    def materialize(self, overrides=None, **options):
        return shardline.materialize(self.config, overrides, **options)

    def plan(self, overrides=None, **options):
        return shardline.plan(self.config, overrides, **options)

    def open(self, split="train", stage=None):
        return shardline.open_dataset(self.config, split, stage)

    def table(self, split="train"):
        self.materialize()
        return self.open(split).to_arrow()

    def rows(self, split="train"):
        return self.table(split).to_pylist()

    def start(self, *arguments, env=None, output=subprocess.PIPE, **options):
        """The command does not inherit the debugger that `ray.init` sets in this process."""
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "shardline", *map(str, arguments)],
            cwd=self.root,
            env=os.environ | {"PYTHONBREAKPOINT": ""} | (env or {}),
            stdout=output,
            stderr=output,
            text=True,
            **options,
        )

    def forked(self, *arguments, env=None, status=0):
        done = run_forked(list(map(str, arguments)), self.root, os.environ | (env or {}))
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def cli(self, *arguments, env=None, status=0):
        """A variable may be one that counts only at start-up, so `env` takes a new process."""
        if arguments[0] in NEED_NO_SERVER and not env:
            return self.forked(*arguments, status=status)
        with self.start(*arguments, env=env) as process:
            try:
                out, err = process.communicate(timeout=300)
            finally:
                process.terminate()
        assert process.returncode == status, out + err
        return subprocess.CompletedProcess(arguments, status, out, err)
