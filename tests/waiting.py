import time


def wait_until(condition, *, alive=None, seconds=180, every=0.01):
    """The first true value of `condition`. Fails at once if the process `alive` ends."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert alive is None or alive.poll() is None, alive.communicate()
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(every)
    return value
