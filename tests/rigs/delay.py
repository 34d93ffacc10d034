"""A loopback proxy that gives every connection a round-trip time, and optionally a bandwidth that all share."""

import math
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tests.rigs.ports import LOOPBACK

CHUNK_BYTES = 256 * 1024
CHUNKS_IN_FLIGHT = 512  # Far more than 20 ms of traffic, yet a slow receiver still holds the sender back.


QUEUE_SECONDS = 0.05  # What a router holds before the sender has to wait.


class _Wire:
    """One direction of the link."""

    def __init__(self, megabits: float) -> None:
        self._bytes_per_second, self._free_from, self._lock = megabits * 1e6 / 8, 0.0, threading.Lock()
        self.chunk_bytes = CHUNK_BYTES if math.isinf(megabits) else CHUNK_BYTES // 8

    def carry(self, size: int) -> float:
        """Return when these bytes will have been sent."""
        with self._lock:
            sent = self._free_from = max(self._free_from, time.monotonic()) + size / self._bytes_per_second
        if (too_early := sent - time.monotonic() - QUEUE_SECONDS) > 0:
            time.sleep(too_early)
        return sent


@contextmanager
def delay_proxy(server_port: int, round_trip: float = 0.040, megabits: float = math.inf) -> Iterator[int]:
    """Yield a port that leads to `server_port`, `round_trip` seconds there and back, at so many Mbit/s each way."""
    wires = _Wire(megabits), _Wire(megabits)
    with socket.create_server((LOOPBACK, 0), backlog=256) as listener:
        _start(_accept, listener, server_port, round_trip, wires)
        try:
            yield listener.getsockname()[1]
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # Closing alone would not wake `accept` on Linux.


def _accept(listener: socket.socket, server_port: int, round_trip: float, wires: tuple[_Wire, _Wire]) -> None:
    with suppress(OSError):
        while True:
            _start(_serve, listener.accept()[0], server_port, round_trip, wires)


def _serve(client: socket.socket, server_port: int, round_trip: float, wires: tuple[_Wire, _Wire]) -> None:
    time.sleep(round_trip)  # TCP's handshake.
    with client, suppress(OSError), socket.create_connection((LOOPBACK, server_port)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upstream = _start(_relay, client, server, round_trip / 2, wires[0])
        _relay(server, client, round_trip / 2, wires[1])
        upstream.join()


def _relay(source: socket.socket, sink: socket.socket, delay: float, wire: _Wire) -> None:
    """Reading goes on while earlier chunks wait their turn, so the delay is paid once and not for each chunk."""
    in_flight: queue.Queue[tuple[float, bytes]] = queue.Queue(CHUNKS_IN_FLIGHT)

    def receive() -> None:
        with suppress(OSError):
            while chunk := source.recv(wire.chunk_bytes):
                in_flight.put((wire.carry(len(chunk)) + delay, chunk))
        in_flight.put((time.monotonic() + delay, b""))

    _start(receive)
    while True:
        due, chunk = in_flight.get()
        if (early := due - time.monotonic()) > 0:
            time.sleep(early)
        # When the sink has gone, the other direction tells the source; until then its bytes are dropped.
        with suppress(OSError):
            if chunk:
                sink.sendall(chunk)
            else:
                sink.shutdown(socket.SHUT_WR)
        if not chunk:
            return


def _start(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
