"""A new project: a copy of the folders that ship with the library."""

from pathlib import Path

from shardline.errors import ConfigError

TEMPLATE = ("flows", "tasks", "configs", "data", "infra", "notebooks/reviews.ipynb", "prefect.yaml")
GITIGNORE = b".shardline/\n.venv/\n__pycache__/\n"


def init_project(target: Path) -> list[Path]:
    """Write the files that `target` lacks, and return them. No file is overwritten."""
    files = {**_template(), Path(".gitignore"): GITIGNORE}
    new = [name for name in files if not (target / name).exists()]
    try:
        for name in new:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(files[name])
    except OSError as error:
        raise ConfigError(f"Cannot write {error.filename}: {error.strerror}.") from None
    return new


def _template() -> dict[Path, bytes]:
    """A wheel carries the folders inside the package. In a checkout they are the project's own."""
    package = Path(__file__).parent
    root = package / "template" if (package / "template").is_dir() else package.parents[1]
    paths = (path for name in TEMPLATE for path in (root / name, *(root / name).rglob("*")))
    files = {path.relative_to(root): path for path in paths if path.is_file()}
    return {
        name: file.read_bytes() for name, file in files.items() if "__pycache__" not in name.parts
    }
