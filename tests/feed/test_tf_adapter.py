import keras
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from shardline.errors import ConfigError
from tests.store.composed import compose

TABLE = {
    "id": np.arange(22),
    "tokens": pa.array([[i] * (i % 4) for i in range(22)], pa.list_(pa.int32())),
    "image": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(132.0).reshape(22, 2, 3)),
    "words": [[f"é{i}\0"] * (i % 2) for i in range(22)],
}


def ids(batches):
    return [np.asarray(batch["id"]).tolist() for batch in batches]


@pytest.mark.parametrize("prefetch", [None, 0])
@pytest.mark.parametrize("batch_size", [1, 4])
def test_elements_equal_the_numpy_batches(feed_of, monkeypatch, batch_size, prefetch):
    monkeypatch.setattr("shardline.feed.passes.blocks.BLOCK_ROWS", 8)
    options = {"masks": True, "drop_remainder": False, "prefetch": prefetch}
    feed = feed_of(TABLE, [5], batch_size=batch_size, **options)
    for element, batch in zip(feed.to_tf(2).as_numpy_iterator(), feed.epoch(2), strict=True):
        batch["words"] = np.frompyfunc(str.encode, 1, 1)(batch["words"])
        assert element.keys() == batch.keys()
        for name, array in batch.items():
            np.testing.assert_array_equal(element[name], array, strict=True)


def test_shapes_and_cardinality_are_static_where_known(feed_of):
    dataset = feed_of(TABLE, batch_size=8, world_size=2).to_tf()
    assert len(dataset) == 2
    assert dataset.element_spec == {
        "id": tf.TensorSpec([4], tf.int64),
        "tokens": tf.TensorSpec([4, None], tf.int32),
        "image": tf.TensorSpec([4, 2, 3], tf.float64),
        "words": tf.TensorSpec([4, None], tf.string),
    }
    short = feed_of(TABLE, batch_size=8, drop_remainder=False).to_tf(inputs="image")
    assert short.element_spec == tf.TensorSpec([None, 2, 3], tf.float64)


@pytest.mark.parametrize("start", [0, 3, 5])
def test_each_pass_is_the_next_epoch_and_only_the_first_starts_late(feed_of, start):
    feed = feed_of(TABLE, batch_size=4)
    dataset = feed.to_tf(epoch=5, start_step=start)
    expected = [ids(feed.epoch(5, start)), ids(feed.epoch(6)), ids(feed.epoch(7))]
    assert [ids(dataset) for _ in range(3)] == expected


def test_valid_becomes_the_sample_weight(feed_of):
    feed = feed_of(TABLE, batch_size=8, rank=1, world_size=2, shuffle=False, drop_remainder=False)
    *_, (features, label, weight) = feed.to_tf(label="id").as_numpy_iterator()
    assert set(features) == {"tokens", "image", "words"}
    assert (label[:2].tolist(), weight.tolist()) == ([20, 21], [1, 1, 0, 0])


def test_stock_fit_sees_one_epoch_after_another(feed_of):
    seen = []

    class Recorder(keras.Model):
        def call(self, inputs):
            return inputs

        def train_step(self, data):
            tf.numpy_function(lambda label: seen.append(label.tolist()), [data[1]], [])
            return {}

    feed, model = feed_of(TABLE, batch_size=4), Recorder()
    model.compile(jit_compile=False)
    model.fit(feed.to_tf(inputs="image", label="id"), epochs=3, shuffle=False, verbose=0)
    assert seen == [batch for epoch in range(3) for batch in ids(feed.epoch(epoch))]


@pytest.mark.parametrize(
    "options", [{"label": "y"}, {"inputs": "y"}, {"inputs": ["id", "y"]}, {"inputs": []}]
)
def test_bad_names_are_refused_with_the_choices(feed_of, options):
    with pytest.raises(ConfigError, match="'tokens', 'image'"):
        feed_of(TABLE).to_tf(**options)


