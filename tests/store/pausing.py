"""A process that stops just before one file operation, until the test lets it go on."""

import logging
import multiprocessing
import os

from shardline.store import claims, leases
from shardline.store.backends.bucket_files import BucketFiles
from shardline.store.backends.files import LocalFiles

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([__name__, "shardline.api.functions", "shardline.api.gc", "pandas"])


class Paused:
    """Calls `function` in a new process, which is at the first `operation` on a path with `at`."""

    def __init__(self, operation, at, function, *arguments, **options):
        self._pipe, theirs = _context.Pipe()
        call = function, arguments, options
        self.process = _context.Process(
            target=_call, args=(theirs, dict(os.environ), operation, at, *call), daemon=True
        )
        self.process.start()
        theirs.close()
        assert self.next() == "paused"

    def go_on(self):
        """Gives "waiting" if it then waits for `gc`, or else the function's result."""
        self._pipe.send("go")
        return self.next()

    def next(self):
        assert self._pipe.poll(120), "it never happened"
        return self._pipe.recv()


def _call(pipe, environment, operation, at, function, arguments, options):
    os.environ.update(environment)
    claims.REMOTE_TRUST_SECONDS = 0.2
    pauses = [at]

    def pausing(real):
        def method(files, *given):
            path = given[-1] if operation == "move_in" else given[0]
            paths = [path] if isinstance(path, str) else list(path)
            if pauses and any(at in each for each in paths):
                pauses.clear()
                pipe.send("paused")
                pipe.recv()
            return real(files, *(given if isinstance(path, str) else [paths]))

        return method

    for backend in (LocalFiles, BucketFiles):
        setattr(backend, operation, pausing(getattr(backend, operation)))
    logging.getLogger(leases.__name__).addFilter(lambda _: pipe.send("waiting"))
    pipe.send(function(*arguments, **options))
