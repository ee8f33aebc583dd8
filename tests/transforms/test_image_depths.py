"""`images:decode` scales every depth or refuses it, and names the file that it fails on."""

import io

import numpy as np
import pytest
from PIL import Image

from shardline import StageError
from shardline.transforms.images import decode


def saved(values, dtype, kind):
    file = io.BytesIO()
    Image.fromarray(np.array([values], dtype)).save(file, kind)
    return file.getvalue()


def decoded(file, **options):
    return decode({"image": [file]}, 1, 2, mode="L", **options)["image"].ravel().tolist()


@pytest.mark.parametrize(
    "file",
    [
        b"P5 2 1 65535 \x40\x00\xc0\x00",
        b"P5 2 1 1023 \x01\x00\x03\x00",
        b"P2 2 1 65535 16384 49152",
        saved([16384, 49152], "u2", "PNG"),
        saved([16384, 49152], "u2", "TIFF"),
        saved([16384, 49152], ">u2", "TIFF"),
        saved([64, 192], "i4", "TIFF"),
        saved([0.25, 0.75], "f4", "TIFF"),
    ],
    ids=range(8),
)
def test_every_depth_is_scaled(file):
    assert decoded(file) == [64, 192]


@pytest.mark.parametrize("dtype", ["i4", "f4"])
@pytest.mark.parametrize("black", [0, -32768])
def test_values_of_no_known_range_need_levels(dtype, black):
    file = saved([black + 16384, black + 49152], dtype, "TIFF")
    with pytest.raises(ValueError, match="levels"):
        decoded(file)
    assert decoded(file, levels=[black, black + 65535]) == [64, 192]


def test_a_cut_photo_is_named_by_its_file(project):
    photo = saved(np.arange(4096) % 251, "u1", "JPEG")
    (project.root / "photos/cat").mkdir(parents=True)
    for name, data in {"a": photo, "cut": photo[:-200], "z": photo}.items():
        (project.root / f"photos/cat/{name}.jpg").write_bytes(data)
    args = {"height": 1, "width": 2}
    stage = {"name": "m", "map": "shardline.transforms.images:decode", "args": args}
    project.init().configure(source={"splits": {"train": "photos"}}, stages=[stage])
    with pytest.raises(StageError, match=r"cat/cut\.jpg cannot be decoded: .*truncated"):
        project.materialize()
    project.configure(stages=[stage | {"max_bad_rows": 1}]).materialize()
    [row] = project.open().set_aside().to_pylist()
    assert row["path"] == "cat/cut.jpg"
    assert "cat/cut.jpg cannot be decoded" in row["_error"]
