"""Frees the space that old versions and crashes take up."""

from dataclasses import replace

from shardline.api.wanted import Wanted, sharing_the_store
from shardline.engine.given import ConfigLike
from shardline.engine.pipeline import Overrides, Pipeline
from shardline.errors import ConfigError
from shardline.store.upkeep.garbage import Collection, collect

KEEP = 2
UNFINISHED_DAYS = 7.0
_DAY_SECONDS = 24 * 60 * 60


def gc(
    config: ConfigLike,
    overrides: Overrides = None,
    *,
    keep: int = KEEP,
    unfinished_days: float = UNFINISHED_DAYS,
    dry_run: bool = False,
) -> Collection:
    """Collect the garbage of every pipeline in the store that `config` names.

    It keeps the current version of each of the project's configs, and each stage's last `keep`
    versions.
    """
    if keep < 1:
        raise ConfigError(f"--keep is {keep}. Give 1 or more, or delete the store to keep nothing.")
    if not unfinished_days >= 0:
        raise ConfigError(f"--unfinished-days is {unfinished_days}. Give 0 or more.")
    given = Pipeline(config, overrides)
    given.store.check_exists()
    wanted = list(map(Wanted, sharing_the_store(given, overrides)))
    collection = collect(
        given.store,
        keep=keep,
        grace_seconds=unfinished_days * _DAY_SECONDS,
        dry_run=dry_run,
        wanted=[manifest for each in wanted for manifest in each.manifests()],
    )
    problems = dict.fromkeys(problem for each in wanted for problem in each.problems)
    return replace(collection, doubts=list(problems))
