"""Values and errors as they cross a link. They are decoded into declared types only."""

import errno
import json
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from ccsync.errors import Busy, CcsyncError, ItemError, NothingFound, Unreachable, UsageError
from ccsync.model.request import UserInterface

_PACKED, _JSON = b"M", b"J"
_ERRORS = (Busy, ItemError, NothingFound, UsageError, Unreachable, CcsyncError)  # a subclass before its base


def _left_out(value: object) -> None:
    """Stands for what only means something in one process, such as a function."""


def _stand_in(kind: type, value: object) -> object:
    """Returns what takes the place of a value that was left out."""
    if kind is not UserInterface:
        raise NotImplementedError  # how a hook tells msgspec that it does not know the type
    return UserInterface()


_encode = msgspec.msgpack.Encoder(enc_hook=_left_out).encode


@cache
def _decoder(kind: Any) -> "msgspec.msgpack.Decoder[Any]":
    return msgspec.msgpack.Decoder(kind, dec_hook=_stand_in)


def encode(value: object) -> bytes:
    try:
        return _PACKED + _encode(value)
    except UnicodeEncodeError:  # a path that is not UTF-8, which only JSON's escapes can spell
        return _JSON + json.dumps(msgspec.to_builtins(value, enc_hook=_left_out)).encode()


def decode(data: bytes, kind: Any) -> Any:
    """Returns a value of this type. Raises ValueError if the bytes are none."""
    try:
        if data.startswith(_JSON):
            return msgspec.convert(json.loads(data[1:]), kind, dec_hook=_stand_in)
        return _decoder(kind).decode(memoryview(data)[1:])
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


class Failure(Struct):
    """An error."""

    type: str  # the name of one of ccsync's, or of an errno, since the numbers differ between systems
    message: str
    hint: str = ""
    path: str = ""

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        if isinstance(error, CcsyncError):
            return cls(next(kind.__name__ for kind in _ERRORS if isinstance(error, kind)), error.message, error.hint)
        if isinstance(error, OSError):
            name = errno.errorcode.get(error.errno or errno.EIO, "EIO")
            return cls(name, error.strerror or str(error), path=str(error.filename or ""))
        # The text of an unexpected error might quote a transcript.
        hint = "That is a fault in ccsync. With --debug it shows where, and CCSYNC_SFTP_ONLY=1 may get round it."
        return cls(CcsyncError.__name__, f"unexpected {type(error).__name__} at the other end of the link", hint)

    def error(self) -> Exception:
        for kind in _ERRORS:
            if kind.__name__ == self.type:
                return kind(self.message, self.hint)
        number = next((number for number, name in errno.errorcode.items() if name == self.type), errno.EIO)
        return OSError(number, self.message, self.path or None)