@pytest.mark.parametrize("values", [["a", None], [1, None]])
def test_nulls_reach_the_caller_as_an_error(feed_of, values):
    with pytest.raises(tf.errors.OpError, match="'x' has nulls"):
        list(feed_of({"x": values}, batch_size=2).to_tf())


def test_with_steps_each_pass_goes_on_where_the_last_ended(feed_of):
    feed = feed_of(TABLE, [9], batch_size=4, window=8, bucket_by="tokens")
    dataset = feed.to_tf(1, 2, steps=7)
    assert len(dataset) == 7
    assert ids(dataset) + ids(dataset) == ids(feed.repeat(14, start=7))
    assert feed.timing.rows == 56


def test_numpy_hooks_keep_the_shapes_static_that_do_not_vary(feed_of):
    def augment(batch, rng):
        image = (batch["image"][:, ::-1, :, None] + rng.random()).astype(np.float32)
        return {"image": image, "ids": batch["tokens"][:, :1], "weight": rng.random()}

    feed = feed_of(TABLE, batch_size=8, world_size=2, drop_remainder=False, augment=augment)
    dataset = feed.to_tf(3)
    assert dataset.element_spec == {
        "image": tf.TensorSpec([4, 2, 3, 1], tf.float32),
        "ids": tf.TensorSpec([4, None], tf.int32),
        "weight": tf.TensorSpec([], tf.float64),
        "valid": tf.TensorSpec([4], tf.bool),
    }
    for element, batch in zip(dataset.as_numpy_iterator(), feed.epoch(3), strict=True):
        np.testing.assert_equal(element, batch)


@pytest.mark.parametrize(
    ("late", "message"),
    [
        (lambda ids: {}["mishap"], "KeyError: 'mishap'"),
        (lambda ids: next(iter(())), "raised StopIteration"),
        (lambda ids: ids / 2, r"float64 \(1,\) for column 'id', but int64"),
    ],
)
def test_a_hook_that_fails_or_changes_its_result_late_is_reported(feed_of, late, message):
    def augment(batch, _):
        return {"id": late(batch["id"]) if batch["id"][0] == 20 else batch["id"]}

    with pytest.raises(tf.errors.OpError, match=message):
        list(feed_of(TABLE, batch_size=1, shuffle=False, augment=augment).to_tf())


def test_augment_tf_is_new_in_each_epoch_and_the_same_on_resume(feed_of):
    def augment_tf(batch, seed):
        noise = tf.random.stateless_uniform([4], seed)
        if noise[0] > 0.5:
            noise = -noise
        return {"noise": noise, "y": batch["id"]}

    def noises(rank, *position):
        feed = feed_of(TABLE, rank=rank, augment_tf=augment_tf, **options)
        dataset = feed.to_tf(*position, steps=6, inputs="noise", label="y")
        assert [spec.shape for spec in dataset.element_spec] == [[4]] * 3
        return [tuple(noise) for noise, _, _ in dataset.as_numpy_iterator()]

    options = {"batch_size": 8, "world_size": 2, "drop_remainder": False}
    first = noises(0)
    assert len({*first, *noises(1)}) == 12
    assert noises(0, 1, 1)[:2] == first[4:]


def test_batches_are_prefetched_onto_a_device(feed_of):
    feed = feed_of(TABLE, batch_size=4)
    dataset = feed.to_tf(device="/cpu:0")
    assert ids(dataset) + ids(dataset) == ids(feed.repeat(10))
    for device in ("GPU:99", "cuda"):
        with pytest.raises(ConfigError, match="CPU:0"):
            feed.to_tf(device=device)


def test_only_the_rows_that_filters_kept_reach_tensorflow(project):
    data = compose(project)
    [(v, w)] = data.feed(len(data), shuffle=False).to_tf(inputs="v", label="w").as_numpy_iterator()
    assert (v.tolist(), (w // 2).tolist()) == ([1, 5, 7, 11, 13, 17, 19, 23],) * 2
