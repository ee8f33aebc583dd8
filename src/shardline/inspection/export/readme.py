"""An export's card: YAML that `datasets` loads the folder by, then Markdown for people."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import datasets
from datasets.info import DatasetInfosDict
from huggingface_hub import DatasetCardData
from huggingface_hub.utils import yaml_dump  # type: ignore[attr-defined]

from shardline.engine.versions import Version
from shardline.errors import DataError
from shardline.formats.display.markdown import literal, name, table
from shardline.formats.display.samples import column_types, in_brief
from shardline.formats.portable import portable_schema
from shardline.formats.schema import unify
from shardline.inspection.card import Ancestor, ancestor_of
from shardline.inspection.classes import Declared
from shardline.inspection.export.meanings import Meaning, meanings_of
from shardline.store import Manifest, Store
from shardline.tables import schema_of
from shardline.warning import warn

Splits = Mapping[str, Manifest]
_DEFAULT = "default"


def readme_of(store: Store, version: Version, declared: Declared, splits: Splits) -> str:
    """The card's text. It warns of each split that `load_dataset` will rename or leave out."""
    meanings = {
        split: dict(meanings_of(store, version, declared, own)) for split, own in splits.items()
    }
    [pipeline] = {manifest.pipeline for manifest in splits.values()}
    # With all but ASCII escaped, no name can end the YAML early or be changed by it.
    matter = yaml_dump(_matter(splits, meanings), allow_unicode=False, sort_keys=False)
    sizes = (
        [name(split), name(own.stage), f"{own.rows:,}", name(own.digest)]
        for split, own in splits.items()
    )
    sections = [
        f"---\n{matter}---",
        f"# {name(pipeline)}",
        f"Shardline exported this from {version}. Each split is a folder of Parquet files.",
        table(["split", "stage", "rows", "digest"], sizes),
        "## Columns",
        table(["column", "type", "splits", "holds"], _columns(splits, meanings)),
        "A tensor is stored as lists of fixed size, nested by axis.",
        "## How it was made",
        table(["stage", "split", "rows", "dropped", "made by"], _stages(version, splits)),
    ]
    return "\n\n".join(sections) + "\n"


def _matter(splits: Splits, meanings: Mapping[str, Mapping[str, Meaning]]) -> dict[str, Any]:
    """One config for all splits, or one for each if their types cannot be reconciled."""
    for split in (split for split, own in splits.items() if not own.rows):
        warn(f"{split} has no rows, so `load_dataset` leaves it out.")
    names = _loadable_names([split for split, own in splits.items() if own.rows])
    schemas = {own: portable_schema(schema_of(splits[own])) for own in names}
    try:
        unify(schemas.values())
        configs = {_DEFAULT: list(names)} if names else {}
    except DataError:
        configs = {alias: [split] for split, alias in names.items()}
        warn("The splits differ in a column's type, so load each as in `load_dataset(DIR, SPLIT)`.")
    infos, files = DatasetInfosDict(), []
    for config, own in configs.items():
        features = datasets.Features.from_arrow_schema(unify(schemas[split] for split in own))
        for column in features:
            first, *others = (meanings[s].get(column) for s in own if column in schemas[s].names)
            if first and all(other == first for other in others):
                features[column] = first
        infos[config] = datasets.DatasetInfo(features=features, config_name=config)
        paths = [{"split": names[split], "path": f"{split}/*.parquet"} for split in own]
        # `datasets` keys its cache on this YAML, and would give the rows of an earlier export.
        digests = ", ".join(f"{split} {splits[split].digest}" for split in own)
        files.append({"config_name": config, "description": digests, "data_files": paths})
    matter = DatasetCardData(configs=files)
    try:
        infos.to_dataset_card_data(matter)
    except TypeError:  # it takes a column or a member named `_type` for a word of its own
        warn("The card cannot describe a column named _type, so it gives `load_dataset` no types.")
    return matter.to_dict()


def _loadable_names(splits: Sequence[str]) -> dict[str, str]:
    """`datasets` refuses a dash in a split's name, and keeps `all` for itself."""
    names: dict[str, str] = {}
    for split in splits:
        alias = split.replace("-", "_")
        while alias.lower() == "all" or alias in names.values() or split != alias in splits:
            alias += "_"
        names[split] = alias
        if alias != split:
            warn(f"`load_dataset` refuses the name {split}, so it calls that split {alias}.")
    return names


def _columns(splits: Splits, meanings: Mapping[str, Mapping[str, Meaning]]) -> Iterator[list[str]]:
    found: dict[tuple[str, str], list[str]] = {}
    for split, own in splits.items():
        for typed in column_types(schema_of(own)).items():
            found.setdefault(typed, []).append(split)
    for (column, kind), holders in found.items():
        match meanings[holders[0]].get(column):
            case datasets.ClassLabel(names=names):
                holds = f"ids of {literal(in_brief(names))}"
            case other:
                holds = "image files" if other else ""
        yield [name(column), name(kind), ", ".join(map(name, holders)), holds]


def _stages(version: Version, splits: Splits) -> Iterator[list[str]]:
    for each in map(ancestor_of, version.leading_to(splits.values()).values()):
        rows = f"{each.rows:,}", f"{each.rows_dropped:,}" if each.rows_dropped else ""
        yield [name(each.stage), name(each.split), *rows, _recipe(each)]


def _recipe(stage: Ancestor) -> str:
    """A call with its arguments, a source's files, or another kind's settings."""
    settings = stage.settings
    if "code" in settings:
        settings = {key: own for key, own in settings.items() if key.startswith(("code", "args."))}
    elif stage.files:
        settings = {"files": in_brief(list(stage.files))}
    return ", ".join(f"{name(key)}: {literal(value)}" for key, value in settings.items())
