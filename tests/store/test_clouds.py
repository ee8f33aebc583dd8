"""Sources, declared files and the store on `gs://` and `az://`."""

import gzip
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardline
from shardline.api.verify import verify
from shardline.config.source import Source
from shardline.errors import ConfigError, DataError, StoreError
from shardline.secrets import masked
from shardline.sources import discover, survey
from shardline.store import Record, Store
from shardline.store.backends import obstore_client, requests
from shardline.store.backends.bucket import Bucket, Object
from tests.clouds import azure, google, http, serving, use  # noqa: F401
from tests.s3 import free_ports
from tests.store.relay import Relay

# ruff: noqa: F811
pytestmark = pytest.mark.server


@pytest.fixture(params=["azure", "google"])
def cloud(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def prefix(cloud, use):
    return use(cloud)


@pytest.fixture
def put(cloud, prefix):
    return lambda name, data: cloud.put(f"{Bucket.split(prefix)[1]}/{name}", data)


def names(entry):
    return [piece.name for piece in discover(Path(), Source(splits={"train": entry}), "train")]


def test_a_pipeline_reads_and_stores_in_a_bucket_and_redoes_only_what_is_new(project, prefix, put):
    pq.write_table(pa.table({"v": [2]}), parquet := pa.BufferOutputStream())
    put("in/a b+é%20#.csv.gz", gzip.compress(b"v\n1\n"))
    put("in/b.parquet", parquet.getvalue().to_pybytes())
    put("word.txt", b"old")
    code = "def f(batch, word): return {'w': [open(word).read()]}"
    project.configure(source={"splits": {"train": f"{prefix}/in"}}, store=f"{prefix}/store")
    project.map(code, files={"word": f"{prefix}/word.txt"}).materialize()

    put("in/c.jsonl", b'{"v": 3}\n')
    source = project.plan().stages[0]
    assert (source.shards_run, source.shards_reused) == (1, 2)
    put("word.txt", b"new")
    assert project.rows() == [{"v": v, "w": "new"} for v in (1, 2, 3)]
    assert shardline.Dataset.open(project.open().manifest_uri).to_arrow().num_rows == 3
    assert verify(project.config).ok


@pytest.mark.parametrize("count", [0, 2, 3, 7])
def test_a_listing_can_stop_after_its_first_page(prefix, put, monkeypatch, count):
    monkeypatch.setattr(obstore_client, "FIRST_PAGE", 3)
    paths = [f"in/{number}" for number in range(count)]
    for path in paths:
        put(path, b"x")
    bucket, folder = Bucket.split(prefix)
    assert [one.key for one in bucket.below(f"{folder}/in/")] == [f"{folder}/{p}" for p in paths]
    assert Store(prefix).files.first("in", 3) == paths[:3]


def test_globs_and_folders_pass_over_clutter_and_the_markers_of_folders(prefix, put):
    for name in ("a.csv", "ab/c.csv", "b.csv", ".hidden.csv"):
        put(name, b"v\n1\n")
    for name in ("ab", "empty/", "none.csv"):
        put(name, b"")
    for entry, expected in {
        "": ["a.csv", "ab/c.csv", "b.csv", "none.csv"],
        "a*": ["a.csv", "ab/c.csv"],
        "ab": ["ab/c.csv"],
        "*/*.csv": ["ab/c.csv"],
    }.items():
        assert names(f"{prefix}/{entry}") == [f"{prefix}/{name}" for name in expected]
    with pytest.raises(ConfigError, match="matches no files"):
        names(f"{prefix}/a")
    with pytest.raises(StoreError, match="has `//`"):
        names(f"{prefix}/ab//c.csv")


def test_an_object_that_changed_since_it_was_listed(prefix, put, tmp_path):
    put("a.csv", b"v\n1\n")
    source = Source(splits={"train": prefix})
    [piece] = discover(tmp_path, source, "train")
    [named] = discover(tmp_path, Source(splits={"train": f"{prefix}/a.csv"}), "train")
    assert named.digest == piece.digest
    put("a.csv", b"v\n2\n")
    with pytest.raises(DataError, match="changed during the run"):
        survey(tmp_path, piece, source)


@pytest.mark.parametrize("scheme", ["az", "gs"])
def test_objects_that_share_an_etag_are_told_apart(scheme):
    bucket = Bucket("b", scheme)
    assert bucket.digest(Object("a", 1, "0x1")) != bucket.digest(Object("b", 1, "0x1"))


def test_racing_writers_adopt_one_winner(prefix):
    store, key = Store(prefix), "ab" * 16
    records = [Record(facts={"writer": number}) for number in range(4)]
    first = store.commit(key, records[0])
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(store.commit, [key] * 4, records)) == [first] * 4


