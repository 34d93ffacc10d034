"""What the backends have in common that make one request for each object."""

import contextlib
import re
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar
from urllib.parse import unquote

from ccsync.errors import CcsyncError, Unreachable
from ccsync.files.streams import in_threads
from ccsync.git.identity import without_credentials
from ccsync.store.backend import OBJECT_NAME, Denied, Inaccessible

T = TypeVar("T")
R = TypeVar("R")

IN_PARALLEL = 3, 24  # callers, and the requests of each


class NetworkBackend(ABC):
    """A subclass makes the requests. They raise FileNotFoundError and PermissionError where those fit."""

    exposed = True
    may_lag = False
    concurrency, _at_once = 1, 1
    _root: str  # what comes before an object's name in its path

    def __init__(self, url: str) -> None:
        self._url = without_credentials(url)  # for messages
        self.description = url.partition("://")[0]
        self._secrets = _secrets_in(url)
        self.archived: set[str] = set()

    @abstractmethod
    def _write(self, path: str, data: bytes) -> None: ...

    @abstractmethod
    def _read(self, path: str) -> bytes: ...

    @abstractmethod
    def _size(self, path: str) -> int: ...

    @abstractmethod
    def _remove(self, path: str) -> None: ...

    @abstractmethod
    def _list(self, path: str) -> list[tuple[str, int]]:
        """Returns the path and size of each object in a folder."""

    def put(self, objects: Sequence[tuple[str, bytes]]) -> None:
        self._each(lambda pair: self._write(f"{self._root}/{pair[0]}", pair[1]), objects)

    def get(self, names: Sequence[str]) -> list[bytes | Inaccessible | None]:
        def get_one(name: str) -> bytes | Inaccessible | None:
            try:
                return self._unless_missing(self._read, name)
            except Inaccessible as error:
                return error
            except PermissionError as error:
                cause = self._to_user_error(error)
                if not isinstance(cause, Denied):  # the credentials are bad for everything
                    raise
                return Inaccessible(f"{name}: {cause.message}", cause.hint)

        return self._each(get_one, names)

    def sizes(self, folder: str) -> dict[str, int]:
        with self._as_user_errors():
            found = self._unless_missing(self._list, folder) or []
        named = {path.rpartition("/")[2]: size for path, size in found}
        return {name: size for name, size in named.items() if OBJECT_NAME.fullmatch(name)}

    def delete(self, names: Sequence[str]) -> None:
        # One at a time: a bulk delete ignores the errors of single objects.
        self._each(lambda name: self._unless_missing(self._remove, name), names)

    def unusable(self, sizes: Mapping[str, int]) -> set[str]:
        found = self._each(lambda name: self._unless_missing(self._size, name), list(sizes))
        return {name for name, size in zip(sizes, found, strict=True) if size != sizes[name] or name in self.archived}

    def clock(self) -> float:
        return 0

    def _name_of(self, path: str) -> str:
        return path.removeprefix(f"{self._root}/")

    def _unless_missing(self, action: Callable[[str], R], name: str) -> R | None:
        try:
            return action(f"{self._root}/{name}")
        except FileNotFoundError as error:
            if self._is_missing_object(error):
                return None
            raise

    def _is_missing_object(self, error: FileNotFoundError) -> bool:
        return True

    def _each(self, action: Callable[[T], R], things: Sequence[T]) -> list[R]:
        with self._as_user_errors():
            return in_threads(action, things, self._at_once)

    @contextlib.contextmanager
    def _as_user_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # every library has exceptions of its own
            raise self._to_user_error(error) from error

    def _without_secrets(self, error: Exception) -> str:
        said = re.sub(r"\w+://\S+", lambda url: without_credentials(url[0]), str(error)) or type(error).__name__
        for secret in self._secrets:
            said = said.replace(secret, "***")
        return said

    def _to_user_error(self, error: Exception) -> CcsyncError:
        said = self._without_secrets(error)
        if isinstance(error, PermissionError):
            return Denied(f"access to {self._url} was denied: {said}", "Check what the credentials may do.")
        if isinstance(error, ConnectionError | TimeoutError | EOFError | socket.gaierror):
            return Unreachable(f"cannot reach {self._url}: {said}", "Check the address and the network.")
        return CcsyncError(f"{self._url}: {said}", "Check the URL, and what that service allows.")


def _secrets_in(url: str) -> list[str]:
    """Returns the passwords and the query of a URL, as typed and decoded. A library may quote them on their own."""
    found = [*re.findall(r"://[^/:@]*:([^/]+)@", url), *re.findall(r"[?&][^=&]+=([^&]{8,})", url)]
    return [*found, *map(unquote, found)]
