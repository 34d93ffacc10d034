"""Runs a program through another machine's login shell, whatever that shell is and whatever it prints by itself."""

import shlex
from collections.abc import Mapping, Sequence

from ccsync.files.interface import TIMED_OUT, Completed
from ccsync.files.ssh import Connection

_BEGIN, _END = "<<ccsync-output", "ccsync-output>>"
# Takes a folder, then the arguments of `env`. It has nothing in it that fish, tcsh or nushell would change.
_WRAPPER = (
    f'mark() {{ printf %s "$1"; printf %s "$1" >&2; }}; mark "{_BEGIN}"; '
    f'cd "$1" && shift && env "$@"; code=$?; mark "{_END}"; exit $code'
)
_NO_SUCH_PROGRAM = 127


def run_remotely(
    connection: Connection,
    command: Sequence[str],
    environment: Mapping[str, str | None],
    feed: bytes,
    seconds: float | None,
    folder: str,
) -> Completed | None:
    """Does what `Files.run` says. What a start-up file prints is left out."""
    unset = [word for name, value in environment.items() if value is None for word in ("-u", name)]
    assigned = [f"{name}={value}" for name, value in environment.items() if value is not None]
    line = shlex.join(["sh", "-c", _WRAPPER, "sh", folder or ".", *unset, *assigned, *command])
    done = connection.execute(line, feed, seconds)
    if done is None or done.code == _NO_SUCH_PROGRAM:
        return None
    _, has_begun, output = done.output.partition(_BEGIN.encode())
    if done.code == TIMED_OUT:
        return Completed(TIMED_OUT, b"", "")
    if not has_begun:
        return None
    errors = done.errors.partition(_BEGIN)[2]
    return Completed(done.code, output.rpartition(_END.encode())[0], errors.rpartition(_END)[0])
