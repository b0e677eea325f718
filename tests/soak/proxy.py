"""A TCP proxy on loopback, to cut connections at the worst moment."""

import selectors
import socket
import threading
from contextlib import suppress

HOST = "127.0.0.1"


class Proxy:
    """`tap()` is called for each connection, and gives a function that is shown all that the server sends on it."""

    def __init__(self, target_port, tap=lambda: lambda data: None):
        self._target, self._tap = (HOST, target_port), tap
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self.unplugged = False  # While it is, connections are dropped.
        self.marker = None  # The next bytes that hold it are delivered, and their connection dies before any answer.
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unplugged = True
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=self._listener.accept()[:1], daemon=True).start()

    def _carry(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            show, ends = self._tap(), selectors.PollSelector()
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ends.register(end, selectors.EVENT_READ)
            while not self.unplugged:
                for end in (key.fileobj for key, _ in ends.select(0.1)):
                    if not (data := end.recv(1 << 18)):
                        return
                    if end is server:
                        show(data)
                    (client if end is server else server).sendall(data)
                    if (marker := self.marker) and marker in data:
                        self.marker = None
                        return
