"""The name of a project's folder in the config directory, exactly as the client computes it."""

import re
import string
import struct

_LONGEST = 200
_DIGITS = string.digits + string.ascii_lowercase
_OTHER = re.compile(r"[^A-Za-z0-9]")


def folder_name(project: str) -> str:
    # The client counts UTF-16 units, so a character outside the basic plane becomes two hyphens.
    name = _OTHER.sub(lambda found: "--" if found[0] > "\uffff" else "-", project)
    return name if len(name) <= _LONGEST else f"{name[:_LONGEST]}-{_base36(abs(_hash(project)))}"


def _hash(text: str) -> int:
    value = 0
    for (unit,) in struct.iter_unpack("<H", text.encode("utf-16-le", "surrogatepass")):
        value = (value * 31 + unit) & 0xFFFFFFFF
    return value - (1 << 32) if value >> 31 else value


def _base36(number: int) -> str:
    rest, digit = divmod(number, 36)
    return (_base36(rest) if rest else "") + _DIGITS[digit]
