"""A TCP relay to a port on loopback, which can be made to cut its connections."""

import selectors
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Relay(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port, self.url = port, f"http://127.0.0.1:{self.server_address[1]}"
        self.fail(after_bytes=0, connections=0)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def fail(self, after_bytes, connections):
        self._bytes, self._cuts = after_bytes, connections

    @property
    def is_well(self):
        return self._cuts <= 0

    def lets_through(self, data):
        self._bytes -= len(data)
        if self._bytes >= 0 or self.is_well:
            return True
        self._cuts -= 1
        return False


class _Connection(BaseRequestHandler):
    def handle(self):
        with (
            suppress(ConnectionError),
            socket.create_connection(("127.0.0.1", self.server.port)) as upstream,
            selectors.DefaultSelector() as selector,
        ):
            selector.register(self.request, selectors.EVENT_READ, upstream)
            selector.register(upstream, selectors.EVENT_READ, self.request)
            while True:
                for ready, _ in selector.select():
                    data = ready.fileobj.recv(1 << 16)
                    if not data or not self.server.lets_through(data):
                        return
                    ready.data.sendall(data)
