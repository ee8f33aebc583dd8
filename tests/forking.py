"""Runs commands in forks of one process that has imported the library and done nothing else.

Each knows as little as a new process does, and is spared the second or two that imports take.
"""

import atexit
import json
import os
import subprocess
import sys
import tempfile
import traceback
from functools import cache
from importlib import import_module
from pathlib import Path

PRELOADED = ("shardline.cli", "shardline.api.functions", "shardline.feed", "pandas")


def run_forked(arguments, cwd, env):
    """As `subprocess.run` of `shardline ARGUMENTS`. `imported` names the packages that it had."""
    parent = _parent()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps([arguments, str(cwd), env, folder]), file=parent.stdin, flush=True)
        status = int(parent.stdout.readline())
        out, err, imported = (Path(folder, name).read_text() for name in ("1", "2", "imported"))
    done = subprocess.CompletedProcess(arguments, status, out, err)
    done.imported = set(imported.split())
    return done


@cache
def _parent():
    library = str(Path(import_module("shardline").__file__).parents[1])
    process = subprocess.Popen(
        [sys.executable, "-P", __file__],
        env=os.environ | {"PYTHONPATH": library},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(process.communicate)
    return process


def _serve():
    import_module("shardline.startup").collect_garbage_rarely()
    for name in PRELOADED:
        import_module(name)
    for line in sys.stdin:
        if not (child := os.fork()):
            os._exit(_command(*json.loads(line)))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _command(arguments, cwd, env, folder):
    imported = Path(folder, "imported")
    imported.touch()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (1, 2):
        os.dup2(os.open(f"{folder}/{stream}", os.O_WRONLY | os.O_CREAT), stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv = ["shardline", *arguments]
    try:
        import_module("shardline.cli").main()
    except SystemExit as ending:
        return ending.code or 0
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        imported.write_text(" ".join({name.partition(".")[0] for name in list(sys.modules)}))
    return 0


if __name__ == "__main__":
    _serve()
