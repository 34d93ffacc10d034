"""The far side's ccsync in a thread of this process, where a test's faults reach it."""

import contextlib
import logging
import socket
import threading
from types import SimpleNamespace

import msgspec

from ccsync.far import server, starter
from ccsync.far.greeting import GREETING, Introduction
from ccsync.far.link import Link
from ccsync.files.interface import Completed
from tests.rigs.faults import Crash
from tests.rigs.needs import posix_only


class _SocketStream:
    def __init__(self, end, far_thread=None):
        self._end, self._far_thread = end, far_thread
        self.write = end.sendall

    def read(self):
        with contextlib.suppress(OSError):
            return self._end.recv(1 << 16)
        return b""

    def close(self):
        with contextlib.suppress(OSError):
            self._end.shutdown(socket.SHUT_RDWR)
        if self._far_thread:
            self._far_thread.join()
        self._end.close()

    def established(self):
        pass

    def failure(self):
        return None


def serve_in_this_process(monkeypatch, computer):
    """From now on, every SSH host is this computer."""
    posix_only()

    def serve(stream):
        told = Introduction(bytes(computer.home), False, Completed(0, b"SYSTEM=Linux\nCCSYNC_PROBE=1\n", ""))
        stream.write(GREETING + msgspec.json.encode(told) + b"\n")
        link = Link(stream, "near", 60)
        with contextlib.closing(link), contextlib.suppress(Crash):
            server.serve(link)

    def open_stream(command_line, may_be_silent):
        near, far = socket.socketpair()
        thread = threading.Thread(target=serve, args=(_SocketStream(far),), daemon=True)
        thread.start()
        return _SocketStream(near, thread)

    monkeypatch.setattr(starter, "connect", lambda *_: SimpleNamespace(open_stream=open_stream, close=lambda: None))
    monkeypatch.setattr(starter.Starter, "_last_time", lambda _: starter._LastTime("ccsync"))
    monkeypatch.setattr(server, "NearLog", lambda link, level: logging.NullHandler(level or logging.INFO))
