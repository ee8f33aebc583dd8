"""A batch of records into the tensors that the Arrow feed would give for the same rows."""

from collections.abc import Callable, Sequence

import pyarrow as pa
import tensorflow as tf

from shardline.feed.gather.columns import MEND_NULLS, Column
from shardline.feed.tf.elements import Tensors
from shardline.feed.tf.spec import tf_dtype
from shardline.formats.tfrecord.features import Kind, features_of

_STORED_AS = {Kind.BYTES_LIST: tf.string, Kind.FLOAT_LIST: tf.float32, Kind.INT64_LIST: tf.int64}


def parser(
    schema: pa.Schema, columns: Sequence[Column], rows: int, pad_to_multiple: int, masks: bool
) -> Callable[[tf.Tensor], Tensors]:
    """A function from `rows` records to a batch of `columns`. A null makes it fail."""
    features = {feature.name: feature for feature in features_of(schema)}
    spec = {
        column.name: tf.io.RaggedFeature(_STORED_AS[features[column.name].kind])
        for column in columns
    }

    def parse(records: tf.Tensor) -> Tensors:
        parsed = tf.io.parse_example(records, spec)
        lengths = {name: stored.row_lengths() for name, stored in parsed.items()}
        batch = {}
        with tf.control_dependencies([_refuse_nulls(records, lengths)]):
            for column in columns:
                stored = parsed[column.name]
                values = stored.values
                if features[column.name].raw:
                    values = tf.io.decode_raw(values, tf.uint8)
                values = tf.cast(values, tf_dtype(column.dtype))
                if not column.ragged:
                    batch[column.name] = tf.reshape(values, [rows, *column.shape])
                    continue
                items = lengths[column.name] // column.item_size
                width = -(-tf.reduce_max(items) // pad_to_multiple) * pad_to_multiple
                batch[column.name] = _padded(column, stored.with_values(values), rows, width)
                if masks:
                    mask = tf.sequence_mask(items, width)
                    batch[column.mask.name] = tf.ensure_shape(mask, [rows, None])
        return batch

    return parse


def _padded(column: Column, flat: tf.RaggedTensor, rows: int, width: tf.Tensor) -> tf.Tensor:
    pad_value = column.pad_value if column.holds_strings else column.dtype.type(column.pad_value)
    padded = flat.to_tensor(pad_value, shape=[rows, width * column.item_size])
    return tf.reshape(padded, [rows, width, *column.shape])


def _refuse_nulls(records: tf.Tensor, lengths: Tensors) -> tf.Tensor:
    """TensorFlow parses a null and an empty list alike, so empty rows are searched for their keys.

    One search serves all columns, since a branch is slow to trace and to optimise.
    """
    shortest = tf.reduce_min(list(lengths.values()), axis=0)

    def search() -> tf.Tensor:
        empty = records[shortest == 0]
        features = _field(empty, "tensorflow.Example", "features")
        entries = _field(features, "tensorflow.Features", "feature")
        keys = _field(entries, "tensorflow.Features.FeatureEntry", "key")
        found = tf.math.count_nonzero(keys[:, None] == list(lengths), axis=0, dtype=tf.int32)
        messages = [
            f"column `{name}` has nulls, and a tensor cannot hold them. {MEND_NULLS}"
            for name in lengths
        ]
        message = tf.gather(messages, tf.argmin(found))
        whole = tf.reduce_min(found) == tf.size(empty)
        with tf.control_dependencies([tf.raw_ops.Assert(condition=whole, data=[message])]):
            return tf.constant(True)

    return tf.cond(tf.reduce_min(shortest) > 0, lambda: tf.constant(True), search)


def _field(messages: tf.Tensor, message_type: str, name: str) -> tf.Tensor:
    """The values of one protobuf field in all of `messages`, end to end."""
    counts, (values,) = tf.io.decode_proto(messages, message_type, [name], [tf.string])
    return values[tf.sequence_mask(counts[:, 0], tf.shape(values)[1])]
