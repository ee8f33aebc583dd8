import pytest

from shardline.tables import exchange


@pytest.fixture(params=[exchange.PARTITION_ENTRIES, 3], ids=["one partition", "many"])
def partitions(request, monkeypatch):
    monkeypatch.setattr(exchange, "PARTITION_ENTRIES", request.param)


@pytest.fixture
def calls(tmp_path):
    """A log outside the project, to which a stage adds the number of rows of each batch."""

    class Calls:
        path = str(tmp_path / "calls")

        def rows(self):
            """Those since the last look."""
            log = tmp_path / "calls"
            count = sum(map(int, log.read_text().split())) if log.exists() else 0
            log.write_text("")
            return count

    return Calls()
