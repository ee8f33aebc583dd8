from typing import Annotated

from cyclopts import Parameter

from shardline.api import gc as logic
from shardline.cli.options import ConfigFile, Flag, Json, Set
from shardline.cli.terminal import results_only
from shardline.cli.text import amount, print_json, say
from shardline.config import parse_overrides
from shardline.store.upkeep.garbage import Collection

DryRun = Annotated[Flag, Parameter(help="Remove nothing.")]
Keep = Annotated[int, Parameter(help="Versions to keep of each stage, beside the configs' own.")]
Days = Annotated[float, Parameter(help="How long to keep the shards of interrupted runs.")]


def gc(
    config: ConfigFile,
    /,
    *,
    dry_run: DryRun = False,
    keep: Keep = logic.KEEP,
    unfinished_days: Days = logic.UNFINISHED_DAYS,
    overrides: Set = (),
    json: Json = False,
) -> None:
    """Remove old versions and crash leftovers from the store."""
    with results_only():
        collection = logic.gc(
            config,
            parse_overrides(overrides),
            keep=keep,
            unfinished_days=unfinished_days,
            dry_run=dry_run,
        )
    (print_json if json else _print)(collection)


def _print(collection: Collection) -> None:
    removed, kept, left = collection.removed, collection.kept, collection.left
    verb = "Would remove" if collection.dry_run else "Removed"
    say(f"{verb} {amount(removed.files, removed.bytes)}.")
    for folder, tally in collection.by_folder.items():
        if tally.files:
            say(f"  {folder}: {amount(tally.files, tally.bytes)}")
    say(f"Kept {amount(kept.files, kept.bytes)}.")
    for doubt in collection.doubts:
        say(f"Kept every version that may be the current one of {doubt}", "yellow")
    if collection.live_runs or (collection.readers and left.files):
        users = [f"a live run, {run}" for run in collection.live_runs]
        users += [f"an open dataset, {reader}" for reader in collection.readers]
        say(
            f"Left {amount(left.files, left.bytes)}, which may be in use ({'; '.join(users)}). "
            "Run `gc` again when that has ended.",
            "yellow",
        )
