"""How a command ends. Its status is 0 on success, 2 for a bad config or call, and 1 otherwise."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from shardline.cli.terminal import errors
from shardline.errors import ConfigError, ShardlineError

STOPPED = "Stopped. Finished shards are kept."


@contextmanager
def exiting_plainly() -> Iterator[None]:
    """Prints Shardline's error, or a line for Ctrl-C, and raises the SystemExit that it causes."""
    try:
        yield
    except ShardlineError as error:
        errors.print(f"Error: {error}")
        raise SystemExit(2 if isinstance(error, ConfigError) else 1) from error
    except KeyboardInterrupt as interrupt:
        errors.print(STOPPED)
        raise SystemExit(1) from interrupt


def exit_at_once(status: int) -> NoReturn:
    """Waits for no other thread."""
    errors.show_cursor()
    sys.stdout.flush()
    os._exit(status)
