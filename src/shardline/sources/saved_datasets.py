"""Folders that `datasets` wrote with `save_to_disk`."""

import json
from pathlib import Path

from shardline.errors import ConfigError
from shardline.store.bucket import Bucket, is_s3


def saved_shards(folder: str, split: str) -> list[str] | None:
    """A saved Dataset's Arrow files in order, or those of `split` in a DatasetDict; else None."""
    folder = folder.rstrip("/")
    index, state, info = _read(folder, "dataset_dict.json", "state.json", "dataset_info.json")
    try:
        if index is not None:
            splits, name = json.loads(index)["splits"], Path(folder).name
            if split not in splits:
                raise ConfigError(
                    f"{name} has the splits {', '.join(splits)}, and no {split!r}. Give "
                    f"the sub-folder of the one to read, as in {name}/{min(splits)}."
                )
            folder += f"/{split}"
            [state] = _read(folder, "state.json")
        elif state is None or info is None:
            return None
        return [f"{folder}/{file['filename']}" for file in json.loads(state or b"")["_data_files"]]
    except ConfigError:
        raise
    except (ValueError, LookupError, TypeError):
        raise ConfigError(f"{folder} is not as `save_to_disk` leaves it. Save it again.") from None


def _read(folder: str, *names: str) -> list[bytes | None]:
    if is_s3(folder):
        bucket, prefix = Bucket.split(f"{folder}/")
        return bucket.read(prefix + name for name in names)
    files = [Path(folder, name) for name in names]
    return [file.read_bytes() if file.is_file() else None for file in files]
