"""All that a store needs of its storage."""

import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Protocol

from ccsync.errors import CcsyncError, ItemError
from ccsync.model import limits

OBJECT_NAME = re.compile(r"[0-9a-f]{32}")


class Denied(CcsyncError):
    """The credentials are good, but not for this."""


class Inaccessible(ItemError):
    """One object is there, and may not be read."""


class TooLarge(Inaccessible):
    """An object is larger than any that ccsync writes."""

    def __init__(self, name: str) -> None:
        message = f"{name} is larger than {limits.STORE_OBJECT // limits.MIB} MiB, so it is not one of the store's own"
        super().__init__(message, "Move it out of the store.")


class Backend(Protocol):
    """Where a store's objects lie. An object's name is `store.json`, or `FOLDER/NAME` with a name of `OBJECT_NAME`."""

    exposed: bool  # bytes go to a third party, not to a folder or over SSH. Only then is plain text scanned for secrets
    concurrency: int  # how many threads may call it at once
    description: str  # of which sort it is, without anything private
    may_lag: bool  # whether a sync tool may carry it, and so bring the changes of others in any order
    archived: set[str]  # the objects that listings have shown to be in cold storage

    def put(self, objects: Sequence[tuple[str, bytes]]) -> None:
        """Writes objects, and returns once they are durable. Each appears whole or not at all."""

    def get(self, names: Sequence[str]) -> list[bytes | Inaccessible | None]:
        """Returns each object's bytes, or None for one that is not there."""

    def sizes(self, folder: str) -> dict[str, int]:
        """Returns the size of each object in a folder, by its NAME alone. A sync tool's files are left out."""

    def unusable(self, sizes: Mapping[str, int]) -> set[str]:
        """Returns those of the objects that are missing, archived, or not of the size that is given."""

    def delete(self, names: Sequence[str]) -> None: ...

    def clock(self) -> float:
        """Returns the time by the storage's own clock, or 0 if it does not tell."""

    def erase(self) -> None:
        """Removes the store's folder with all that is in it. Only the self-test does, to a store of its own."""

    def close(self) -> None: ...


def get_or_raise(backend: Backend, names: Sequence[str]) -> list[bytes | None]:
    """Returns objects without which nothing can go on."""
    found = []
    for data in backend.get(names):
        if isinstance(data, Inaccessible):
            raise Denied(data.message, data.hint)
        found.append(data)
    return found


def new_name() -> str:
    """Returns a name for a new object."""
    return secrets.token_hex(16)
