"""Running an iterator's jobs ahead of their consumer."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def prefetched(
    finish: Callable[[T], R], items: Iterator[T], depth: int, threads: int = 1
) -> Generator[R, None, None]:
    """`map(finish, items)`, made up to `depth` ahead in `threads`; with 0, in the caller's thread.

    One thread at a time takes an item, and several may be finishing theirs. Neither an item nor a
    result may be None. An error is raised where its result would have come.

    A thread is handed one item's work at a time and never waits for the consumer, so it ends when
    this generator is closed or dropped, and cannot hold up the interpreter's exit.
    """
    if depth == 0:
        yield from map(finish, items)
        return
    turn, workers = threading.Lock(), set[int]()
    unclaimed: deque[Future[R | None]] = deque()

    def work() -> None:
        try:
            with turn:
                result = unclaimed.popleft()
                item = next(items, None)
            result.set_result(None if item is None else finish(item))
        except BaseException as error:
            result.set_exception(error)

    def ask() -> Future[R | None]:
        result: Future[R | None] = Future()
        unclaimed.append(result)
        pool.submit(work)
        return result

    pool = ThreadPoolExecutor(threads, "shardline-feed", lambda: workers.add(threading.get_ident()))
    try:
        ahead = deque(ask() for _ in range(depth))
        while (made := ahead.popleft().result()) is not None:
            ahead.append(ask())
            yield made
    finally:
        # The garbage collector may run this in a worker, which cannot wait for itself.
        pool.shutdown(wait=threading.get_ident() not in workers, cancel_futures=True)
