"""The `shardline` command."""

import signal
import sys
from collections.abc import Callable

from cyclopts import App, CycloptsError

from shardline.cli.commands import (
    bundle,
    diff,
    export,
    flows,
    gc,
    init,
    job,
    log,
    plan,
    preview,
    profile,
    show,
    submit,
    tag,
    trace,
    up,
    verify,
)
from shardline.cli.exits import exiting_plainly

app = App(
    name="shardline",
    help="Never stale, never redone, never starved.",
    suppress_keyboard_interrupt=False,
)
_COMMANDS: tuple[Callable[..., int | None], ...] = (
    *(init.init, plan.plan, preview.preview, flows.run, flows.preprocess, flows.train),
    *(show.show, profile.profile, log.log, tag.tag, diff.diff, trace.trace),
    *(export.export, bundle.bundle, verify.verify, gc.gc, up.up, up.deploy, submit.submit),
)
for order, command in enumerate(_COMMANDS):
    app.command(command, sort_key=order)
app.command(job.job)


def main() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
            signal.signal(ending, signal.default_int_handler)
    try:
        with exiting_plainly():
            app(exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
