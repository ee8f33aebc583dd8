"""Follows each page as a reader would, in a new project, and compares what the page shows."""

import doctest
import io
import os
import re
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest

from shardline.cli import app
from tests.docs.pages import PAGES, Block, commands

LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
VARYING = re.compile(r"\d+\.\d s\b|─+")  # a table's times, and the rule whose length they set
SIGNS = [
    (pytest.mark.server, r"\$ .*shardline (run|preprocess|train)\b"),
    (pytest.mark.slow, r"tensorflow|keras|torch|train=True"),
]


class Reader:
    """Does what a block says, in the working folder. A page's Python blocks share one scope."""

    def __init__(self, server):
        self.server = server
        self.scope = {"__name__": "example"}

    def follow(self, block):
        if block.language == "diff":
            apply_diff(block)
        elif block.file:
            block.file.write_text(block.text)
            if block.language == "python":
                self.run(["python", str(block.file)])
        elif block.language == "console":
            for line, shown in block.session():
                self.type_in(line, shown)
        elif block.language == "pycon":
            self.converse(block)
        elif block.language == "python":
            exec(compile(block.text, block.where, "exec"), self.scope)
        keep_configs_inline()

    def type_in(self, line, shown):
        with redirect_stdout(io.StringIO()) as output:
            for words in commands(line):
                self.run(words)
                keep_configs_inline()
        printed = output.getvalue()
        want, got = (VARYING.sub("", text) for text in (shown, printed))
        if shown and not doctest.OutputChecker().check_output(want, got, LOOSELY):
            pytest.fail(f"$ {line}\nshows\n{shown}\nand printed\n{printed}")

    def run(self, words):
        match words:
            case ["cd", folder]:
                os.chdir(folder)
            case ["python", script, *arguments]:
                with patch.object(sys, "argv", [script, *arguments]):
                    runpy.run_path(script, run_name="__main__")
            case ["shardline", "run" | "preprocess" | "train", *_]:
                with self.server():
                    shardline(words[1:])
            case ["shardline", *arguments]:
                shardline(arguments)
            case _:
                pytest.fail(f"Cannot run {words}. Use an `sh` block, or mark this one `not-run`.")

    def converse(self, block):
        test = doctest.DocTestParser().get_doctest(block.text, {}, block.where, None, 0)
        test.globs, failures = self.scope, []
        runner = doctest.DocTestRunner(verbose=False, optionflags=LOOSELY)
        runner.run(test, out=failures.append, clear_globs=False)
        if failures:
            pytest.fail("".join(failures))


def shardline(arguments):
    assert not app(arguments, exit_on_error=False, result_action="return_value")


def apply_diff(block):
    lines = block.text.splitlines(keepends=True)[1:]
    old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    text = block.file.read_text()
    assert text.count(old) == 1, block.where
    block.file.write_text(text.replace(old, new))


def keep_configs_inline():
    for config in Path().glob("configs/*.yaml"):
        if "cluster:" not in (text := config.read_text()):
            config.write_text(f"cluster: inline\n{text}")


@pytest.fixture
def reader(project, request, monkeypatch):
    @contextmanager
    def server():
        """Prefect may be imported already, and then it does not read the variable again."""
        from prefect.settings import PREFECT_API_URL, temporary_settings

        with ThreadPoolExecutor() as meanwhile:  # when these tests run alone, both take long
            meanwhile.submit(import_module, "keras")
            url = request.getfixturevalue("prefect_url")
        with (
            patch.dict(os.environ, PREFECT_API_URL=url),
            temporary_settings({PREFECT_API_URL: url}),
        ):
            yield

    monkeypatch.chdir(project.init().root)
    monkeypatch.syspath_prepend(project.root)
    for name in [name for name in sys.modules if name.partition(".")[0] == "tasks"]:
        del sys.modules[name]  # the repository's own, which `restore_imports` puts back
    keep_configs_inline()
    return Reader(server)


def with_marks(page):
    code = "".join(block.text for block in page.blocks() if block.runs)
    return pytest.param(page, marks=[mark for mark, sign in SIGNS if re.search(sign, code)])


@pytest.mark.parametrize(
    "page", [with_marks(p) for p in PAGES if p.blocks("python", "pycon", "console")], ids=str
)
def test_the_examples_run_and_give_what_the_page_shows(page, reader):
    if any("torch" in block.text for block in page.blocks("python") if block.runs):
        pytest.importorskip("torch")
    for block in page.blocks():
        if block.runs:
            reader.follow(block)


@pytest.mark.parametrize(
    ("language", "text"),
    [("console", "$ shardline init .\nWrote 7 files...\n"), ("pycon", ">>> 1 - 1\n7\n")],
)
def test_a_wrong_result_is_noticed(reader, language, text):
    with pytest.raises(pytest.fail.Exception, match="7"):
        reader.follow(Block("here", language, True, text))
