import shlex
from pathlib import Path

from shardline.cli.terminal import results
from shardline.project import init_project


def init(directory: Path, /) -> None:
    """Start a project: flows, tasks, configs and sample data. Existing files are kept."""
    written = init_project(directory)
    results.print(f"Wrote {len(written)} files. Next:")
    results.print(
        f"  cd {shlex.quote(str(directory))} && shardline run configs/quickstart.yaml",
        soft_wrap=True,
    )
