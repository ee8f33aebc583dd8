"""Frees the space that old versions and crashes take up."""

from shardline.errors import ConfigError
from shardline.pipeline.pipeline import ConfigPath, Overrides, Pipeline
from shardline.store.garbage import Collection, collect

KEEP = 2
UNFINISHED_DAYS = 7.0
_DAY_SECONDS = 24 * 60 * 60


def gc(
    config: ConfigPath,
    overrides: Overrides = None,
    *,
    keep: int = KEEP,
    unfinished_days: float = UNFINISHED_DAYS,
    dry_run: bool = False,
) -> Collection:
    """Collect the garbage of every pipeline in the store that `config` names."""
    if keep < 1:
        raise ConfigError(f"--keep is {keep}. Give 1 or more, or delete the store to keep nothing.")
    if not unfinished_days >= 0:
        raise ConfigError(f"--unfinished-days is {unfinished_days}. Give 0 or more.")
    store = Pipeline(config, overrides).store
    return collect(store, keep=keep, grace_seconds=unfinished_days * _DAY_SECONDS, dry_run=dry_run)
