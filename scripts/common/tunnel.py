"""Stands in for `ssh -L`, and can be stalled and cut."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Tunnel:
    """Forwards a port of its own to that of an address on the loopback. Bytes pass while `flows` is set."""

    def __init__(self, address: str) -> None:
        self.port = urlsplit(address).port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = address.replace(f":{self.port}/", f":{self.listener.getsockname()[1]}/")
        self.ends: list[socket.socket] = []
        self.flows = threading.Event()
        self.flows.set()

    def __enter__(self) -> "Tunnel":
        threading.Thread(target=self.accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.ends.append(self.listener)
        self.cut()

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self.port))
                self.ends += [near, far]
                for pair in [(near, far), (far, near)]:
                    threading.Thread(target=self.carry, args=pair, daemon=True).start()

    def carry(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.flows.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def cut(self) -> None:
        """Breaks each connection, and loses the bytes that a stall held back."""
        for end in list(self.ends):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
