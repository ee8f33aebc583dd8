"""Labels that stand in files' names."""

from collections.abc import Mapping
from pathlib import PurePosixPath


def label_from_name(batch: Mapping[str, list[str]]) -> dict[str, list[int]]:
    """The digit that is spoken in a recording named DIGIT_SPEAKER_INDEX.wav."""
    return {"label": [int(PurePosixPath(path).name.partition("_")[0]) for path in batch["path"]]}
