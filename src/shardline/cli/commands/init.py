import shlex
from pathlib import Path

from shardline.cli.text import say
from shardline.formats.display.samples import counted
from shardline.project import init_project


def init(directory: Path, /) -> None:
    """Start a project: flows, tasks, configs and sample data. Existing files are kept."""
    written = init_project(directory)
    say(f"Wrote {counted(len(written), 'file')}. Next:")
    enter = "" if directory.samefile(".") else f"cd {shlex.quote(str(directory))} && "
    say(f"  {enter}shardline run configs/quickstart.yaml")
