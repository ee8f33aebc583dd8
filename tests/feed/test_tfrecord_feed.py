import hashlib
import itertools

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from shardline import write_tfrecord
from shardline.errors import ConfigError, StoreError
from shardline.feed.order.schedule import Schedule
from shardline.feed.tf.tfrecord import TFRecordFeed, TFRecords
from shardline.feed.tf.tfrecord_order import Reading


@pytest.fixture(scope="module")
def files_of(tmp_path_factory):
    """Writes a table or a dict of columns as files of `sizes` rows."""

    def write(data, sizes=None):
        table, folder = pa.table(data), tmp_path_factory.mktemp("tfrecords")
        sizes = [len(table)] if sizes is None else sizes
        paths = [folder / f"{index}.tfrecord" for index in range(len(sizes))]
        for path, size, end in zip(paths, sizes, itertools.accumulate(sizes), strict=True):
            write_tfrecord(table.slice(end - size, size), path)
        return TFRecords(table.schema, sizes, paths.__getitem__)

    return write


@pytest.fixture(scope="module")
def numbered(files_of):
    return files_of({"id": np.arange(203)}, [100, 3, 60, 40])


def ids(dataset):
    return [batch["id"].tolist() for batch in dataset.as_numpy_iterator()]


@settings(max_examples=30)
@given(st.lists(st.integers(0, 40), max_size=20), st.integers(1, 3), st.integers(1, 4), st.data())
def test_the_ranks_arcs_are_equal_and_disjoint(sizes, world_size, per_rank, data):
    rows, batch_size = sum(sizes), world_size * per_rank
    paths = [str(index) for index in range(len(sizes))]
    seed = tf.constant([data.draw(st.integers(0, 1000)), 0], tf.int64)
    seen = set()
    for rank in range(world_size):
        schedule = Schedule(rows, batch_size, True, rank, world_size)
        arc = Reading(paths, sizes, schedule, shuffle=True, seed=0, window=1).arc(seed)
        records = [
            (int(path), record)
            for path, skip, take in zip(*(part.numpy() for part in arc), strict=True)
            for record in range(skip, skip + take)
        ]
        assert len(records) == rows // batch_size * per_rank
        seen.update(records)
    assert len(seen) == rows - rows % batch_size
    assert all(record < sizes[file] for file, record in seen)


@pytest.mark.parametrize(
    ("sizes", "world_size", "per_rank"),
    [([197], 2, 4), ([1, 90, 0, 2], 3, 2), ([1], 2, 1), ([], 1, 1)],
)
def test_ranks_get_disjoint_rows_and_equal_steps(files_of, sizes, world_size, per_rank):
    rows, batch_size = sum(sizes), world_size * per_rank
    files = files_of({"id": np.arange(rows)}, sizes)
    seen = []
    for rank in range(world_size):
        feed = TFRecordFeed(files, batch_size=batch_size, rank=rank, world_size=world_size)
        batches = ids(feed.to_tf(epoch=2))
        assert len(batches) == feed.steps == rows // batch_size
        seen += itertools.chain(*batches)
    assert len(set(seen)) == len(seen) == rows - rows % batch_size


def test_each_pass_is_the_next_epoch_and_leaves_out_other_rows(files_of):
    feed = TFRecordFeed(files_of({"id": np.arange(203)}), batch_size=20)
    dataset = feed.to_tf()
    first, second = ids(dataset), ids(dataset)
    assert set(np.ravel(first)) != set(np.ravel(second))
    assert second == ids(feed.to_tf(epoch=1))
    assert dataset.cardinality() == 10


def test_the_order_follows_the_seed_and_not_tensorflows_own(numbered):
    def order(seed):
        return ids(TFRecordFeed(numbered, batch_size=20, seed=seed).to_tf())

    before = order(2**70)
    tf.random.set_seed(5)
    try:
        assert order(2**70) == before != order(1)
    finally:
        tf.random.set_seed(None)


def test_the_order_and_the_seeds_are_those_of_the_release(files_of):
    """There are more files than are open at once, and more steps than are parsed at once."""
    feed = TFRecordFeed(
        files_of({"id": np.arange(300)}, list(range(25))),
        batch_size=8,
        seed=3,
        rank=1,
        world_size=2,
        window=20,
        augment_tf=lambda batch, seed: {"id": tf.concat([batch["id"], seed], 0)},
    )
    dataset = feed.to_tf(1)
    digests = [hashlib.sha256(str(ids(dataset)).encode()).hexdigest()[:16] for _ in range(2)]
    assert digests == ["c9cb05fb44127687", "6c3a992c58e9cd75"]


def test_each_batch_is_padded_to_its_own_longest_row(files_of):
    lengths = np.random.default_rng(0).integers(4, size=(40, 2))
    files = files_of({"id": [[7] * length for length in lengths.ravel()]})
    padded = [[[7] * length + [0] * (max(pair) - length) for length in pair] for pair in lengths]
    assert ids(TFRecordFeed(files, batch_size=2, shuffle=False).to_tf(0, 3)) == padded[3:]


def test_without_shuffling_rows_come_as_stored(numbered):
    batches = ids(TFRecordFeed(numbered, batch_size=20, shuffle=False).to_tf())
    assert np.ravel(batches).tolist() == list(range(200))


def test_a_wider_window_moves_rows_further_from_their_neighbours(files_of):
    def usual_jump(window):
        feed = TFRecordFeed(files_of({"id": np.arange(1000)}), batch_size=1000, window=window)
        return np.median(np.abs(np.diff(ids(feed.to_tf()))))

    assert usual_jump(10) < usual_jump(None)
    assert usual_jump(None) > 200


