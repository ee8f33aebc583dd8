"""The embedded Prefect server's process. It serves the socket that it is handed.

It ends when its standard input closes, which happens also if its parent is killed.
"""

import socket
import sys
import threading

import uvicorn
from filelock import FileLock
from prefect.server.api.server import create_app
from prefect.settings import get_current_settings


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        # Runs that start together share one database, and only one of them may migrate it.
        with FileLock(get_current_settings().home / "shardline.lock"):
            await super().startup(sockets)


def main() -> None:
    app = create_app(ephemeral=True, final=True)
    server = _Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))

    def end_with_parent() -> None:
        sys.stdin.read()
        server.should_exit = True

    threading.Thread(target=end_with_parent, daemon=True).start()
    server.run([socket.socket(fileno=int(sys.argv[1]))])


if __name__ == "__main__":
    main()
