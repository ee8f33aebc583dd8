"""Keys for code that no fingerprint covers, as that of a pinned stage.

`steps:f` at `version: 1` is other code in another project, so such a key has the pipeline's name
in it. Stores of format 1 hold keys without, and those stay good for the pipeline that lists them.
"""

from collections.abc import Sequence

from shardline.digests import digest_of
from shardline.store import Store
from shardline.store.upkeep.catalog import Place


def own_keys(store: Store, place: Place, keys: Sequence[str], *, afresh: bool) -> list[str]:
    """Each key as the stage at `place` files its work. `afresh` leaves every shared key behind."""
    named = {key: digest_of(key, place[0]) for key in keys}
    filed = {} if afresh else store.records(list(named.values()))
    undecided = set() if afresh else {key for key in keys if named[key] not in filed}
    for id_ in store.versions(*place) if undecided else ():
        if manifest := store.manifest(id_):
            listed = {*manifest.records, manifest.facts.get("course")}
            undecided -= {key for key in undecided if named[key] in listed}
            named |= {key: key for key in undecided & listed}
            if not (undecided := undecided - listed):
                break
    return [named[key] for key in keys]
