import pytest

from tests.cells import Cells


@pytest.fixture
def cells(tmp_path, monkeypatch):
    return Cells(tmp_path, monkeypatch)
