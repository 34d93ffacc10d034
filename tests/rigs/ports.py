"""Loopback ports, and server processes that listen on them."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

LOOPBACK = "127.0.0.1"


def free_ports(count: int) -> list[int]:
    # All are held until the last is chosen, or the kernel could hand one out twice.
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


def free_port() -> int:
    return free_ports(1)[0]


def is_listening(port: int) -> bool:
    try:
        socket.create_connection((LOOPBACK, port), timeout=1).close()
    except OSError:
        return False
    return True


@contextmanager
def running_server(
    command: Sequence[str], scratch: Path, is_ready: Callable[[], bool], timeout: float = 60
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a server for the length of the block. It inherits no environment, and logs to `scratch/server.log`."""
    log = scratch / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=scratch, env={"HOME": str(scratch)}, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + timeout
        while not is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text(errors='replace')[-2000:]}")
            time.sleep(0.02)
        yield process
    finally:
        # Its data is scratch, and SeaweedFS takes many seconds over a polite stop.
        process.kill()
        process.wait()
