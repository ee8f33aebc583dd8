"""Rows that were given in memory: held by this process, and by the store once a run needs them."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from weakref import WeakValueDictionary

import pyarrow as pa

from shardline.cluster.job import Unit
from shardline.config import Source
from shardline.digests import digest_of
from shardline.errors import StoreError
from shardline.formats.arrow import digest_column, read_arrow, row_sizes
from shardline.lineage import Fingerprint
from shardline.sources import reader_settings
from shardline.stages.base.work import Draft, Work
from shardline.stages.source.drafting import source_draft
from shardline.stages.source.jobs import MemoryJob
from shardline.store import Record, Shard
from shardline.tables.cuts import cut_by_content
from shardline.tables.writer import add_shard, most_rows, packed

ORIGIN = "the data in memory"

_held: WeakValueDictionary[str, pa.Table] = WeakValueDictionary()


@dataclass(frozen=True)
class Held:
    """One shard's rows. While this object lives, any run of this process can store them."""

    digest: str
    table: pa.Table = field(repr=False, compare=False)


def hold(tables: Iterable[pa.Table], source: Source) -> list[Held]:
    """A copy of the rows, cut as the source's shards. There is at least one table, of one schema.

    The copy is a mapped file with no name, so it need not fit in memory and is never left behind.
    """
    tables = iter(tables)
    first = next(tables)
    with tempfile.TemporaryDirectory(prefix="shardline-") as folder:
        path = Path(folder, "rows")
        with path.open("wb") as file, pa.ipc.new_stream(file, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
        copy = read_arrow(path)
    digested = ((_digest(shard), shard) for shard in _shards(copy, source))
    return [Held(digest, _held.setdefault(digest, shard)) for digest, shard in digested]


def memory_draft(work: Work, source: Source) -> Draft:
    entries = source.memories(work.step.split)
    named = {
        ORIGIN + (f" #{number}" if len(entries) > 1 else ""): entry.memory
        for number, entry in enumerate(entries, 1)
    }
    shards = [(origin, digest) for origin, digests in named.items() for digest in digests]
    origins, digests = zip(*shards[: work.project.first_files], strict=True)
    settings = reader_settings(source), source.shard_rows
    units = [
        Unit(digest_of("memory", digest, *settings), shard, shard.size)
        for digest, shard in zip(digests, _stored(work, digests), strict=True)
    ]
    records = work.do(MemoryJob(source), units)
    read = Fingerprint(files={origin: digest_of(*own) for origin, own in named.items()})
    return source_draft(work, source, units, records, origins, read)


def _stored(work: Work, digests: Sequence[str]) -> list[Shard]:
    """Each shard as it was given. The step lists their records, so `gc` keeps them with it."""
    keys = [digest_of("held", digest) for digest in digests]
    work.keys += keys
    records = work.store.lookup(keys)
    return [
        records[key].shards[0] if key in records else _store(work, key, digest)
        for key, digest in zip(keys, digests, strict=True)
    ]


def _store(work: Work, key: str, digest: str) -> Shard:
    """A plan stores nothing, and gets a shard with no parts."""
    if (table := _held.get(digest)) is None:
        raise StoreError(
            f"its rows were given in memory, and {work.store.uri} does not hold them. Give them "
            "to `shardline.read` again and run that, or write them to a file and read the file."
        )
    if not work.executor:
        return Shard((), digest, len(table))
    work.store.upgrade()
    shard = add_shard(work.store, packed(table))
    return work.store.commit(key, Record(shards=(shard,))).shards[0]


def _shards(table: pa.Table, source: Source) -> Iterator[pa.Table]:
    """At least one, and cut where `ShardWriter` would cut."""
    sizes = row_sizes(table)
    while (most := most_rows(sizes, source.shard_rows)) < len(table):
        count = cut_by_content(table[:most]) if source.cuts == "content" else most
        yield table[:count]
        table, sizes = table[count:], sizes[count:]
    yield table


def _digest(table: pa.Table) -> str:
    return digest_of(table.schema.names, list(map(digest_column, table.columns)))
