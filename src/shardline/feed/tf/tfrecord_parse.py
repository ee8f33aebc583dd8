"""Records into the tensors that the Arrow feed would give for the same rows.

A call of TensorFlow's parser costs more than a batch of small records does. So a block of several
batches is parsed at once, and only the padding is done batch by batch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import tensorflow as tf

from shardline.feed.gather.columns import MEND_NULLS, Column
from shardline.feed.tf.elements import SEED, Tensors, traced
from shardline.feed.tf.spec import tf_dtype
from shardline.formats.tfrecord.features import Kind, features_of

_STORED_AS = {Kind.BYTES_LIST: tf.string, Kind.FLOAT_LIST: tf.float32, Kind.INT64_LIST: tf.int64}


@dataclass(frozen=True)
class Parsing:
    """Makes batches of `rows` rows of `columns`, from records that were written from `schema`."""

    schema: pa.Schema
    columns: Sequence[Column]
    rows: int
    pad_to_multiple: int
    masks: bool

    def batches(self, blocks: tf.data.Dataset, finish: Callable[[Tensors], Any]) -> tf.data.Dataset:
        """The batches in blocks of records and seeds, each passed through `finish` with its seed.

        A null makes it fail.
        """

        @traced
        def cut(by_batch: dict[str, Any], flats: Tensors) -> tf.data.Dataset:
            parts = tf.data.Dataset.from_tensor_slices(by_batch)
            return parts.map(traced(lambda part: finish(self._batch(part, flats))))

        parse = traced(lambda records, seeds: self._parse(records, seeds))
        return blocks.map(parse, tf.data.AUTOTUNE, deterministic=True).flat_map(cut)

    def _parse(self, records: tf.Tensor, seeds: tf.Tensor) -> tuple[dict[str, Any], Tensors]:
        """What has an entry for each batch, and the ragged columns' values end to end.

        Such a column's entry is where the batch starts in those values, and its rows' lengths.
        """
        features = {feature.name: feature for feature in features_of(self.schema)}
        spec = {
            column.name: tf.io.RaggedFeature(_STORED_AS[features[column.name].kind])
            for column in self.columns
        }
        parsed = tf.io.parse_example(records, spec)
        lengths = {name: stored.row_lengths() for name, stored in parsed.items()}
        by_batch, flats = {SEED: seeds}, {}
        with tf.control_dependencies([_refuse_nulls(records, lengths)]):
            for column in self.columns:
                name, values = column.name, parsed[column.name].values
                if features[name].raw:
                    values = tf.io.decode_raw(values, tf.uint8)
                values = tf.cast(values, tf_dtype(column.dtype))
                if column.ragged:
                    starts = parsed[name].row_splits[: -1 : self.rows]
                    by_batch[name] = starts, tf.reshape(lengths[name], [-1, self.rows])
                    flats[name] = values
                else:
                    by_batch[name] = tf.reshape(values, [-1, self.rows, *column.shape])
        return by_batch, flats

    def _batch(self, part: dict[str, Any], flats: Tensors) -> Tensors:
        batch = {}
        for column in self.columns:
            if not column.ragged:
                batch[column.name] = part[column.name]
                continue
            start, lengths = part[column.name]
            values = tf.slice(flats[column.name], [start], [tf.reduce_sum(lengths)])
            items = lengths // column.item_size
            width = -(-tf.reduce_max(items) // self.pad_to_multiple) * self.pad_to_multiple
            batch[column.name] = self._padded(column, values, lengths, width)
            if self.masks:
                mask = tf.sequence_mask(items, width)
                batch[column.mask.name] = tf.ensure_shape(mask, [self.rows, None])
        return {**batch, SEED: part[SEED]}

    def _padded(
        self, column: Column, values: tf.Tensor, lengths: tf.Tensor, width: tf.Tensor
    ) -> tf.Tensor:
        row_size = width * column.item_size
        blank = column.pad_value if column.holds_strings else column.dtype.type(column.pad_value)

        def pad() -> tf.Tensor:
            rows = tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)
            return rows.to_tensor(blank, shape=[self.rows, row_size])

        padded = tf.cond(tf.reduce_min(lengths) < row_size, pad, lambda: values)
        return tf.reshape(padded, [self.rows, width, *column.shape])


def _refuse_nulls(records: tf.Tensor, lengths: Tensors) -> tf.Operation:
    """TensorFlow parses a null and an empty list alike, so empty rows are searched for their keys.

    It has no branch and few ops, since TensorFlow optimises them anew for each pass.
    """
    empty = tf.where(tf.reduce_min(list(lengths.values()), axis=0) == 0)
    searched = tf.gather(records, tf.concat([[[0]], empty], 0))  # `decode_proto` needs one at least
    _, features = _field(searched, "tensorflow.Example", "features")
    _, entries = _field(features, "tensorflow.Features", "feature")
    counts, keys = _field(entries, "tensorflow.Features.FeatureEntry", "key")
    matches = (keys == list(lengths)) & (counts > 0)
    found = tf.math.count_nonzero(matches, axis=[0, 1, 2, 3], dtype=tf.int32)
    messages = [
        f"column `{name}` has nulls, and a tensor cannot hold them. {MEND_NULLS}"
        for name in lengths
    ]
    whole = tf.reduce_min(found) == tf.size(searched)
    return tf.raw_ops.Assert(condition=whole, data=[tf.gather(messages, tf.argmin(found))])


def _field(messages: tf.Tensor, message_type: str, name: str) -> tuple[tf.Tensor, tf.Tensor]:
    """How often each message has a protobuf field, and its values, padded along a new axis."""
    counts, (values,) = tf.io.decode_proto(messages, message_type, [name], [tf.string])
    return counts, values
