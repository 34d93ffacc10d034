"""A relay on loopback that counts bytes, and can slow, drop or stall its connections."""

import contextlib
import socket
import threading
import time

from tests.rigs.ports import LOOPBACK


class Relay:
    def __init__(self, server_port):
        self.carried, self.limit, self.stalls = 0, float("inf"), False
        self.bytes_per_second = float("inf")
        self._sockets = [socket.create_server((LOOPBACK, 0))]
        self.port = self._sockets[0].getsockname()[1]
        threading.Thread(target=self._accept, args=(server_port,), daemon=True).start()

    def close(self):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)  # or its thread would go on waiting, on a number that is used again
            each.close()

    def _accept(self, server_port):
        with contextlib.suppress(OSError):
            while True:
                ends = self._sockets[0].accept()[0], socket.create_connection((LOOPBACK, server_port))
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and self.carried < self.limit:
                self.carried += len(data)
                sink.sendall(data)
                time.sleep(len(data) / self.bytes_per_second)
            if not (data and self.stalls):
                sink.shutdown(socket.SHUT_RDWR)
                source.close()
