"""The process of a Prefect server that Shardline starts. It serves the socket that it is handed.

It ends when its standard input closes, which happens also if its parent is killed.
"""

import gc
import os
import socket
import sys
import threading

import uvicorn
from filelock import FileLock

from shardline.orchestration.busy import retrying_while_busy
from shardline.startup import collect_garbage_rarely

_SETTINGS = {
    "PREFECT_SERVER_UI_API_URL": "/api",
    # Written one by one, task runs fall behind and are lost at the end. A last batch is written.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "1000",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}
# The catalogue of block types is for the UI, and takes seconds. Saving a block adds its own type.
_WITH_NO_UI = {
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
}


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        from prefect.settings import get_current_settings

        # Runs that start together share one database, and only one of them may migrate it.
        with FileLock(get_current_settings().home / "shardline.lock"):
            await super().startup(sockets)


def main() -> None:
    collect_garbage_rarely()
    full = "--full" in sys.argv
    # Any web page that the user opens could otherwise call this API, and so run commands.
    own_pages = os.environ["PREFECT_API_URL"].removesuffix("/api")
    os.environ["PREFECT_SERVER_CORS_ALLOWED_ORIGINS"] = own_pages
    os.environ.update(_SETTINGS if full else _SETTINGS | _WITH_NO_UI)
    server: _Server | None = None

    def end_with_parent() -> None:
        sys.stdin.read()
        if server is None:  # it has not touched the database
            os._exit(0)
        server.should_exit = True

    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.disable()
    from prefect.server.api.server import create_app

    app = retrying_while_busy(create_app(ephemeral=not full))
    gc.freeze()
    gc.enable()
    server = _Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))
    server.run([socket.socket(fileno=int(sys.argv[1]))])


if __name__ == "__main__":
    main()
