from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from shardline.api.functions import open_dataset
from shardline.api.versions.models import training_data
from shardline.cli.commands.tag import Version
from shardline.cli.options import ConfigFile, Json, Set, Split, Stage
from shardline.cli.terminal import results_only
from shardline.cli.text import print_json, say
from shardline.config import parse_overrides
from shardline.errors import ConfigError
from shardline.formats.display.samples import counted

if TYPE_CHECKING:
    from shardline.dataset import Dataset

Row = Annotated[int | None, Parameter(help="Trace this row instead, counted from 0.")]
Model = Annotated[str | None, Parameter(help="A model's file, or a copy, in place of a version.")]


def trace(
    config: ConfigFile,
    version: Version = None,
    /,
    *,
    model: Model = None,
    row: Row = None,
    stage: Stage = None,
    split: Split = None,
    overrides: Set = (),
    json: Json = False,
) -> None:
    """Find the data that trained a model, or the source file of a row."""
    settings = parse_overrides(overrides)
    if row is None:
        if stage or split:
            raise ConfigError("--stage and --split say where a --row is. Give the row too.")
        with results_only():
            splits = training_data(config, model, settings, version=version)
        _print_splits(splits, json)
        return
    if model is not None:
        raise ConfigError("Give --model or --row, and not both.")
    with results_only():
        data = open_dataset(config, split or "train", stage, settings, version=version)
    try:
        source = data.source_of(row)
    except IndexError as error:
        raise ConfigError(str(error)) from None
    print_json(asdict(source)) if json else say(f"Row {row:,} is from {source}.")


def _print_splits(splits: dict[str, "Dataset"], json: bool) -> None:
    described = {split: _described(data) for split, data in splits.items()}
    if json:
        print_json({"splits": described})
        return
    for split, own in described.items():
        say(f"{split}: {counted(own['rows'], 'row')} of stage {own['stage']}", "bold")
        say(f"    {own['manifest']}")


def _described(data: "Dataset") -> dict[str, Any]:
    stage, uri = data.manifest.stage, data.manifest_uri
    return {"stage": stage, "rows": len(data), "digest": data.digest, "manifest": uri}
