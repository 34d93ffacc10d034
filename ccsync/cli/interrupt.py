"""Makes one Ctrl-C enough, whatever the run is waiting for."""

import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator

MESSAGE = "Interrupted. Run the command again to finish the job."
EXIT_CODE = 130
_GRACE_SECONDS = 1


@contextlib.contextmanager
def ending_promptly() -> Iterator[None]:
    """On Ctrl-C, gives the block a second to clear up, and then ends the process. Any stop is safe for the data."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:  # a background job must go on ignoring it
        yield
        return
    # A handler waits for the main thread, which may be in a long call. A byte on this socket comes at once.
    listener, sender = socket.socketpair()
    sender.setblocking(False)
    earlier_wakeup = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGINT, _interrupt_once)
    ended = threading.Event()
    threading.Thread(target=_watch, args=(listener, ended), daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.set_wakeup_fd(earlier_wakeup)
        sender.close()


def _interrupt_once(*_: object) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # a second one would only cut the clearing up short
    raise KeyboardInterrupt


def _watch(listener: socket.socket, ended: threading.Event) -> None:
    with listener, contextlib.suppress(OSError):
        while signals := listener.recv(64):
            if signal.SIGINT in signals and not ended.wait(_GRACE_SECONDS):
                _end_now()


def _end_now() -> None:
    try:
        import psutil

        for child in psutil.Process().children():  # a stalled `ssh` would stay for a long time
            with contextlib.suppress(psutil.Error):
                child.terminate()
        print(f"\n{MESSAGE}", file=sys.stderr, flush=True)
    finally:
        os._exit(EXIT_CODE)
