"""Folders that `datasets` wrote with `save_to_disk`."""

import json
from pathlib import Path

from shardline.errors import ConfigError


def saved_shards(folder: Path, split: str) -> list[str] | None:
    """A saved Dataset's Arrow files in order, or those of `split` in a DatasetDict; else None."""
    try:
        if (index := folder / "dataset_dict.json").is_file():
            splits = json.loads(index.read_bytes())["splits"]
            if split not in splits:
                raise ConfigError(
                    f"{folder.name} has the splits {', '.join(splits)}, and no {split!r}. Give "
                    f"the sub-folder of the one to read, as in {folder.name}/{min(splits)}."
                )
            folder /= split
        elif not all((folder / name).is_file() for name in ("state.json", "dataset_info.json")):
            return None
        state = json.loads((folder / "state.json").read_bytes())
        return [str(folder / file["filename"]) for file in state["_data_files"]]
    except ConfigError:
        raise
    except (ValueError, LookupError, TypeError):
        raise ConfigError(f"{folder} is not as `save_to_disk` leaves it. Save it again.") from None
