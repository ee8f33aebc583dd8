import gzip
import io

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from shardline import StageError
from shardline.transforms.images import decode
from shardline.transforms.sequences import pack, sliding_windows
from shardline.warning import counting
from tasks.sources import idx_images

documents = st.lists(st.lists(st.integers(1, 9), max_size=9), min_size=1, max_size=5)


def ids_table(rows, **others):
    return pa.table({"input_ids": pa.array(rows, pa.list_(pa.int64())), **others})


@given(documents, st.integers(1, 4), st.integers(0, 3))
def test_windows_cover_each_row_and_repeat_its_other_columns(rows, stride, overlap):
    table = sliding_windows(ids_table(rows, row=range(len(rows))), stride + overlap, stride)
    for number, ids in enumerate(rows):
        first, *later = (w["input_ids"] for w in table.to_pylist() if w["row"] == number)
        assert first + [id_ for window in later for id_ in window[overlap:]] == ids
        assert all(overlap < len(window) <= stride + overlap for window in later)


def test_a_null_row_is_one_null_window():
    windows = sliding_windows(ids_table([None, [1, 2, 3]]), 2)
    assert windows["input_ids"].to_pylist() == [None, [1, 2], [3]]


@pytest.mark.parametrize("id_", [None, 2**31, 0.5])
def test_packing_refuses_what_it_would_change(id_):
    with pytest.raises(ValueError, match="input_ids holds a null"):
        pack(pa.table({"input_ids": [[1, id_]]}), 2)


@given(documents, st.integers(1, 5))
def test_packing_keeps_the_ids_in_order(rows, size):
    stream = [id_ for ids in rows for id_ in [*ids, -1]]
    padded = pack(ids_table(rows), size, separator=-1, pad=0)["input_ids"]
    assert padded.shape[1] == size
    assert padded.ravel().tolist() == stream + [0] * (-len(stream) % size)
    dropped = pack(ids_table(rows), size, separator=-1)["input_ids"]
    assert dropped.tolist() == padded[: len(stream) // size].tolist()


@given(st.lists(st.tuples(st.sampled_from([1, 2, None]), st.integers(0, 9))), st.integers(1, 5))
def test_no_block_holds_two_origins_and_dropped_tokens_are_counted(rows, size):
    origins = pa.array([origin for origin, _ in rows], pa.int8())
    table = ids_table([[origin or 0] * length for origin, length in rows], origin=origins)
    with counting() as counts:
        packed = pack(table, size, keep="origin")
    tokens = {origin: sum(n for own, n in rows if own == origin) for origin, _ in rows}
    expected = [origin for origin, n in tokens.items() for _ in range(n // size)]
    assert (packed["origin"].to_pylist(), packed["origin"].type) == (expected, pa.int8())
    assert packed["input_ids"].tolist() == [[origin or 0] * size for origin in expected]
    assert counts["tokens dropped"] == sum(n % size for n in tokens.values())


def png(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", **options)
    return file.getvalue()


def test_images_of_any_size_and_depth_become_one_tensor():
    grey, deep = np.full((8, 4), 100, np.uint8), np.full((3, 9), 100 << 8, np.uint16)
    images = decode({"image": [png(grey), {"bytes": png(deep)}]}, height=2, width=3)["image"]
    assert (images.shape, images.dtype) == ((2, 2, 3, 3), np.uint8)
    assert np.unique(images).tolist() == [100]


def test_a_photo_is_turned_upright():
    upside_down = Image.Exif()
    upside_down[0x0112] = 3
    file = png(np.array([[0, 255]], np.uint8), exif=upside_down)
    assert decode({"image": [file]}, 1, 2, mode="L")["image"].ravel().tolist() == [255, 0]


@pytest.mark.parametrize("shape", [(), (3,)])
def test_normalisation_is_exact_across_shards_and_for_large_close_values(project, shape):
    values = 1e9 + np.random.default_rng(0).normal(size=(50, *shape))
    rows = [{"x": x} for x in values.tolist()]
    module, numpy = "shardline.transforms.numeric", {"batch_format": "numpy", "batch_size": 4}
    stages = [
        {"name": "moments", "fit": f"{module}:Moments", "args": {"column": "x"}, **numpy},
        {"name": "scale", "map": f"{module}:normalize", "uses": ["moments"], **numpy},
    ]
    scaled = project.init().data(rows[:7], rows[7:]).configure(stages=stages).table()["x"]
    expected = (values - values.mean(axis=0)) / values.std(axis=0)
    np.testing.assert_allclose(scaled.to_pylist(), expected, atol=1e-5)
    with pytest.raises(StageError, match="x holds a null"):
        project.data([{"x": None}]).materialize()


def test_idx_files_give_images_and_labels(tmp_path):
    for name, array in {"i": np.arange(12).reshape(2, 2, 3), "l": np.array([7, 8])}.items():
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (tmp_path / name).write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))
    _, second = idx_images(tmp_path / "i", tmp_path / "l")
    assert (second["image"][..., 0].tolist(), second["label"]) == ([[6, 7, 8], [9, 10, 11]], 8)
