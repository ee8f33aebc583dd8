"""Shards made of other shards' columns. Nothing here reads a row."""

from collections.abc import Iterable
from dataclasses import replace

from shardline.digests import digest_of
from shardline.store import Part, Selection, Shard


def inherit(made: Shard, given: Shard, names: Iterable[str] | None = None) -> Shard:
    """A record's shard, with the columns that it left to its input, `given`.

    `names` may add columns of `given` that the job never saw. If the job has taken only some rows,
    their digests are still to be taken.
    """
    if not made.columns:
        return made

    def place(name: str) -> tuple[Part, str]:
        own = made.columns.get(name)
        if own and own.part is not None:
            return made.place(name)
        part, digest = given.place(name)
        return part.under(made.taken), own.digest if own else "" if made.taken else digest

    places = {name: place(name) for name in names or made.columns}
    if names is None:
        return made.with_columns(places, made.digest)
    shard = made.with_columns(places)
    if shard.has_digests:
        return shard
    return replace(shard, digest=digest_of(shard.digest, given.digest, _name_of(made.taken)))


def selected(shard: Shard, names: Iterable[str], selection: Selection) -> Shard:
    """Some of a shard's rows. They are still to be counted, and their digests to be taken."""
    some = shard.with_columns({name: (shard.place(name)[0].under(selection), "") for name in names})
    return replace(some, digest=digest_of(shard.digest, _name_of(selection)), first_row=None)


def _name_of(selection: Selection | None) -> object:
    return selection and (selection.blob.checksum, selection.inverted)
