"""Progress bars, one for each step that has work to do."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as rich

from shardline.cli.interrupts import answering_ctrl_c
from shardline.cli.terminal import errors
from shardline.engine import Progress, Step, watching


@contextmanager
def progress_bars() -> Iterator[None]:
    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(elapsed_when_finished=True),
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
    )
    shown: dict[Step, rich.TaskID] = {}

    def show(progress: Progress) -> None:
        if progress.step not in shown:
            shown[progress.step] = bars.add_task(str(progress.step))
        bars.update(shown[progress.step], completed=progress.done, total=progress.total)
        if progress.note:
            errors.print(progress.note)

    with bars, watching(show), answering_ctrl_c():
        yield
