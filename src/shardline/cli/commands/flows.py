"""The commands that run one of the project's flows."""

from functools import partial

from shardline.cli.launch import run_flow
from shardline.cli.options import ConfigFile, Force, Json, RetrySetAside, Set
from shardline.cli.summary import print_report
from shardline.engine.pipeline import forcing


def run(
    config: ConfigFile,
    /,
    *,
    overrides: Set = (),
    force: Force = (),
    retry_set_aside: RetrySetAside = False,
    json: Json = False,
) -> None:
    """Preprocess, then train, skipping all that is unchanged."""
    answer = partial(print_report, as_json=json)
    run_flow("pipeline", config, overrides, forcing(force, retry_set_aside), answer)


def preprocess(
    config: ConfigFile,
    /,
    *,
    overrides: Set = (),
    force: Force = (),
    retry_set_aside: RetrySetAside = False,
    json: Json = False,
) -> None:
    """Bring every stage and export up to date."""
    answer = partial(print_report, as_json=json)
    run_flow("preprocess", config, overrides, forcing(force, retry_set_aside), answer)


def train(
    config: ConfigFile,
    /,
    *,
    overrides: Set = (),
    force: Force = (),
    retry_set_aside: RetrySetAside = False,
    json: Json = False,
) -> None:
    """Train the model, after bringing the stages that it needs up to date."""
    answer = partial(print_report, as_json=json)
    run_flow("train", config, overrides, forcing(force, retry_set_aside), answer)