def test_removing_goes_on_past_a_missing_file(prefix):
    files = Store(prefix).files
    for name in "ac":
        files.write(f"f/{name}", b"")
    assert list(files.walk("f")) == ["f/a", "f/c"]
    files.remove(["f/a", "f/b", "f/c"])
    assert files.walk("f") == {}


def test_a_forked_process_is_refused_where_it_would_hang(prefix):
    store = Store(prefix)
    assert not store.exists()
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        try:
            store.files.read(["a"])
        except StoreError as error:
            os._exit("spawn" not in str(error))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    "variables",
    [
        "CONNECTION_STRING=AccountName=tests;AccountKey={key};BlobEndpoint={url};",
        "CONNECTION_STRING=BlobEndpoint={url};SharedAccessSignature={sas}",
        "ACCOUNT_NAME=tests ENDPOINT={url} SAS_TOKEN={sas}",
    ],
)
def test_azures_other_credentials(azure, use, monkeypatch, variables):
    files = Store(use(azure)).files
    url, _, key = azure.environment.values()
    for name in azure.environment:
        monkeypatch.delenv(name)
    for variable in variables.format(url=url, key=key, sas=azure.sas).split():
        name, _, value = variable.partition("=")
        monkeypatch.setenv(f"AZURE_STORAGE_{name}", value)
    assert masked(value) == "***"
    files.write("f/a", b"here")  # Azurite fails on a batch of deletions under a SAS token
    assert (files.read(["f/a"]), list(files.walk("f"))) == ([b"here"], ["f/a"])


def test_azures_failures_are_explained_and_show_no_token(azure, use, monkeypatch):
    store = Store(use(azure))
    with pytest.raises(StoreError, match="The bucket no-such-one does not exist"):
        names("az://no-such-one/a.csv")
    monkeypatch.setattr(requests, "FIRST_PATIENCE_SECONDS", 0.2)
    for name, value, expected in [
        ("ACCOUNT_KEY", "not base64 hunter2", "missing or malformed"),
        ("ACCOUNT_KEY", "hunter22", "was refused.*AZURE_STORAGE_CONNECTION_STRING"),
        ("ENDPOINT", f"http://127.0.0.1:{free_ports(1)[0]}/hunter2", "out of reach"),
    ]:
        monkeypatch.setenv(f"AZURE_STORAGE_{name}", value)
        with pytest.raises((ConfigError, StoreError), match=expected) as raised:
            store.exists()
        assert "hunter2" not in str(raised.value)
    with pytest.raises(ConfigError, match="no token") as raised:
        Store(f"az://container/store?{azure.sas}")
    assert "sig=" not in str(raised.value)


def test_only_the_part_that_failed_is_sent_to_azure_again(azure, use, http, monkeypatch):
    store, content, parts = Store(use(azure)), os.urandom(3000), []

    def answer(request, body):
        if "comp=block&" in request.path:
            parts.append(body)
            if body == content[2000:] and parts.count(body) < 3:
                return 503, {}, b"<Error><Code>ServerBusy</Code></Error>"
        return request.pass_on(http, azure.port, body)

    monkeypatch.setattr(obstore_client, "PART_BYTES", 1000)
    with serving(answer) as url:
        monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", f"{url}/tests")
        blob = store.add_bytes([content], ".ckpt")
        assert store.local(blob).read_bytes() == content
    assert len(parts) == 5


def test_azure_drops_out_and_comes_back(azure, use, monkeypatch):
    store, content = Store(use(azure)), os.urandom(1 << 20)
    with Relay(azure.port) as relay:
        monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", f"{relay.url}/tests")
        store.create()
        relay.fail(after_bytes=300_000, connections=2)
        blob = store.add_bytes([content], ".arrow")
        assert relay.is_well
        relay.fail(after_bytes=300_000, connections=2)
        assert store.local(blob).read_bytes() == content
        assert relay.is_well
