import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from shardline.config.source import Source
from shardline.digests import digest_bytes
from shardline.errors import ConfigError, DataError
from shardline.sources import discover, read, resolve_declared, survey
from shardline.sources.finding import digest_cache


def write(root, *names, content="n\n1\n"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def pieces(root, *entries):
    return discover(root, Source(splits={"t": entries}), "t")


@pytest.fixture
def reads(monkeypatch):
    """The files that get hashed."""
    seen, digest_file = [], digest_cache.digest_file
    monkeypatch.setattr(digest_cache, "digest_file", lambda p: seen.append(p) or digest_file(p))
    return seen


@pytest.mark.parametrize("entry", ["d", "d/*", "d/**", "d/**/*.csv"])
def test_files_come_sorted_once_each_and_without_clutter(tmp_path, entry):
    root = tmp_path / "project [1]"
    write(root, "d/b.csv", "d/_a.csv", "d/e/c.csv", "d/.x.csv", "d/_SUCCESS", "d/_temporary/x.csv")
    found = pieces(root, str(root / "d/b.csv"), entry)
    assert [piece.name for piece in found] == ["d/b.csv", "d/_a.csv", "d/e/c.csv"]
    assert len({piece.digest for piece in found}) == 1


def test_an_existing_path_is_not_a_glob(tmp_path):
    write(tmp_path, "a[1].csv", "a1.csv")
    assert [piece.name for piece in pieces(tmp_path, "a[1].csv")] == ["a[1].csv"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [("b.csv", "does not exist"), ("*.tsv", "matches no files"), ("a.xlsx", "source.format")],
)
def test_a_wrong_entry_is_a_config_error(tmp_path, entry, message):
    write(tmp_path, "a.xlsx")
    with pytest.raises(ConfigError, match=rf"source\.splits\.t: .*{message}"):
        pieces(tmp_path, entry)


def test_a_settled_file_is_read_once_until_it_is_edited(tmp_path, monkeypatch, reads):
    monkeypatch.setattr(digest_cache, "SETTLE_NS", 0)
    write(tmp_path, "a.csv")
    before = pieces(tmp_path, "a.csv")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(pieces, [tmp_path] * 8, ["a.csv"] * 8)) == [before] * 8
    assert len(reads) == 1

    status = (tmp_path / "a.csv").stat()
    time.sleep(0.02)  # A tick of the file system's clock.
    write(tmp_path, "a.csv", content="n\n2\n")
    os.utime(tmp_path / "a.csv", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert pieces(tmp_path, "a.csv") != before


def test_a_file_just_written_is_not_trusted(tmp_path, monkeypatch, reads):
    monkeypatch.setattr(digest_cache, "SETTLE_NS", 10**12)
    write(tmp_path, "a.csv")
    assert pieces(tmp_path, "a.csv") == pieces(tmp_path, "a.csv")
    assert len(reads) == 2


def test_an_unusable_cache_does_no_harm(tmp_path, monkeypatch):
    write(tmp_path, "a.csv", "shardline/digests.sqlite", content="not a database " * 99)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    [piece] = pieces(tmp_path, "a.csv")
    assert piece.files[0].digest == digest_bytes(b"not a database " * 99)


def test_a_file_that_changes_after_discovery_is_refused(tmp_path):
    write(tmp_path, "a.csv")
    source = Source(splits={"t": "a.csv"})
    [piece] = discover(tmp_path, source, "t")
    tables = read(tmp_path, piece, source, pa.schema({"n": pa.int64()}))
    next(tables)
    write(tmp_path, "a.csv", content='n\n"2')
    with pytest.raises(DataError, match=r"a\.csv changed"):
        list(tables)
    with pytest.raises(DataError, match=r"a\.csv changed"):
        survey(tmp_path, piece, source)


def test_a_declared_folder_is_known_by_names_and_contents(tmp_path):
    write(tmp_path, "a/x", "b/x", "b/.DS_Store", "b/.git/HEAD", "c/y", "e/x", "e/.cfg")
    write(tmp_path, "d/x", content="other")
    a, b, c, d, e = (resolve_declared(tmp_path, name).digest for name in "abcde")
    assert a == b
    assert len({a, c, d, e}) == 4
    with pytest.raises(ConfigError, match="does not exist"):
        resolve_declared(tmp_path, "f")


def test_a_hub_file_comes_from_the_cache_when_offline(tmp_path):
    commit = "a" * 40
    write(tmp_path, "models--org--repo/refs/v1", content=commit)
    write(tmp_path, f"models--org--repo/snapshots/{commit}/vocab.txt", content="words")
    script = (
        "import pathlib, shardline.sources as s\n"
        "for name in 'vocab.txt', 'absent.txt':\n"
        "    print(s.resolve_declared(pathlib.Path(), 'hf://org/repo@v1/' + name).digest)"
    )
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert result.stdout.split() == [digest_bytes(b"words")]
    assert "ConfigError: cannot fetch hf://org/repo@v1/absent.txt" in result.stderr
