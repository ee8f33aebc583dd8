"""The Hugging Face Hub: datasets, each read at one commit, and single files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from shardline.config.source import HubDataset
from shardline.errors import ConfigError

if TYPE_CHECKING:
    import datasets

BATCH_ROWS = 256
TIMEOUT_SECONDS = 30
_CONNECTION = "the connection and any proxy (HTTPS_PROXY), and set HF_TOKEN if it is private"


def pinned(dataset: HubDataset, split: str) -> HubDataset:
    """`dataset` with its split named, at the commit that its revision stands for right now."""
    commit = dataset.revision
    if not re.fullmatch("[0-9a-f]{40}", commit):
        commit = _commit(dataset)
    return dataset.model_copy(update={"revision": commit, "split": dataset.split or split})


def read_hub(dataset: HubDataset) -> Iterator[pa.Table]:
    """The rows of a pinned dataset."""
    import datasets
    from datasets.packaged_modules.cache.cache import Cache

    try:
        builder = datasets.load_dataset_builder(
            f"hf://datasets/{dataset.huggingface}", dataset.config, revision=dataset.revision
        )
        if isinstance(builder, Cache):  # `datasets` falls back on any revision that it has.
            raise ConnectionError("the Hub does not answer for this commit.")
        if dataset.split not in (splits := builder.config.data_files):
            raise ValueError(f"its splits are {', '.join(map(str, splits))}.")
        builder.download_and_prepare()
        yield from embedded_rows(builder.as_dataset(dataset.split))
    except Exception as error:  # Each of the Hub's formats fails in a way of its own.
        raise _refusal(dataset, error.__cause__ or error) from None


def embedded_rows(rows: "datasets.Dataset") -> Iterator[pa.Table]:
    """The rows, in the order of any shuffle. Images and audio hold bytes, not cache paths."""
    from datasets.table import embed_table_storage

    return map(embed_table_storage, rows.with_format("arrow").iter(BATCH_ROWS))


def download(uri: str) -> Path:
    """The file `hf://org/repo[@revision]/file`, in the Hugging Face cache."""
    from huggingface_hub import hf_hub_download, parse_hf_uri

    try:
        file = parse_hf_uri(uri)
        if not file.path_in_repo:
            raise ValueError("it names no file. Write it as hf://org/repo[@revision]/file.")
        return Path(
            hf_hub_download(file.id, file.path_in_repo, repo_type=file.type, revision=file.revision)
        )
    except Exception as error:  # The client passes on those of its HTTP library.
        raise ConfigError(
            f"cannot fetch {uri}: {_cause(error)}. Check the name, {_CONNECTION}."
        ) from None


def _commit(dataset: HubDataset) -> str:
    from huggingface_hub import dataset_info

    try:
        info = dataset_info(dataset.huggingface, revision=dataset.revision, timeout=TIMEOUT_SECONDS)
    except Exception as error:  # The client passes on those of its HTTP library.
        raise _refusal(dataset, error) from None
    return str(info.sha)


def _refusal(dataset: HubDataset, error: BaseException) -> ConfigError:
    return ConfigError(
        f"cannot load {dataset.huggingface} at {dataset.revision}: {_cause(error)}. Check the "
        f"name, `config`, `split`, {_CONNECTION}. With a full commit as `revision`, data that is "
        "already built needs no connection."
    )


def _cause(error: BaseException) -> str:
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
