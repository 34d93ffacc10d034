"""The name of a project's folder in the config directory, exactly as the client computes it."""

import re
import string
import struct

_MAX_LENGTH = 200
_DIGITS = string.digits + string.ascii_lowercase
_NOT_ALPHANUMERIC = re.compile(r"[^A-Za-z0-9]")


def folder_name(project: str) -> str:
    """Returns the project's path with hyphens for all but letters and digits. A long one is cut, and gets a hash."""
    # The client counts UTF-16 units, so a character outside the basic plane becomes two hyphens.
    name = _NOT_ALPHANUMERIC.sub(lambda found: "--" if found[0] > "\uffff" else "-", project)
    if len(name) <= _MAX_LENGTH:
        return name
    return f"{name[:_MAX_LENGTH]}-{_base36(abs(_hash(project)))}"


def _hash(text: str) -> int:
    """Returns the client's string hash: a signed 32-bit number, computed over UTF-16 units."""
    value = 0
    for (unit,) in struct.iter_unpack("<H", text.encode("utf-16-le", "surrogatepass")):
        value = (value * 31 + unit) & 0xFFFFFFFF
    return value - (1 << 32) if value >> 31 else value


def _base36(number: int) -> str:
    rest, digit = divmod(number, 36)
    return (_base36(rest) if rest else "") + _DIGITS[digit]
