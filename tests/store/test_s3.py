import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import shardline
from shardline.errors import ConfigError, StoreError
from shardline.store import Record, Store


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
    with ThreadPoolExecutor(12) as threads:
        for key in (f"{round_:032x}" for round_ in range(5)):
            records = [Record(facts={"writer": number}) for number in range(12)]
            adopted = list(threads.map(store.commit, [key] * 12, records))
            assert adopted == [store.records([key])[key]] * 12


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


@pytest.mark.parametrize("uri", ["gs://bucket/x", "s3://", "s3://key:secret@bucket/x"])
def test_a_malformed_location(uri):
    with pytest.raises(ConfigError, match="s3://bucket/") as raised:
        Store(uri)
    assert "secret" not in str(raised.value)
