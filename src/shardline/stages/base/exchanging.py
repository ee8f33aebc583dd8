"""For stages that look at a whole split: a summary per shard, then work per partition."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

from shardline.cluster.job import Job, Site, Unit
from shardline.cluster.scheduling.backlog import TASK_BYTES
from shardline.digests import digest_of
from shardline.stages.base.shardwise import Pass
from shardline.store import Record
from shardline.tables.exchange import ENTRIES, Exchange, Index, partitions_for

ADDED_SHARDS = 64
"""So many shards can be added at the end of a split, and the work on the others is still found."""


def digest_of_pass(summaries: Pass) -> str:
    """It stands for all the summaries, and so for the columns of the split that they read."""
    return digests_so_far(summaries)[-1]


def digests_so_far(summaries: Pass) -> list[str]:
    """The same for the first none, one, two and so on, up to all."""
    return list(accumulate((unit.key for unit in summaries.units), digest_of, initial=""))


def per_partition(
    summaries: Pass, job: Callable[[Exchange], Job], *settings: object
) -> list[Record] | None:
    """The job's record for each partition. None in a plan, until all are made."""
    if summaries.account().unknown:
        return None
    made = [record for _, record in summaries.known()]
    exchange = Exchange(
        [record.files[ENTRIES] for record in made],
        [shard.rows for shard in summaries.rows.shards],
        sum(record.facts[ENTRIES] for record in made),
    )
    whole, count = digest_of_pass(summaries), exchange.partitions if made else 0
    units = [Unit(_key(whole, settings, n, count), n, TASK_BYTES) for n in range(count)]
    records = summaries.work.do(job(exchange), units)
    return None if None in records else list(filter(None, records))


def done_before(summaries: Pass, *settings: object) -> tuple[int, list[Record]]:
    """How many of the first shards `per_partition` has done on their own, and with what records.

    It only saves time, so a plan and a forced run find none.
    """
    work = summaries.work
    if work.force or not work.executor:
        return 0, []
    entries = [0, *accumulate(record.facts[ENTRIES] for _, record in summaries.known())]
    digests, count = digests_so_far(summaries), partitions_for(entries[-1])
    firsts = {
        _key(digests[shards], settings, 0, count): shards
        for shards in range(1, len(entries))[-ADDED_SHARDS - 1 :]
    }
    last = list(firsts)[-1:]  # a cached run asks for no more
    found = work.store.records(last) or work.store.records(list(firsts))
    if (shards := max(map(firsts.__getitem__, found), default=0)) in (0, len(entries) - 1):
        return 0, []
    keys = [_key(digests[shards], settings, n, count) for n in range(count)]
    records = work.store.lookup(keys)
    return (shards, [records[key] for key in keys]) if len(records) == count else (0, [])


def _key(whole: str, settings: tuple[object, ...], partition: int, partitions: int) -> str:
    return digest_of(whole, settings, partition, partitions)


def index_of(summaries: Pass) -> Index | None:
    records = per_partition(summaries, IndexJob, "index")
    return None if records is None else Index([record.files[ENTRIES] for record in records])


@dataclass(frozen=True)
class IndexJob:
    exchange: Exchange

    def __call__(self, partition: int, site: Site) -> Record:
        return self.exchange.partition(site.store, partition).record(site.store)
