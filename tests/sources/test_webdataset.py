import gzip
import io
import subprocess
import sys
import tarfile

import pytest

import shardline
from shardline.config.source import Source
from shardline.errors import ConfigError, DataError
from shardline.sources import discover
from shardline.sources.readers.webdataset import members

SAMPLES = [
    {"__key__": "v1.0/a", "jpg": b"\xff\xd8", "cls": 3, "txt": "café\n", "json": {"w": 1}},
    {"__key__": "v1.0/b", "jpg": b"", "seg.PNG": b"\x89", "json": {"w": 2.5, "tags": ["x"]}},
    {"__key__": "c" * 120, "cls": 0, "en.txt": "007"},
]


def tar(*entries):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in entries:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


TWO = tar(("a.txt", b"one"), ("b.txt", b"two"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_the_samples_of_the_librarys_writer_are_rows(tmp_path, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "torch", None)  # The writer does without, and loads faster.
    import webdataset

    with webdataset.TarWriter(str(tmp_path / name)) as writer:
        for sample in SAMPLES:
            writer.write(sample)
    monkeypatch.delitem(sys.modules, "torch")
    data = shardline.read(tmp_path / name, store=tmp_path / "store", cluster="inline").dataset()
    assert data[:] == {
        "__key__": [sample["__key__"] for sample in SAMPLES],
        "cls": [3, None, 0],
        "jpg": [b"\xff\xd8", b"", None],
        "json": [{"w": 1.0, "tags": None}, {"w": 2.5, "tags": ["x"]}, None],
        "txt": ["café\n", None, None],
        "seg.png": [None, b"\x89", None],
        "en.txt": [None, None, "007"],
    }
    assert data.source_of(2).row == 3


@pytest.mark.parametrize("name", ["a.tar", "a.tgz", "a.tar.bz2", "a.tar.xz"])
def test_the_tar_programs_archive_is_read_without_its_clutter(load, tmp_path, name):
    files = ["._a.cls", "a.cls", "._a.wav", "a.wav", ".DS_Store", "README", "b.cls"]
    (folder := tmp_path / "d").mkdir()
    for file in files:
        (folder / file).write_text("7\n")
    listed = ["d", *(f"d/{file}" for file in files)]
    subprocess.run(["tar", "-caf", name, "--no-recursion", *listed], cwd=tmp_path, check=True)
    assert load(name, (tmp_path / name).read_bytes()) == {
        "__key__": ["d/a", "d/b"],
        "cls": [7, 7],
        "wav": [b"7\n", None],
    }


def test_joined_tars_are_read_to_the_end(load):
    assert load("a.tar", TWO + tar() + TWO)["txt"] == ["one", "two"] * 2


def test_a_declared_type_decides_how_a_member_is_decoded(load):
    raw = {"cls": b"007", "json": b'{"a":1}', "txt": b"\xe9", "score": b"0.5\n", "box": b"[1]"}
    types = {"cls": "string", "json": "string", "txt": "binary", "score": "float32"}
    content = tar(*((f"a.{extension}", own) for extension, own in raw.items()), ("a.id", b"x"))
    found = load("a.tar", content, types=types | {"box": "list<int8>"}, columns=list(raw))
    assert found == dict(zip(raw, [["007"], ['{"a":1}'], [b"\xe9"], [0.5], [[1]]], strict=True))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([("a.jpg", b""), ("b.jpg", b""), ("a.cls", b"1")], "'a' are apart.*--sort=name"),
        ([("a.jpg", b""), ("a.JPG", b"")], "'a.JPG' appears twice"),
        ([("a.cls", b"1"), ("b.cls", b"cat")], "sample 'b'.*not an integer.*string"),
        ([("a.txt", b"\xe9")], r"sample 'a'.*source\.encoding"),
        ([("a.json", b"{")], "sample 'a'.*not valid JSON"),
        ([("a.json", b'{"x": 1}'), ("b.json", b'{"x": "y"}')], "sample 'b'.*another type"),
        ([("\udce9.txt", b"")], "not UTF-8"),
    ],
)
def test_a_bad_sample_is_named(load, entries, message):
    with pytest.raises(DataError, match=message):
        load("a.tar", tar(*entries))


def test_a_link_is_not_taken_for_a_missing_member(load, tmp_path):
    (tmp_path / "a.txt").write_text("same")
    (tmp_path / "b.txt").hardlink_to(tmp_path / "a.txt")
    content = subprocess.check_output(["tar", "-cf", "-", "a.txt", "b.txt"], cwd=tmp_path)
    with pytest.raises(DataError, match=r"'b\.txt' is a link"):
        load("a.tar", content)


@pytest.mark.parametrize("length", [100, 512, 514, 600, 1024, 1100, 2048])
@pytest.mark.parametrize("columns", [None, ["__key__"]])
def test_a_tar_that_is_cut_anywhere_is_an_error(load, length, columns):
    with pytest.raises(DataError, match=r"a\.tar cannot be read.*is whole"):
        load("a.tar", TWO[:length], columns=columns)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.tar", TWO[:1024] + b"?" + TWO[1025:]), ("a.tar.gz", gzip.compress(TWO)[:-4])],
    ids=["header", "checksum"],
)
def test_damage_is_not_taken_for_the_end(load, name, content):
    with pytest.raises(DataError, match="is whole"):
        load(name, content)


def test_a_member_over_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(members, "MAX_MEMBER_BYTES", 1000)
    with pytest.raises(DataError, match=r"a\.bin is larger than the limit"):
        load("a.tar", tar(("a.bin", bytes(1001))))


def test_an_archive_beside_tables_is_not_mixed_with_them(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a": 1}')
    (tmp_path / "download.tar").write_bytes(TWO)
    with pytest.raises(ConfigError, match=r"download\.tar is of another kind"):
        discover(tmp_path, Source(splits={"train": "."}), "train")
