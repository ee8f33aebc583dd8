"""Running an iterator ahead of its consumer."""

import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def prefetched(items: Iterator[T], depth: int) -> Generator[T, None, None]:
    """`items`, none of them None, made up to `depth` ahead in a thread; with 0, in the caller's.

    An error is raised where its item would have come. The thread is handed one item's work at a
    time and never waits for the consumer, so it ends when this generator is closed or dropped, and
    cannot hold up the interpreter's exit.
    """
    if depth == 0:
        yield from items
        return
    pool = ThreadPoolExecutor(1, thread_name_prefix="shardline-feed")
    worker = pool.submit(threading.get_ident).result()
    try:
        ahead = deque(pool.submit(next, items, None) for _ in range(depth))
        while (item := ahead.popleft().result()) is not None:
            ahead.append(pool.submit(next, items, None))
            yield item
    finally:
        # The garbage collector may run this in the worker, which cannot wait for itself.
        pool.shutdown(wait=threading.get_ident() != worker, cancel_futures=True)
