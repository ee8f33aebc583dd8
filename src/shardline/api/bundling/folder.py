"""A bundle appears whole or not at all, and replaces only an earlier bundle."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shardline.api.bundling.requirements import REQUIREMENTS, WHEELS
from shardline.api.serving.description import DESCRIPTION
from shardline.errors import ConfigError


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Gives an empty folder, which becomes `folder` if the block ends well."""
    _check_free(folder)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
            (new := Path(scratch, "new")).mkdir()
            yield new
            _check_free(folder)
            with suppress(FileNotFoundError):
                folder.rename(Path(scratch, "old"))
            new.rename(folder)
    except OSError as error:
        raise ConfigError(f"Cannot write the bundle {folder}: {error}.") from None


def files_in(folder: Path) -> dict[str, Path]:
    paths = (path for path in sorted(folder.rglob("*")) if not path.is_dir())
    return {path.relative_to(folder).as_posix(): path for path in paths}


def _check_free(folder: Path) -> None:
    if folder.is_file():
        raise ConfigError(f"{folder} is a file. Name a new folder for the bundle.")
    if Path.cwd().is_relative_to(folder):
        raise ConfigError(f"{folder} holds the working folder. Name a new folder for the bundle.")
    own = set()
    with suppress(OSError, ValueError, KeyError, TypeError):
        listed = json.loads((folder / DESCRIPTION).read_bytes())["checksums"]
        wheels = (f"{WHEELS}/{wheel.name}" for wheel in folder.glob(f"{WHEELS}/shardline-*.whl"))
        own = {DESCRIPTION, REQUIREMENTS, *listed, *wheels}
    if others := [n for n in files_in(folder) if n not in own and "__pycache__/" not in n]:
        raise ConfigError(
            f"{folder} holds {others[0]}, which is not part of a bundle and would be lost. "
            "Move it, or name a new folder."
        )
