"""The driver's part: which earlier results a step may take rows from."""

from collections.abc import Sequence
from dataclasses import replace

from shardline.digests import digest_of
from shardline.stages.base.shardwise import Pass
from shardline.stages.per_row.job import Keyed
from shardline.stages.per_row.shelf import Shelf
from shardline.store.layout import shelf_folder


def keyed(todo: Pass) -> Pass:
    """The same pass, with units that know their keys."""
    keys = todo.work.own([unit.key for unit in todo.units])
    pairs = zip(todo.units, keys, strict=True)
    return replace(todo, units=[replace(u, input=Keyed(u.input, key)) for u, key in pairs])


def shelf_for(todo: Pass, fitted: Sequence[str], *, is_cached: bool) -> Shelf:
    """The shelf of a `keyed` pass. Forcing the code leaves all of its shelves behind."""
    work = todo.work
    if not is_cached or not todo.units:
        return Shelf("")
    era = work.era(digest_of("era", todo.fingerprint.digest))
    schema = todo.rows.schema
    types = [(name, str(schema.field(name).type)) for name in todo.reads or schema.names]
    name = digest_of(era, fitted, types)
    work.store.keep([shelf_folder(name)])  # a run's plan does so before any of its work
    if work.force or not work.executor:
        return Shelf(name)
    keys = {unit.input.key for unit in todo.units}
    searchers = len(keys) - len(work.store.lookup(list(keys)))
    if not searchers:
        return Shelf(name)
    listed = work.shared.state.setdefault(work.step.split, {})  # early work comes here many times
    if name not in listed:
        listed[name] = Shelf.listed(work, name, searchers + todo.rows.unknown)
    return listed[name]
