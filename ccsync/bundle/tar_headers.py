"""The headers of a tar file. tarfile takes 50 µs for one, which adds a tenth to a large push or pull."""

import struct
import tarfile
from typing import NamedTuple

BLOCK = tarfile.BLOCKSIZE
_NAME_SIZE = 100
_MAX_OCTAL = 8**11
# Its name, mode and owner, size, time, checksum and type, a link's target, and the mark of its format.
_FIELDS = struct.Struct("100s24s12s12s8sc100s8s247x")
_GNU = b"ustar  \0"
_MODE_AND_OWNER = b"0000600\x000000000\x000000000\x00"
_NO_CHECKSUM = b" " * 8


class Header(NamedTuple):
    name: str
    size: int
    type: bytes


def file_header(name: str, size: int, mtime: float) -> bytes:
    """Returns what goes before a private file, in GNU's format."""
    encoded = name.encode("utf-8", "surrogateescape")
    if size >= _MAX_OCTAL or not 0 <= mtime < _MAX_OCTAL:
        info = tarfile.TarInfo(name)
        info.size, info.mtime, info.mode = size, int(mtime), 0o600
        return info.tobuf(tarfile.GNU_FORMAT, "utf-8")
    header = _block(encoded, size, int(mtime), tarfile.REGTYPE)
    if len(encoded) <= _NAME_SIZE:
        return header
    long_name = _block(b"././@LongLink", len(encoded) + 1, 0, tarfile.GNUTYPE_LONGNAME)
    return long_name + encoded + bytes(BLOCK - len(encoded) % BLOCK) + header


def parse_header(block: bytes) -> Header:
    """Raises ValueError or tarfile.HeaderError. Only one that `file_header` could have made is read without tarfile."""
    name, _, size, mtime, _, kind, _, _ = _FIELDS.unpack(block)
    name = name.partition(b"\0")[0]
    if (
        size[:-1].isdigit()
        and mtime[:-1].isdigit()
        and block == _block(name, int(size[:-1], 8), int(mtime[:-1], 8), kind)
    ):
        return Header(name.decode("utf-8", "replace"), int(size[:-1], 8), kind)
    info = tarfile.TarInfo.frombuf(block, "utf-8", "replace")
    return Header(info.name, info.size, info.type)


def _block(name: bytes, size: int, mtime: int, kind: bytes) -> bytes:
    before = name[:_NAME_SIZE], _MODE_AND_OWNER, b"%011o" % size, b"%011o" % mtime
    checksum = sum(b"".join((*before, _NO_CHECKSUM, kind, _GNU)))
    return _FIELDS.pack(*before, b"%06o\0 " % checksum, kind, b"", _GNU)
