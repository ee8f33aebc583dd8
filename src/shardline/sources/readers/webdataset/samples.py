"""Members grouped into samples, by the `webdataset` library's rules for names."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.sources.readers.webdataset.members import Member

# The extension starts at the file name's first dot. A hidden name, such as ._a.jpg, has no key.
_NAME = re.compile(r"(?!__[^/]*__(?:/|$))(?P<key>(?:.*/)?[^./]+)\.(?P<extension>[^/]+)", re.DOTALL)


class Sample(NamedTuple):
    """`contents` has the selected members, by extension."""

    key: str
    contents: dict[str, bytes]


def samples(name: str, members: Iterator[Member], source: Source) -> Iterator[Sample]:
    """A key may come again, as in joined tars, but only with the same extensions."""
    earlier: dict[str, frozenset[str]] = {}
    for sample, extensions in _neighbours(name, members, source):
        if earlier.setdefault(sample.key, _shared(frozenset(extensions))) != extensions:
            raise DataError(
                f"{name}: the members of the sample {sample.key!r} are apart. Put them next to "
                "each other, as `tar --sort=name` does."
            )
        yield sample


@lru_cache
def _shared(extensions: frozenset[str]) -> frozenset[str]:
    """One object for the many samples that have these."""
    return extensions


def _neighbours(
    name: str, members: Iterator[Member], source: Source
) -> Iterator[tuple[Sample, set[str]]]:
    sample: Sample | None = None
    extensions: set[str] = set()
    for info, read in members:
        if not (parts := _NAME.fullmatch(info.name)):
            continue
        if not info.name.isascii() and re.search("[\ud800-\udfff]", info.name):
            raise DataError(f"{name}: the name {info.name!a} is not UTF-8. Rename the member.")
        key, extension = parts["key"], parts["extension"].lower()
        if sample is None or key != sample.key:
            if sample:
                yield sample, extensions
            sample, extensions = Sample(key, {}), set()
        if extension in extensions:
            raise DataError(f"{name}: the member {info.name!r} appears twice. Keep one.")
        extensions.add(extension)
        if not source.selects(extension):
            continue
        if not info.isreg():
            raise DataError(
                f"{name}: the member {info.name!r} is a link or a device, and has no content. "
                "Write the tar with `--dereference --hard-dereference`."
            )
        sample.contents[extension] = read()
    if sample:
        yield sample, extensions
