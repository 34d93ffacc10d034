"""A store on any file system that fsspec knows."""

import contextlib
import re
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar
from urllib.parse import unquote

import fsspec

from ccsync.errors import CcsyncError, Unreachable
from ccsync.files.streams import in_threads
from ccsync.git.identity import without_credentials
from ccsync.model import limits
from ccsync.store.backend import OBJECT_NAME, Denied, Inaccessible, TooLarge

T = TypeVar("T")
R = TypeVar("R")

_INSTALL_HINT = "Install its fsspec package beside ccsync."
_SCHEMES_HINT = "ccsync knows s3://, sftp://, file://, ssh://, dir:// and rclone:. Any other needs its fsspec package."
_S3_HINT = "For R2, B2, MinIO and the like, write s3://BUCKET/PREFIX and give the service's address as --endpoint."
_SPEAK_S3 = ("r2", "b2", "minio", "http", "https")  # fsspec can only read from the last two


class FsspecBackend:
    """Keeps each object as a file of an fsspec file system."""

    exposed = True
    may_lag = False
    concurrency = 1

    def __init__(self, url: str, **options: object) -> None:
        self._url = without_credentials(url)  # for messages
        self.description = url.partition("://")[0]
        self._secrets = _secrets_in(url)
        self.archived: set[str] = set()
        for protocol in url.partition("://")[0].split("::"):
            if protocol in _SPEAK_S3:
                raise CcsyncError(f"cannot open {self._url}: {protocol}:// names no store", _S3_HINT)
            if protocol not in (*fsspec.available_protocols(), *fsspec.registry):
                raise CcsyncError(f"cannot open {self._url}: no file system is known as {protocol}", _SCHEMES_HINT)
        self._open(url, options)

    def _open(self, url: str, options: dict[str, object]) -> None:
        with self._as_user_errors():
            # A cached listing hides what another machine has just written.
            self._fs, root = fsspec.core.url_to_fs(url, use_listings_cache=False, skip_instance_cache=True, **options)
        self._root = root.rstrip("/")
        # Only the asynchronous file systems may be called from several threads.
        self.concurrency, self._at_once = (3, 24) if self._fs.async_impl else (1, 1)

    def put(self, objects: Sequence[tuple[str, bytes]]) -> None:
        if not self._fs.async_impl:
            folders = {f"{self._root}/{name}".rpartition("/")[0] for name, _ in objects}
            self._each(lambda folder: self._fs.makedirs(folder, exist_ok=True), list(folders))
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

    def erase(self) -> None:
        with self._as_user_errors(), contextlib.suppress(FileNotFoundError):
            self._fs.rm(self._root, recursive=True)

    def close(self) -> None:
        pass

    def _name_of(self, path: str) -> str:
        return path.removeprefix(f"{self._root}/")

    def _write(self, path: str, data: bytes) -> None:
        """Each file system retries in its own way, so what arrived is looked at."""
        self._fs.pipe_file(path, data)
        if (size := self._fs.size(path)) not in (None, len(data)):
            raise ConnectionError(f"{self._name_of(path)} arrived with {size:,} of its {len(data):,} bytes")

    def _read(self, path: str) -> bytes:
        if (self._fs.size(path) or 0) > limits.STORE_OBJECT:
            raise TooLarge(self._name_of(path))
        return bytes(self._fs.cat_file(path))

    def _size(self, path: str) -> int:
        return int(self._fs.size(path) or 0)

    def _remove(self, path: str) -> None:
        self._fs.rm_file(path)

    def _list(self, path: str) -> list[tuple[str, int]]:
        return [(entry["name"], int(entry["size"] or 0)) for entry in self._fs.ls(path, detail=True)]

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
        except Exception as error:  # every file system has exceptions of its own
            raise self._to_user_error(error) from error

    def _to_user_error(self, error: Exception) -> CcsyncError:
        said = re.sub(r"\w+://\S+", lambda url: without_credentials(url[0]), str(error)) or type(error).__name__
        for secret in self._secrets:
            said = said.replace(secret, "***")
        if isinstance(error, ImportError):
            return CcsyncError(f"cannot open {self._url}: {said}", _INSTALL_HINT)
        if isinstance(error, PermissionError):
            return Denied(f"access to {self._url} was denied: {said}", "Check what the credentials may do.")
        if isinstance(error, ConnectionError | TimeoutError | EOFError | socket.gaierror):
            return Unreachable(f"cannot reach {self._url}: {said}", "Check the address and the network.")
        return CcsyncError(f"{self._url}: {said}", "Check the URL, and what that service allows.")


def _secrets_in(url: str) -> list[str]:
    """Returns the passwords and the query of a URL, as typed and decoded. A library may quote them on their own."""
    found = [*re.findall(r"://[^/:@]*:([^/]+)@", url), *re.findall(r"[?&][^=&]+=([^&]{8,})", url)]
    return [*found, *map(unquote, found)]
