"""One version of an object in a bucket as a file."""

import io
from typing import Any

from shardline.store.backends.bucket import RANGE_BYTES, Bucket, Object

FIRST_READ_BYTES = 256 << 10


class ObjectReader(io.RawIOBase):
    """Reads one version of an object, and raises `ChangedError` if the object is replaced.

    Requests double in size while reading goes straight on, and start small again after a jump.
    """

    def __init__(self, bucket: Bucket, found: Object) -> None:
        self._bucket, self._object = bucket, found
        self._position = 0
        self._reach = FIRST_READ_BYTES

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._object.size)[whence]
        if position < 0:
            raise OSError("the file is too short")
        if position != self._position:
            self._position, self._reach = position, FIRST_READ_BYTES
        return position

    def readinto(self, buffer: Any) -> int:
        span = range(self._position, self._object.size)[: min(len(buffer), self._reach)]
        [data] = self._bucket.ranges([(self._object, span)])
        buffer[: len(data)] = data
        self._position += len(data)
        self._reach = min(2 * self._reach, RANGE_BYTES)
        return len(data)

    def readall(self) -> bytes:
        span = range(self._position, self._object.size)
        self._position += len(span)
        return self._bucket.ranges([(self._object, span)])[0]
