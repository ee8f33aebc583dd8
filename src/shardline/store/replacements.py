"""Replaces many records at once: all of them or none, wherever the process is killed.

The new records go into one journal first. A journal that is left over counts in place of the
records that it names, until a run or `gc` finishes its work.
"""

import uuid
from collections.abc import Mapping

from shardline.store.documents import Record
from shardline.store.layout import JOURNALS, journal_path
from shardline.store.store import Store


def replace_all(store: Store, records: Mapping[str, Record]) -> None:
    if records:
        path = journal_path(uuid.uuid4().hex)
        entries = {key: record.encode().decode() for key, record in records.items()}
        store.files.write(path, Record(facts=entries).encode())
        _carry_out(store, path, records)


def unfinished(store: Store) -> dict[str, Record]:
    """The records, by key, that journals hold."""
    return {key: record for own in _journals(store).values() for key, record in own.items()}


def finish(store: Store) -> None:
    for path, records in _journals(store).items():
        _carry_out(store, path, records)


def _journals(store: Store) -> dict[str, dict[str, Record]]:
    found = store.ours(JOURNALS)
    paths = sorted(found, key=lambda path: found[path].modified)
    return {
        path: {key: Record.decode(text.encode()) for key, text in journal.facts.items()}
        for path, journal in zip(paths, store.records_at(paths), strict=True)
        if journal
    }


def _carry_out(store: Store, path: str, records: Mapping[str, Record]) -> None:
    for key, record in records.items():
        store.commit(key, record, replace=True)
    store.files.remove([path])
