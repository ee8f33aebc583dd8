import subprocess
import sys
import threading

import numpy as np
import pytest

from shardline.feed.passes.prefetch import prefetched


def test_items_are_made_ahead_in_another_thread_and_no_further_than_asked():
    makers, third_made = [], threading.Event()

    def items():
        for index in range(100):
            makers.append(threading.get_ident())
            if index == 2:
                third_made.set()
            yield index

    ahead = prefetched(int, items(), 2)
    assert next(ahead) == 0
    assert third_made.wait(30)
    ahead.close()
    assert len(makers) == 3
    assert threading.get_ident() not in makers


def test_two_threads_finish_items_at_once_and_the_results_keep_their_order():
    second_done = threading.Event()

    def finish(index):
        assert index or second_done.wait(30)
        second_done.set()
        return index

    assert list(prefetched(finish, (index for index in range(500)), 2, 2)) == [*range(500)]


@pytest.mark.parametrize("fails", ["taking", "finishing"])
def test_an_error_reaches_the_caller_after_the_items_before_it(fails):
    divide, divisors = lambda divisor: 6 // divisor, iter((1, 2, 0, 3))
    finish, items = (int, map(divide, divisors)) if fails == "taking" else (divide, divisors)
    ahead = prefetched(finish, items, 3, 2)
    assert [next(ahead), next(ahead)] == [6, 3]
    with pytest.raises(ZeroDivisionError):
        next(ahead)


@pytest.mark.parametrize(("prefetch", "threads"), [(None, {1, 2}), (0, {0})])
def test_leaving_a_loop_early_leaves_no_thread(feed_of, prefetch, threads):
    before = set(threading.enumerate())
    for _ in feed_of({"id": np.arange(100_000)}, prefetch=prefetch).epoch():
        assert len(set(threading.enumerate()) - before) in threads
        break
    assert set(threading.enumerate()) <= before


def test_leaving_a_windowed_loop_early_leaves_no_thread(feed_of):
    before = set(threading.enumerate())
    feed = feed_of({"id": np.arange(100_000)}, range(0, 100_000, 100), window=30_000)
    next(feed.epoch())
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("batches", ["feed.epoch()", "iter(feed.to_tf())"])
def test_the_interpreter_exits_cleanly_in_mid_epoch(batches):
    script = f"""
import sys, numpy, pyarrow
from shardline.feed import Feed, Shards
table = pyarrow.table({{"id": numpy.arange(1000)}})
feed = Feed(Shards(table.schema, [1000] * 9000, lambda _: table, ""), prefetch=10_000)
assert not {{"tensorflow", "torch", "numba", "pydantic", "fsspec"}} & set(sys.modules)
batches = {batches}
next(batches)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=90)
