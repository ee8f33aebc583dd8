import pyarrow as pa
import pytest

from shardline.config.source import Source
from shardline.sources import agree, discover, read, survey
from shardline.sources.readers import text


@pytest.fixture(autouse=True)
def _own_digest_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)


@pytest.fixture
def load_splits(tmp_path):
    """Write files, given as {split: {name: content}}, and read each split into a table."""

    def load_splits(splits, **options):
        for files in splits.values():
            for name, content in files.items():
                data = content.encode() if isinstance(content, str) else content
                (tmp_path / name).write_bytes(data)
        source = Source(splits={split: list(files) for split, files in splits.items()}, **options)
        pieces = {split: discover(tmp_path, source, split) for split in splits}
        surveys = {s: [(p, survey(tmp_path, p, source)) for p in pieces[s]] for s in splits}
        return {
            split: pa.concat_tables(
                [schema.empty_table()]
                + [t for piece in pieces[split] for t in read(tmp_path, piece, source, schema)]
            )
            for split, schema in agree(surveys, source).items()
        }

    return load_splits


@pytest.fixture
def load(load_splits):
    """The columns of one file."""
    return lambda name, content, **options: load_splits({"train": {name: content}}, **options)[
        "train"
    ].to_pydict()
