import os
import pickle
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import shardline
from shardline.api.verify import repair, verify
from shardline.errors import ConfigError, StoreError
from shardline.inspection.show import show
from shardline.store import Record, Store, in_use
from shardline.store.backends import bucket, requests, s3_client
from shardline.store.upkeep.garbage import collect
from tests.store.relay import Relay


@pytest.fixture
def store(s3_prefix):
    return Store(s3_prefix)


def test_a_pipeline_gives_the_same_manifests_as_on_a_local_store(built, s3_prefix):
    local = built.open()
    built.configure(store=s3_prefix)
    assert {stage.status for stage in built.plan().stages} == {"stale"}
    built.materialize()
    assert {stage.status for stage in built.plan().stages} == {"cached"}

    data = shardline.Dataset.open(built.open().manifest_uri)
    assert data.manifest_uri == f"{s3_prefix}/manifests/{local.manifest.id}.json"
    assert pickle.loads(pickle.dumps(data)).to_arrow() == local.to_arrow()
    assert all(file.startswith(f"{s3_prefix}/blobs/") for file in data.files())


def test_a_listing_spans_pages_and_is_never_stale(store, s3):
    names = [f"records/{number:04}" for number in range(1100)]
    assert store.files.walk("records") == {}
    s3.fs.pipe({store.files.uri(name): b"" for name in names}, batch_size=16)
    store.files.write("records-of-others", b"")
    assert sorted(store.files.walk("records")) == names
    store.files.remove(names[1:])
    assert list(store.files.walk("records")) == names[:1]


def test_many_keys_are_answered_in_order(store):
    for number in range(0, 80, 2):
        store.files.write(f"f/{number}", b"x" * number)
    paths = [f"f/{number}" for number in range(80)]
    assert store.files.sizes(paths) == [None if n % 2 else n for n in range(80)]
    assert store.files.read(paths) == [None if n % 2 else b"x" * n for n in range(80)]


def test_racing_writers_adopt_one_winner(store):
    with ThreadPoolExecutor(4) as threads:
        for key in (f"{round_:032x}" for round_ in range(2)):
            records = [Record(facts={"writer": number}) for number in range(4)]
            adopted = list(threads.map(store.commit, [key] * 4, records))
            assert adopted == [store.records([key])[key]] * 4


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_refused_credentials_are_named_and_not_shown(store, s3, monkeypatch, variable):
    monkeypatch.setenv(variable, "not-the-right-one")
    with pytest.raises(StoreError, match=r"was refused.*AWS_ACCESS_KEY_ID") as raised:
        store.exists()
    for value in ("not-the-right-one", *s3.environment.values()):
        assert value not in str(raised.value)


def test_missing_credentials(store, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(StoreError, match=r"NoCredentialsError.*AWS_ACCESS_KEY_ID"):
        store.exists()


@pytest.mark.usefixtures("s3_prefix")
def test_a_missing_bucket(built):
    with pytest.raises(StoreError, match="The bucket no-such-bucket does not exist"):
        built.configure(store="s3://no-such-bucket/x").materialize()


@pytest.mark.parametrize("uri", ["ftp://bucket/x", "s3://", "s3://key:secret@bucket/x"])
def test_a_malformed_location(uri):
    with pytest.raises(ConfigError, match="s3://bucket/") as raised:
        Store(uri)
    assert "secret" not in str(raised.value)


def test_an_endpoint_that_never_answered_is_soon_given_up(store, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setattr(requests, "FIRST_PATIENCE_SECONDS", 0.3)
        with pytest.raises(StoreError, match=r"out of reach.*AWS_ENDPOINT_URL") as raised:
            store.exists()
    assert "127.0.0.1" not in str(raised.value)


def test_a_server_that_drops_out_and_comes_back(store, s3, monkeypatch):
    content = bytes(range(256)) * 4096
    monkeypatch.setattr(bucket, "RANGE_BYTES", 200_000)
    with Relay(s3.port) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        store.create()
        relay.fail(after_bytes=300_000, connections=3)
        blob = store.add_bytes([content], ".arrow")
        assert relay.is_well
        relay.fail(after_bytes=300_000, connections=6)
        assert store.local(blob).read_bytes() == content
        assert relay.is_well


def test_a_server_that_ignores_conditions_is_refused(store, monkeypatch):
    class Careless(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()

        do_POST = do_PUT  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Careless) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(StoreError, match="ignores If-None-Match"):
            store.commit("ab" * 16, Record())
        server.shutdown()


def test_verify_show_and_gc(built, store, s3):
    built.configure(store=store.uri).materialize()
    data = built.open()
    assert show(data.manifest_uri).card == show(built.config).card
    blob = data.manifest.shards[0].place("w")[0].blob
    s3.fs.pipe_file(store.files.uri(blob.path), bytes(blob.size))
    assert [fault.path for fault in verify(built.config).faults] == [blob.path]
    assert repair(built.config).ok

    built.materialize({"stages.m.args.n": 3})
    del data
    with in_use(store):
        assert collect(store, keep=1, grace_seconds=0, dry_run=False).removed.files == 0
    collected = collect(store, keep=1, grace_seconds=0, dry_run=False)
    assert collected.by_folder["blobs"].files == 2  # both versions have a column that is just 6
    assert store.lost([blob]) == {blob}
    assert verify(built.config).ok


def test_a_large_blob_goes_in_parts(store, s3, monkeypatch):
    monkeypatch.setattr(s3_client, "PART_BYTES", 5 << 20)
    content = os.urandom(11 << 20)
    blob = store.add_bytes([content], ".ckpt")
    assert s3.fs.info(store.files.uri(blob.path))["ETag"].endswith('-3"')
    assert store.local(blob).read_bytes() == content
