import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from shardline.digests import digest_bytes
from shardline.errors import ConfigError, StoreError
from shardline.store import Blob
from shardline.store.backends import cache as caching
from shardline.store.backends.cache import Cache

SIZE = 100
HOLDER = """
import sys
from pathlib import Path
from shardline.store.backends.cache import Cache
from shardline.store import Blob
path = Cache(Path(sys.argv[1]), 100).get(Blob("x.arrow", 100, sys.argv[2]), [bytes(100)], "")
print(path, flush=True)
input()
"""


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(caching, "WAIT_SECONDS", 0)


def content(number):
    return bytes([number]) * SIZE


def get(cache, number, downloads=None, served=None):
    def download():
        if downloads is not None:
            downloads.append(number)
        yield served or content(number)

    return cache.get(Blob("x.arrow", SIZE, digest_bytes(content(number))), download(), "s3://b/x")


def used(cache):
    return sum(file.stat().st_size for file in cache.folder.glob("*.arrow*"))


def test_the_least_recently_used_go_first(tmp_path):
    cache, downloads = Cache(tmp_path, 350), []
    (tmp_path / "mine.txt").write_bytes(bytes(1000))
    for number in (1, 2, 3, 1, 4, 1, 3, 2):
        assert get(cache, number, downloads).read_bytes() == content(number)
        assert used(cache) <= 350
    assert downloads == [1, 2, 3, 4, 2]
    assert (tmp_path / "mine.txt").exists()


def test_a_file_stays_while_its_path_is_held(tmp_path):
    cache = Cache(tmp_path, 2 * SIZE)
    first = get(cache, 1)
    for number in range(2, 6):
        get(cache, number)
    second = get(cache, 6)
    with pytest.raises(StoreError, match=r"no room.*SHARDLINE_CACHE_BYTES"):
        get(cache, 7)
    assert (first.read_bytes(), second.read_bytes()) == (content(1), content(6))
    del first
    assert get(cache, 7).read_bytes() == content(7)


def test_another_process_holds_a_file_until_it_dies(tmp_path):
    cache = Cache(tmp_path, SIZE)
    command = [sys.executable, "-c", HOLDER, tmp_path, digest_bytes(content(0))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        with pytest.raises(StoreError, match="no room"):
            get(cache, 1)
        holder.kill()
    assert get(cache, 1).read_bytes() == content(1)


def test_racing_readers_share_one_download(tmp_path):
    cache, downloads = Cache(tmp_path, 10 * SIZE), []
    numbers = sorted([*range(10)] * 8)
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda n: get(cache, n, downloads).read_bytes(), numbers))
    assert found == list(map(content, numbers))
    assert sorted(downloads) == list(range(10))


@pytest.mark.parametrize("served", [content(2), content(1)[:-1], content(1) + b"more"])
def test_a_bad_download_is_never_handed_out(tmp_path, served):
    cache = Cache(tmp_path, SIZE)
    with pytest.raises(StoreError, match="s3://b/x is damaged"):
        get(cache, 1, served=served)
    assert get(cache, 1).read_bytes() == content(1)


def test_the_limit_is_a_number(monkeypatch):
    monkeypatch.setenv("SHARDLINE_CACHE_BYTES", "10GB")
    with pytest.raises(ConfigError, match="SHARDLINE_CACHE_BYTES is '10GB'"):
        Cache.here()
