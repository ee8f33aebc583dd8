"""For stages that look at a whole split: a summary per shard, then work per partition."""

from collections.abc import Callable
from dataclasses import dataclass

from shardline.cluster.fanout import TASK_BYTES
from shardline.cluster.job import Job, Site, Unit
from shardline.digests import digest_of
from shardline.stages.base.shardwise import Pass
from shardline.store import Record
from shardline.tables.exchange import ENTRIES, Exchange, Index


def digest_of_pass(summaries: Pass) -> str:
    """It stands for all the summaries, and so for the columns of the split that they read."""
    return digest_of([unit.key for unit in summaries.units])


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
    units = [Unit(digest_of(whole, settings, n, count), n, TASK_BYTES) for n in range(count)]
    records = summaries.work.do(job(exchange), units)
    return None if None in records else list(filter(None, records))


def index_of(summaries: Pass) -> Index | None:
    records = per_partition(summaries, IndexJob, "index")
    return None if records is None else Index([record.files[ENTRIES] for record in records])


@dataclass(frozen=True)
class IndexJob:
    exchange: Exchange

    def __call__(self, partition: int, site: Site) -> Record:
        return self.exchange.partition(site.store, partition).record(site.store)
