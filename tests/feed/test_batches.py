import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardline.errors import ConfigError, DataError


def every_kind(rows, longest, seed):
    rng = np.random.default_rng(seed)

    def numbers(*shape):
        return rng.integers(1, 100, shape).tolist()

    def words(count):
        return ["aé\0字"[: size % 5] * size for size in numbers(count)]

    def flags(count):
        return [number % 2 == 0 for number in numbers(count)]

    def lists(make, kind, most=9):
        return pa.array([make(count) for count in rng.integers(0, most + 1, rows)], kind)

    images = rng.integers(0, 256, (rows, 3, longest + 1), np.uint8)
    return {
        "id": np.arange(rows),
        "half": rng.random(rows).astype(np.float16),
        "flag": flags(rows),
        "text": pa.array([word or None for word in words(rows)], pa.string()),
        "blob": pa.array([word.encode() for word in words(rows)], pa.large_binary()),
        "image": pa.FixedShapeTensorArray.from_numpy_ndarray(images),
        "matrix": pa.array(numbers(rows, 2, 3), pa.list_(pa.list_(pa.int16(), 3), 2)),
        "pair": pa.array([words(2) for _ in range(rows)], pa.list_(pa.string(), 2)),
        "packed": pa.array(numbers(rows, 4), pa.list_(pa.int32())),
        "tokens": lists(numbers, pa.list_(pa.int64()), longest),
        "small": lists(numbers, pa.large_list(pa.uint8()), longest),
        "points": lists(lambda count: numbers(count, 2), pa.list_(pa.list_(pa.float32(), 2))),
        "flags": lists(flags, pa.list_(pa.bool_())),
        "words": lists(words, pa.list_(pa.large_string())),
    }


PADS = {"packed": 7, "tokens": 7, "small": 7, "points": [7, 7], "flags": False, "words": ""}


