"""A store on any file system that fsspec knows."""

import contextlib
from collections.abc import Sequence

import fsspec

from ccsync.errors import CcsyncError
from ccsync.model import limits
from ccsync.store.backend import TooLarge
from ccsync.store.network_backend import IN_PARALLEL, NetworkBackend

_INSTALL_HINT = "Install its fsspec package beside ccsync."
_SCHEMES_HINT = "ccsync knows s3://, sftp://, file://, ssh://, dir:// and rclone:. Any other needs its fsspec package."
_S3_HINT = "For R2, B2, MinIO and the like, write s3://BUCKET/PREFIX and give the service's address as --endpoint."
_SPEAK_S3 = ("r2", "b2", "minio", "http", "https")  # fsspec can only read from the last two


class FsspecBackend(NetworkBackend):
    """Keeps each object as a file of an fsspec file system."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        for protocol in url.partition("://")[0].split("::"):
            if protocol in _SPEAK_S3:
                raise CcsyncError(f"cannot open {self._url}: {protocol}:// names no store", _S3_HINT)
            if protocol not in (*fsspec.available_protocols(), *fsspec.registry):
                raise CcsyncError(f"cannot open {self._url}: no file system is known as {protocol}", _SCHEMES_HINT)
        with self._as_user_errors():
            # A cached listing hides what another machine has just written.
            self._fs, root = fsspec.core.url_to_fs(url, use_listings_cache=False, skip_instance_cache=True)
        self._root = root.rstrip("/")
        if self._fs.async_impl:  # only those may be called from several threads
            self.concurrency, self._at_once = IN_PARALLEL

    def put(self, objects: Sequence[tuple[str, bytes]]) -> None:
        if not self._fs.async_impl:
            folders = {f"{self._root}/{name}".rpartition("/")[0] for name, _ in objects}
            self._each(lambda folder: self._fs.makedirs(folder, exist_ok=True), list(folders))
        super().put(objects)

    def erase(self) -> None:
        with self._as_user_errors(), contextlib.suppress(FileNotFoundError):
            self._fs.rm(self._root, recursive=True)

    def close(self) -> None:
        pass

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

    def _to_user_error(self, error: Exception) -> CcsyncError:
        if isinstance(error, ImportError):
            return CcsyncError(f"cannot open {self._url}: {self._without_secrets(error)}", _INSTALL_HINT)
        return super()._to_user_error(error)
