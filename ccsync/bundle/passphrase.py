"""age with a passphrase, in a process of its own.

scrypt takes seconds and keeps Python's global lock all the while, so in this process Ctrl-C would have to wait for it.
"""

import subprocess
import sys

from ccsync.errors import CcsyncError

_REFUSED = 3
_WRONG_PASSPHRASE = "Decryption failed"  # pyrage has one exception for every cause
_TOO_SLOW = "Excessive work parameter"


class WrongPassphrase(Exception):
    """Or a damaged salt or wrapped key: age cannot tell those apart."""


class Undecryptable(Exception):
    """The data cannot be decrypted, and the passphrase is not the cause."""


def encrypt(data: bytes, passphrase: str) -> bytes:
    return _in_child("encrypt", data, passphrase)


def decrypt(data: bytes, passphrase: str) -> bytes:
    return _in_child("decrypt", data, passphrase)


def _in_child(action: str, data: bytes, passphrase: str) -> bytes:
    feed = passphrase.encode("utf-8", "replace").hex().encode() + b"\n" + data
    done = subprocess.run([sys.executable, "-P", "-m", __name__, action], input=feed, capture_output=True)
    said = done.stderr.decode("utf-8", "replace").strip()
    if done.returncode == _REFUSED and said.startswith(_TOO_SLOW):  # age judges that by timing this machine
        raise CcsyncError(
            "deriving the key from the passphrase would take too long on this machine",
            "Try again when it is less busy. If that does not help, the encrypted file may be damaged.",
        )
    if done.returncode == _REFUSED:
        raise WrongPassphrase if said == _WRONG_PASSPHRASE else Undecryptable(said)
    if done.returncode:
        cause = said.rpartition("\n")[2] or f"exit code {done.returncode}"
        raise CcsyncError(
            f"deriving the key from the passphrase failed: {cause}", "It needs up to 1 GB of free memory."
        )
    return done.stdout


def _serve(action: str) -> int:
    import pyrage

    passphrase = bytes.fromhex(sys.stdin.buffer.readline().decode()).decode()
    try:
        sys.stdout.buffer.write(getattr(pyrage.passphrase, action)(sys.stdin.buffer.read(), passphrase))
    except pyrage.DecryptError as error:
        print(error, file=sys.stderr)
        return _REFUSED
    return 0


if __name__ == "__main__":
    sys.exit(_serve(sys.argv[1]))