def test_resuming_repeats_rows_and_augmentation_and_later_passes_are_whole(numbered):
    def noise(batch, seed):
        return {**batch, "id": tf.stack([batch["id"][0], seed[0]])}

    def feed(rank):
        return TFRecordFeed(numbered, batch_size=20, rank=rank, world_size=2, augment_tf=noise)

    whole, resumed = feed(0).to_tf(3), feed(0).to_tf(3, 7)
    first, second = ids(whole), ids(whole)
    assert ids(resumed) == first[7:]
    assert ids(resumed) == second
    assert len({seed for _, seed in first + second + ids(feed(1).to_tf(3))}) == 30


@pytest.mark.parametrize(
    "options",
    [{}, {"masks": True, "pad_to_multiple": 4, "pad_value": {"ids": -1, "words": "?", "x": 0.1}}],
)
def test_elements_equal_those_of_the_arrow_feed(files_of, feed_of, options):
    pixels = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
    lists = [[1, 2, 3], [], [], []]
    data = {
        "label": pa.array([1, -2, 3, 4], pa.int8()),
        "flag": [True, False, True, True],
        "half": np.array([0.5, 1, 2, 3], np.float16),
        "text": ["café", "", "b", "c"],
        "image": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels),
        "grid": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels.astype(np.float32)),
        "pair": pa.array([["a", "b"]] * 4, pa.list_(pa.string(), 2)),
        "ids": pa.array(lists, pa.list_(pa.int32())),
        "small": pa.array(lists, pa.list_(pa.uint8())),
        "big": pa.array(lists, pa.large_list(pa.uint64())),
        "x": pa.array(lists, pa.list_(pa.float64())),
        "flags": [[True], [], [False, True], []],
        "words": [["a", ""], [], ["b"], []],
        "boxes": pa.array([[[1, 2]], [[3, 4], [5, 6]], [], []], pa.list_(pa.list_(pa.int16(), 2))),
    }
    options = {"batch_size": 2, "shuffle": False, **options}
    native = TFRecordFeed(files_of(data, [1, 3]), **options).to_tf(label="label")
    arrow = feed_of(data, **options).to_tf(label="label")
    assert native.element_spec == arrow.element_spec
    for ours, theirs in zip(native.as_numpy_iterator(), arrow.as_numpy_iterator(), strict=True):
        tf.nest.map_structure(
            lambda a, b: np.testing.assert_array_equal(a, b, strict=True), ours, theirs
        )


@pytest.mark.parametrize(
    "values", [[1, None], ["", None], pa.array([[], None], pa.list_(pa.int8()))]
)
def test_a_null_is_an_error_that_names_its_column(files_of, values):
    files = files_of(
        {"id": [0, 1], "empty": pa.array([[], []], pa.list_(pa.int64())), "holes": values}
    )
    with pytest.raises(tf.errors.OpError, match="column `holes` has nulls"):
        list(TFRecordFeed(files, batch_size=2).to_tf())
    assert len(ids(TFRecordFeed(files, batch_size=2, columns=["id"]).to_tf())) == 1


def test_a_file_cut_between_records_while_in_use_is_an_error(files_of):
    files = files_of({"id": [1] * 10})
    dataset = TFRecordFeed(files, batch_size=2, shuffle=False).to_tf(start_step=1)
    whole = files.path(0).read_bytes()
    files.path(0).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(tf.errors.OpError, match="expected to contain 10 elements"):
        list(dataset)


def test_the_rank_comes_from_the_launcher_and_batches_go_to_a_device(numbered, monkeypatch):
    monkeypatch.setenv("PMI_RANK", "1")
    monkeypatch.setenv("PMI_SIZE", "2")
    feed = TFRecordFeed(numbered, batch_size=20, shuffle=False)
    assert np.ravel(ids(feed.to_tf(device="CPU:0"))).tolist() == list(range(100, 200))
    with pytest.raises(ConfigError, match="GPU:99"):
        feed.to_tf(device="GPU:99")


def test_keras_fits_on_it_with_a_new_order_in_each_epoch(numbered):
    import keras

    firsts = []

    class Recorder(keras.Model):
        def call(self, x):
            return x

        def train_step(self, data):
            return {"first": data[0][0]}

    record = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: firsts.append(logs))
    model = Recorder()
    model.compile()
    feed = TFRecordFeed(numbered, batch_size=20)
    model.fit(
        feed.to_tf(inputs="id", label="id"), epochs=2, verbose=0, shuffle=False, callbacks=[record]
    )
    assert len(firsts) == 20
    assert firsts[:10] != firsts[10:]


def test_a_dataset_feeds_its_export_and_refuses_a_cut_file(project):
    project.data([{"id": 1}, {"id": 2}], [{"id": 3}]).materialize()
    with pytest.raises(ConfigError, match=r"export: \[tfrecord\]"):
        project.open().tfrecord_feed()
    project.configure(export=["tfrecord"]).materialize()
    data = project.open()
    assert ids(data.tfrecord_feed(3, shuffle=False).to_tf()) == [[1, 2, 3]]
    data.store.local(data.manifest.tfrecords[1].blob).write_bytes(b"")
    with pytest.raises(StoreError, match="cut short"):
        data.tfrecord_feed(3).to_tf()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 5, "rank": 0, "world_size": 2}, "multiple of 2"),
        ({"rank": 2, "world_size": 2}, "rank"),
        ({"window": 0}, "window=0"),
        ({"columns": ["nope"]}, "'nope'"),
        ({"augment_tf": "flip"}, "augment_tf"),
    ],
)
def test_a_bad_option_is_refused_by_name(numbered, options, message):
    with pytest.raises(ConfigError, match=message):
        TFRecordFeed(numbered, **options)
