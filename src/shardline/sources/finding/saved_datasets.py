"""Folders that `datasets` wrote with `save_to_disk`."""

import json
from pathlib import Path

from shardline.errors import ConfigError
from shardline.store.backends.bucket import Bucket, in_bucket


def saved_shards(folder: str, split: str) -> list[str] | None:
    """A saved Dataset's Arrow files in order, or those of `split` in a DatasetDict; else None."""
    folder = folder.rstrip("/")
    index, state, info = _read(folder, "dataset_dict.json", "state.json", "dataset_info.json")
    if index is None and (state is None or info is None):
        return None
    try:
        if index is not None:
            folder = _folder_of_split(folder, split, json.loads(index)["splits"])
            [state] = _read(folder, "state.json")
        return [f"{folder}/{file['filename']}" for file in json.loads(state or b"")["_data_files"]]
    except ConfigError:
        raise
    except (ValueError, LookupError, TypeError):
        raise ConfigError(f"{folder} is not as `save_to_disk` leaves it. Save it again.") from None


def _folder_of_split(folder: str, split: str, splits: list[str]) -> str:
    if split not in splits:
        name = Path(folder).name
        raise ConfigError(
            f"{name} has the splits {', '.join(splits)}, and no {split!r}. Give "
            f"the sub-folder of the one to read, as in {name}/{min(splits)}."
        )
    return f"{folder}/{split}"


def _read(folder: str, *names: str) -> list[bytes | None]:
    if in_bucket(folder):
        bucket, prefix = Bucket.split(f"{folder}/")
        return bucket.read(prefix + name for name in names)
    files = [Path(folder, name) for name in names]
    return [file.read_bytes() if file.is_file() else None for file in files]
