"""How the far side shows that it is there, and that it is the same ccsync."""

import hashlib
from functools import cache
from pathlib import Path

GREETING = b"\nccsync is here\n"


@cache
def fingerprint() -> str:
    """Returns a hash of ccsync's own source.

    The far side makes the plan of a push, so any other code might give another result. A hash also leaves no version
    number for anyone to forget.
    """
    package, digest = Path(__file__).parent.parent, hashlib.sha256()
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py")):
        digest.update(name.encode() + (package / name).read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:24]
