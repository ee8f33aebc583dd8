"""A quicker start and end for the processes that are Shardline's own."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    """Call it before the large imports.

    They make objects that live for ever, and with Python's defaults the collector walks them again
    and again, and once more at exit. That is a third of the time that Prefect takes to load.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
