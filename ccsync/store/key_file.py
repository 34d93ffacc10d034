"""The form of a key file: a list of age identities, itself encrypted to the passphrase."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from ccsync.bundle import passphrase as age_passphrase

# A name that begins with this goes on with the start of the file's SHA-256, so damage shows without the passphrase.
_NAMED_BY_HASH = "00005256"
_HEADER = re.compile(rb"age-encryption\.org/v1\n-> scrypt [\w+/]{22} \d\d?\n[\w+/]{43}\n--- [\w+/]{43}\n")
_SHORTEST_HEADER, _NONCE_AND_TAG, _LINE = 149, 32, 75
_REPLACED = "# These have been replaced, and only open what the log has from before.".ljust(_LINE - 1)


class Identities(NamedTuple):
    current: Sequence[str]
    replaced: Sequence[str] = ()


def sealed(identities: Identities, passphrase: str) -> bytes:
    lines = [*identities.current, *([_REPLACED, *identities.replaced] if identities.replaced else [])]
    return age_passphrase.encrypt("".join(line + "\n" for line in lines).encode(), passphrase)


def opened(data: bytes, passphrase: str) -> Identities:
    """Raises the errors of `age_passphrase.decrypt`."""
    current, _, replaced = age_passphrase.decrypt(data, passphrase).decode().partition(_REPLACED)
    return Identities(current.split(), replaced.split())


def name_of(data: bytes) -> str:
    return (_NAMED_BY_HASH + hashlib.sha256(data).hexdigest())[:32]


def has_checksum(name: str) -> bool:
    return name.startswith(_NAMED_BY_HASH)


def looks_sound(name: str, data: bytes) -> bool:
    """Whether a key file passes every check that needs no passphrase."""
    if has_checksum(name):
        return name == name_of(data)
    header = _HEADER.match(data)
    return bool(header and lines_in(len(data)) and (len(data) - header.end() - _NONCE_AND_TAG) % _LINE == 0)


def lines_in(size: int) -> int:
    """Returns how many lines a key file of this size has. They are all of one length."""
    return max(size - _SHORTEST_HEADER - _NONCE_AND_TAG, 0) // _LINE
