"""Arrow tables as TFRecord files of plain `tf.train.Example`, with no TensorFlow.

`features` maps the types, `writer` and `reader` move whole columns, and `kernels` holds the
compiled loops over bytes, which load only when rows are written or read.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from shardline.formats.tfrecord.features import VERSION, describe
from shardline.formats.tfrecord.writer import encode, write_tfrecord

__all__ = ["VERSION", "describe", "encode", "read_tfrecord", "write_tfrecord"]


def read_tfrecord(
    file: BinaryIO, name: str, features: dict[str, Any] | None = None
) -> Iterator[pa.Table]:
    """The rows of a TFRecord file, a few megabytes at a time, with every checksum checked.

    With `features`, as `describe` gave them, types and shapes are restored. Without, each feature
    is a list of int64, float32 or binary, and a table has a column for every key seen so far.
    A damaged, cut or ill-fitting record is a DataError that gives `name` and the record's number.
    """
    from shardline.formats.tfrecord.reader import read_tables

    return read_tables(file, name, features)
