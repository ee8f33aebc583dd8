import contextlib
import os
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from shardline.errors import StageError
from shardline.lineage import ProjectCode, watch_reads

FINE = ["declared.txt", "folder/a.txt", ".store/a", "env/pyvenv.cfg", "env/lib/a", "../outside.txt"]


@pytest.fixture
def root(tmp_path, write):
    return write(tmp_path / "project", dict.fromkeys(["assets/words.txt", *FINE], ""))


def directly(path):
    path.read_text()


def swallowing_the_error(path):
    with contextlib.suppress(Exception):
        path.read_text()


def raising_another_error(path):
    try:
        path.read_text()
    except StageError:
        raise KeyError from None


def in_a_thread(path):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(path.read_text)


@pytest.mark.parametrize(
    "read", [directly, swallowing_the_error, raising_another_error, in_a_thread]
)
def test_an_undeclared_read_stops_the_stage(root, read):
    with pytest.raises(StageError, match=r"assets/words.txt.*`files:`"), watch_reads(root, []):
        read(root / "assets/words.txt")


def test_a_link_to_a_file_elsewhere_is_a_project_file(root):
    (root / "link.txt").symlink_to(root.parent / "outside.txt")
    with pytest.raises(StageError, match=r"link\.txt"), watch_reads(root, []):
        (root / "link.txt").read_text()


def test_declared_files_tooling_and_writing_are_fine(root):
    with watch_reads(root, [root / "declared.txt", root / "folder"]):
        texts = [(root / name).read_text() for name in FINE]
        for mode in ("w", "a", "a+"):
            with (root / "log.txt").open(mode) as log:
                log.write("x")
    assert texts == [""] * len(FINE)
    assert (root / "log.txt").read_text() == "xxx"


def test_threads_that_others_start_are_not_watched(root):
    inside = threading.Event()

    def read_in_a_new_thread():
        inside.wait()
        with ThreadPoolExecutor(1) as pool:
            return pool.submit((root / "assets/words.txt").read_text).result()

    with ThreadPoolExecutor(1) as other:
        result = other.submit(read_in_a_new_thread)
        with watch_reads(root, []):
            inside.set()
            assert result.result() == ""


def test_imports_and_tracebacks_are_fine(root, write):
    files = {"tasks/s.py": "def f():\n  from . import h\n  h.g()", "tasks/h.py": "def g(): 1 / 0"}
    function = ProjectCode(write(root, files)).load("tasks.s:f")
    with watch_reads(root, []):
        with pytest.raises(ZeroDivisionError) as raised:
            function()
        assert "1 / 0" in "".join(traceback.format_exception(raised.value))


def test_an_import_by_computed_name_stops_the_stage(root, write):
    source = """
        from importlib import import_module
        def f(name): return import_module("tasks.known").N + import_module(f"tasks.{name}").N
    """
    files = {"tasks/s.py": source, "tasks/known.py": "N = 1", "tasks/plugin.py": "N = 2"}
    code = ProjectCode(write(root, files))
    code.fingerprint("tasks.s:f")
    function = code.load("tasks.s:f")
    with watch_reads(root, []):
        assert function("known") == 2
    with pytest.raises(StageError, match=r"plugin\.py was imported"), watch_reads(root, []):
        function("plugin")


@pytest.mark.parametrize(
    "look", [os.listdir, lambda path: list(path.glob("*")), lambda path: list(os.walk(path))]
)
def test_listing_an_undeclared_folder_stops_the_stage(root, look):
    with watch_reads(root, [root / "folder"]):
        assert look(root / "folder")
        assert look(root / ".store")
    with pytest.raises(StageError, match=r"listed assets.*`files:`"), watch_reads(root, []):
        look(root / "assets")


def test_what_the_code_created_may_be_read_back(root):
    made = set()
    with watch_reads(root, [], made):
        (root / "a.tmp").write_text("a")
        (root / "a.tmp").rename(root / "a.txt")
        (root / "scratch").mkdir()
        (root / "assets").mkdir(exist_ok=True)
        with (root / "assets/words.txt").open("a") as file:
            file.write("more")
    with watch_reads(root, [], made):
        assert (root / "a.txt").read_text() == "a"
        assert not list((root / "scratch").iterdir())
    with pytest.raises(StageError, match=r"words\.txt"), watch_reads(root, [], made):
        (root / "assets/words.txt").read_text()
