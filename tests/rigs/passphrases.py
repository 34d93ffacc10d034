"""Passphrases without the wait: age has scrypt take a second, by design, to write a file and again to open it.

Here a file is written with a low work factor. It is a true age file, which ccsync opens as it does any other.
"""

import base64
import hmac
import os

import pytest
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from ccsync.bundle import passphrase

_WORK_FACTOR = 10
_CHUNK_BYTES = 64 << 10


def _encoded(data):
    return base64.b64encode(data).rstrip(b"=")


def _header(file_key, phrase):
    salt = os.urandom(16)
    scrypt = Scrypt(b"age-encryption.org/v1/scrypt" + salt, length=32, n=2**_WORK_FACTOR, r=8, p=1)
    wrapped = ChaCha20Poly1305(scrypt.derive(phrase.encode("utf-8", "replace"))).encrypt(bytes(12), file_key, None)
    header = b"age-encryption.org/v1\n-> scrypt %s %d\n%s\n---" % (_encoded(salt), _WORK_FACTOR, _encoded(wrapped))
    mac = hmac.digest(HKDF(SHA256(), 32, None, b"header").derive(file_key), header, "sha256")
    return b"%s %s\n" % (header, _encoded(mac))


def encrypt_cheaply(data, phrase):
    """Follows https://age-encryption.org/v1. pyrage has no way to set the work factor."""
    file_key, nonce = os.urandom(16), os.urandom(16)
    cipher = ChaCha20Poly1305(HKDF(SHA256(), 32, nonce, b"payload").derive(file_key))
    parts = [_header(file_key, phrase), nonce]
    for number, start in enumerate(range(0, max(len(data), 1), _CHUNK_BYTES)):
        end = start + _CHUNK_BYTES
        is_last = end >= len(data)
        parts.append(cipher.encrypt(number.to_bytes(11) + bytes([is_last]), data[start:end], None))
    return b"".join(parts)


@pytest.fixture(autouse=True)
def cheap_scrypt(request, monkeypatch):
    if not request.node.get_closest_marker("real_scrypt"):
        monkeypatch.setattr(passphrase, "encrypt", encrypt_cheaply)
