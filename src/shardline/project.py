"""A new project: a copy of the folders that ship with the library."""

import shutil
from pathlib import Path

from shardline.errors import ConfigError

TEMPLATE = ("flows", "tasks", "configs", "data", "infra", "prefect.yaml")
GITIGNORE = ".shardline/\n.venv/\n__pycache__/\n"


def init_project(target: Path) -> list[Path]:
    """Write the files that `target` lacks, and return them. No file is overwritten."""
    source = _template_root()
    files = (
        file for name in TEMPLATE for file in [source / name, *sorted((source / name).rglob("*"))]
    )
    wanted = [f.relative_to(source) for f in files if f.is_file() and "__pycache__" not in f.parts]
    new = [name for name in wanted if not (target / name).exists()]
    try:
        for name in new:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, target / name)
        if not (target / ".gitignore").exists():
            (target / ".gitignore").write_text(GITIGNORE)
    except OSError as error:
        raise ConfigError(f"Cannot write {error.filename}: {error.strerror}.") from None
    return new


def _template_root() -> Path:
    """A wheel carries the folders inside the package. In a checkout they are the project's own."""
    package = Path(__file__).parent
    return package / "template" if (package / "template").is_dir() else package.parents[1]
