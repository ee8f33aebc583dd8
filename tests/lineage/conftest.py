import sys
from textwrap import dedent

import pytest


def write_files(root, files):
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))
    return root


@pytest.fixture(scope="session")
def write():
    return write_files


@pytest.fixture(autouse=True)
def restore_imports(monkeypatch):
    """Leaves the repository's own `tasks` package importable for the tests that follow."""
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr("shardline.lineage.importer.Importer._current", None)
    before = {name: module for name, module in sys.modules.items() if name.startswith("tasks")}
    yield
    for name in [name for name in sys.modules if name.startswith("tasks")]:
        del sys.modules[name]
    sys.modules.update(before)