@settings(max_examples=40)
@given(
    rows=st.integers(1, 40),
    longest=st.sampled_from([0, 5, 70, 3000]),
    seed=st.integers(0, 1000),
    batch_size=st.integers(1, 12),
    multiple=st.sampled_from([1, 8]),
    window=st.sampled_from([None, 12]),
    data=st.data(),
)
def test_batches_equal_take_then_pad(
    feed_of, rows, longest, seed, batch_size, multiple, window, data
):
    table = pa.table(every_kind(rows, longest, seed))
    cuts = data.draw(st.lists(st.integers(0, len(table)), max_size=6))
    options = {"pad_value": 7, "pad_to_multiple": multiple, "masks": True, "drop_remainder": False}
    batches = list(feed_of(table, cuts, batch_size=batch_size, window=window, **options).epoch())
    assert sum(len(batch["id"]) for batch in batches) == len(table)

    for batch in batches:
        taken = table.take(batch["id"])
        expected = {**taken.to_pydict(), "valid": [True] * len(taken)}
        expected["image"] = taken["image"].combine_chunks().to_numpy_ndarray().tolist()
        for name, pad in PADS.items():
            lists = expected[name]
            width = -(-max(map(len, lists)) // multiple) * multiple
            expected[name] = [row + [pad] * (width - len(row)) for row in lists]
            expected[f"{name}_mask"] = [[i < len(row) for i in range(width)] for row in lists]
        assert {name: array.tolist() for name, array in batch.items()} == expected


def test_a_loop_over_the_feed_itself_is_told_to_name_an_epoch(feed_of):
    with pytest.raises(TypeError, match=r"feed\.epoch\(0\)"):
        iter(feed_of(pa.table({"x": [1, 2]}), batch_size=1))


def test_types_are_kept(feed_of):
    names = ["half", "flag", "text", "image", "matrix", "small", "words"]
    (batch,) = feed_of(every_kind(4, 5, 0), batch_size=4, columns=names).epoch()
    assert list(batch) == names
    kinds = ["float16", "bool", "object", "uint8", "int16", "uint8", "object"]
    assert [array.dtype.name for array in batch.values()] == kinds


def test_each_rank_pads_to_its_own_longest_row_with_the_columns_own_value(feed_of):
    table = {"x": [[1], [], [1, 2, 3], [4]], "w": [["a"], [], [], []]}
    pads = {"x": -100, "w": "<pad>"}
    (batch,) = feed_of(table, batch_size=4, world_size=2, shuffle=False, pad_value=pads).epoch()
    assert batch["x"].tolist() == [[1], [-100]]
    assert batch["w"].tolist() == [["a"], ["<pad>"]]


def test_changing_a_batch_changes_no_other_batch_or_epoch(feed_of):
    feed = feed_of(every_kind(12, 5, 0), batch_size=3, masks=True, drop_remainder=False)
    kept = list(feed.epoch())
    before = repr(kept)
    for batch, untouched in zip(feed.epoch(), kept, strict=True):
        for name, array in batch.items():
            np.testing.assert_array_equal(array, untouched[name])
            array[...] = 0
    assert repr(kept) == repr(list(feed.epoch())) == before


def test_a_kept_batch_outlives_its_feed_and_the_blocks_after_it(feed_of, monkeypatch):
    monkeypatch.setattr("shardline.feed.passes.blocks.BLOCK_ROWS", 8)
    table = pa.table(every_kind(64, 70, 0)).select(["id", "image", "tokens"])
    kept, copies = [], []
    for step, batch in enumerate(feed_of(table, batch_size=4, masks=True).repeat(160)):
        if step % 7 == 0:  # only a view of each array, so that the rest may be reused
            kept += [array[1:] for array in batch.values()]
            copies += [array[1:].tolist() for array in batch.values()]
    assert [array.tolist() for array in kept] == copies


@pytest.mark.parametrize(
    "values",
    [
        [1, None],
        [0.5, None],
        [True, None],
        [[1], None],
        [[1], [None]],
        [["a"], None],
        pa.array([[1], None], pa.list_(pa.int8(), 1)),
    ],
)
def test_nulls_never_become_numbers(feed_of, values):
    with pytest.raises(DataError, match=r"'x' has nulls in shard 0.*columns="):
        list(feed_of({"x": values}, batch_size=2).epoch())


@pytest.mark.parametrize("values", [[{"a": 1}], [[[1], [2, 3]]], [None]])
def test_a_column_that_cannot_be_batched_is_named_and_can_be_left_out(feed_of, values):
    table = {"id": [5], "odd": values}
    with pytest.raises(ConfigError, match=r"'odd'.*columns="):
        feed_of(table)
    assert list(feed_of(table, batch_size=1, columns=["id"]).epoch()) == [{"id": [5]}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size=0: .* 1 or more"),
        ({"batch_size": 2.0}, "batch_size=2.0"),
        ({"batch_size": 10, "world_size": 4}, "batch_size=10.*world_size=4.*such as 12"),
        ({"rank": 2, "world_size": 2}, "rank=2: .* 0 to 1"),
        ({"window": 100}, "window=100: .* 128 or more"),
        ({"shards_at_once": 0}, "shards_at_once=0"),
        ({"bucket_by": "y"}, "bucket_by names 'y'"),
        ({"bucket_by": "valid"}, "bucket_by='valid', which is int64"),
        ({"augment": "flip"}, "augment='flip'"),
        ({"collate": dict, "pad_to_multiple": 8}, "takes the place of padding"),
        ({"seed": -1}, "seed=-1"),
        ({"shuffle": "no"}, "shuffle='no'"),
        ({"prefetch": True}, "prefetch=True"),
        ({"pad_to_multiple": 0}, "pad_to_multiple=0"),
        ({"columns": "x"}, "columns='x'"),
        ({"columns": []}, r"columns=\[\]"),
        ({"columns": ["y"]}, "'y'.*'x'"),
        ({"pad_value": -1}, "-1 does not fit column 'x'"),
        ({"pad_value": 0.5}, "0.5 does not fit column 'x'"),
        ({"pad_value": "0"}, "pad_value='0'"),
        ({"pad_value": {"y": 1}}, "pad_value names 'y'"),
        ({"masks": True}, "masks=True adds a column 'x_mask'"),
        ({"drop_remainder": False}, "adds a column 'valid'"),
    ],
)
def test_a_bad_option_is_refused_with_its_value(feed_of, options, message):
    table = {"x": pa.array([[1]], pa.list_(pa.uint8())), "x_mask": [1], "valid": [1]}
    with pytest.raises(ConfigError, match=message):
        feed_of(table, **options)


@pytest.mark.parametrize("collate", [None, dict])
def test_tensors_stored_with_permuted_axes_are_refused(feed_of, collate):
    images = np.arange(48).reshape(2, 2, 3, 4).transpose(0, 2, 3, 1)
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(images)
    with pytest.raises(ConfigError, match=r"'x' holds tensors with their axes permuted"):
        feed_of({"x": column}, collate=collate)


def test_a_bad_position_is_refused_at_the_call(feed_of):
    feed = feed_of({"id": range(4)}, batch_size=2)
    with pytest.raises(ConfigError, match=r"start_step=3: .* 0 to 2"):
        feed.epoch(0, start_step=3)
    with pytest.raises(ConfigError, match="epoch=-1"):
        feed.epoch(-1)
