"""A TCP relay to the test's server, which cuts connections when it is told to."""

import select
import socket
import socketserver
import threading
from contextlib import suppress
from weakref import WeakSet


class Wire(socketserver.ThreadingTCPServer):
    """`cuts` says, for each of the next replies in turn, how many of its bytes get through."""

    daemon_threads = True
    block_on_close = False

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.port, self.cuts, self.on_cut = port, [], lambda: None
        self.is_down = False  # New connections end at once.
        self.open = WeakSet()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def drop(self):
        """Cuts every connection that is open."""
        for near in list(self.open):
            with suppress(OSError):
                near.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        wire, near, left = self.server, self.request, None
        wire.open.add(near)
        if wire.is_down:
            return
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", wire.port)) as far:
            while data := (source := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                if source is near:
                    far.sendall(data)
                    continue
                if data.startswith(b"HTTP/1.1 "):
                    left = wire.cuts.pop(0) if wire.cuts else None
                near.sendall(data[:left])
                if left is not None and (left := left - len(data)) < 0:
                    wire.on_cut()
                    return
