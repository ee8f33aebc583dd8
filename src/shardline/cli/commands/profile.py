from typing import Annotated

from cyclopts import Parameter, validators

from shardline.cli.bars import progress_bars
from shardline.cli.options import ConfigFile, Json, Set
from shardline.cli.terminal import results_only
from shardline.cli.text import print_json, say
from shardline.config import parse_overrides

Steps = Annotated[int, Parameter(validator=validators.Number(gte=1), help="How many to time.")]


def profile(
    config: ConfigFile, /, *, steps: Steps = 200, overrides: Set = (), json: Json = False
) -> None:
    """Time the feed and the model's step, and name the bottleneck."""
    from shardline.inspection import profile as logic

    with results_only(), progress_bars():
        found = logic.profile(config, parse_overrides(overrides), steps)
    if json:
        print_json(found)
        return
    device = f", on {found.device}" if found.device else ""
    say(f"Each of {found.steps} steps of {found.rows_per_step} rows{device}:")
    for part, milliseconds in found.milliseconds.items():
        say(f"  {part:<8} {milliseconds:9.3f} ms")
    if found.input_wait is not None:
        say(f"With prefetching, the model waits for input {found.input_wait:.1%} of the time.")
    say(f"Bottleneck: {found.bottleneck}. {found.advice}", "bold")
