"""Which of the project's files a fingerprint follows, and where relative paths start."""

from pathlib import Path

import pytest

from shardline.lineage import ProjectCode, working_in


def changes(root, write, source, args=None):
    """The reasons for a rerun after a change to k.txt."""
    write(root, {"s.py": source, "k.txt": "1"})
    before = ProjectCode(root).fingerprint("s:f", args)
    assert ProjectCode(root).fingerprint("s:f", args) == before
    write(root, {"k.txt": "2"})
    return ProjectCode(root).fingerprint("s:f", args).changes_since(before)


@pytest.mark.parametrize("cache", ["cache", "lru_cache", "lru_cache(maxsize=1)"])
@pytest.mark.parametrize(("body", "expected"), [("load()", ["s.py: load changed"]), ("1", [])])
def test_a_cache_filled_at_import_counts_where_it_is_used(tmp_path, write, cache, body, expected):
    source = f"""
        import functools, pathlib
        @functools.{cache}
        def load(): return pathlib.Path("k.txt").read_text()
        SIZE = len(load())
        def f(): return {body}
    """
    assert changes(tmp_path, write, source) == expected


@pytest.mark.parametrize(
    ("code", "counts"),
    [
        ("def f(): open('k.txt', 'a').write('x')", False),
        ("def f(): Path('k.txt').open(mode='w')", False),
        ("def f(): logging.FileHandler('k.txt')", False),
        ("logging.basicConfig(filename='k.txt')\ndef f(): pass", False),
        ("OUT = Path(__file__).parent / 'k.txt'\ndef f(): OUT.write_text('x')", False),
        ("def f(out='k.txt'): pa.table({}).to_pandas().to_csv(out)", False),
        ("def f():\n  open('k.txt', 'w').close()\n  pa.memory_map('k.txt')", False),
        ("def f():\n  pa.memory_map('k.txt')\n  open('k.txt', 'w')", True),
        ("def f():\n  open('k.txt', 'a')\n  pa.memory_map('k.txt')", True),
        ("def f():\n  p = 'o'\n  open(p, 'w')\n  p = 'k.txt'\n  pa.memory_map(p)", True),
        ("def f(): open(pa.memory_map('k.txt').read(), 'w')", True),
        ("def f(): open('k.txt', 'r+')", True),
    ],
)
def test_a_file_named_only_for_writing_does_not_count(tmp_path, write, code, counts):
    source = f"import logging, pyarrow as pa\nfrom pathlib import Path\npa.cpu_count()\n{code}"
    assert changes(tmp_path, write, source) == ["file k.txt changed"] * counts


@pytest.mark.parametrize(("parameter", "counts"), [("log", False), ("table", True)])
def test_nor_does_an_argument_that_is_only_written(tmp_path, write, parameter, counts):
    source = """
        import pyarrow as pa
        class f:
            def __init__(self, log=None, table=None):
                self.out = log
                pa.memory_map(table)
            def __call__(self): open(self.out, "a")
    """
    assert changes(tmp_path, write, source, {parameter: "k.txt"}) == ["file k.txt changed"] * counts


@pytest.mark.parametrize("path", ["Path('link') / 'k.txt'", "Path('tasks') / '../data/k.txt'"])
def test_a_file_may_be_named_through_a_link_or_from_below(tmp_path, write, path):
    source = f"import pyarrow as pa\nfrom pathlib import Path\ndef f(): pa.memory_map({path})"
    write(tmp_path, {"s.py": source, "data/k.txt": "1"})
    for link in ("link", "data/link"):  # the second is a circle
        (tmp_path / link).symlink_to(tmp_path / "data")
    [name] = ProjectCode(tmp_path).fingerprint("s:f").files
    assert (tmp_path / name).samefile(tmp_path / "data/k.txt")


def test_imports_run_in_the_projects_root(tmp_path, write, monkeypatch):
    source = "import pathlib\nK = pathlib.Path('k.txt').read_text()\ndef f(): return K"
    write(tmp_path, {"s.py": source, "k.txt": "root", "notes/k.txt": "notes"})
    monkeypatch.chdir(tmp_path / "notes")
    assert ProjectCode(tmp_path).load("s:f")() == "root"
    assert Path.cwd() == tmp_path / "notes"


def test_visits_to_a_folder_may_end_in_any_order(tmp_path):
    start, first, second = Path.cwd(), working_in(tmp_path), working_in(tmp_path)
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert Path.cwd() == tmp_path
    assert Path.cwd() == start
