import bz2
import lzma
import shutil
import subprocess
from functools import partial

import pyarrow as pa
import pytest

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.sources import discover

PACKERS = {
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": partial(pa.compress, codec="zstd", asbytes=True),
}
LINES = [f'{{"n": {n}}}\n'.encode() for n in range(3000)]
FIRST, SECOND = b"".join(LINES[:1000]), b"".join(LINES[1000:])
ROWS = {"n": list(range(3000))}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extension", "command"),
    [("bz2", "bzip2"), ("xz", "xz -1"), ("zst", "zstd --long=31"), ("zst", "pzstd -p1")],
)
def test_every_stream_that_a_program_wrote_is_read(load, extension, command):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {command}")
    streams = [
        subprocess.run([*command.split(), "-c"], input=part, capture_output=True, check=True).stdout
        for part in (FIRST, b"", SECOND)
    ]
    assert load(f"a.jsonl.{extension}", b"".join(streams)) == ROWS


def test_padding_between_xz_streams_is_not_the_end(load):
    content = lzma.compress(FIRST) + bytes(2**18) + lzma.compress(SECOND) + bytes(4)
    assert load("a.jsonl.xz", content) == ROWS


@pytest.mark.parametrize("extension", PACKERS)
@pytest.mark.parametrize(
    "spoil",
    [lambda data: data[:-3], lambda data: data[:2], lambda data: b"?" + data[1:]],
    ids=["end cut", "start cut", "start damaged"],
)
@pytest.mark.parametrize("streams_before", [0, 1])
def test_a_spoiled_stream_is_an_error(load, extension, spoil, streams_before):
    pack = PACKERS[extension]
    with pytest.raises(DataError, match=rf"a\.jsonl\.{extension} cannot be read.*is whole"):
        load(f"a.jsonl.{extension}", pack(FIRST) * streams_before + spoil(pack(SECOND)))


@pytest.mark.parametrize(
    ("kept", "strays"),
    [
        (["a.csv"], ["_old.csv.bz2", "_old.csv.xz", "_old.tar", "_old.tar.gz"]),
        (["a.png", "b.png", "c.png"], ["all.tar", "d.png.xz"]),
    ],
)
def test_archives_that_a_folder_could_always_hold_are_passed_over(tmp_path, kept, strays):
    for name in kept + strays:
        (tmp_path / name).write_text("a\n1\n")
    pieces = discover(tmp_path, Source(splits={"train": "."}), "train")
    assert [file.path for piece in pieces for file in piece.files] == kept
    assert pieces.passed_over == strays
