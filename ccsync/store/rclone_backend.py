"""A store wherever the user's rclone reaches."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from ccsync.cache import Cache
from ccsync.files.rclone import RcloneFiles
from ccsync.store.backend import Inaccessible
from ccsync.store.folder_backend import FolderBackend


class RcloneBackend(FolderBackend):
    """A folder like any other, except that only rclone's log tells a missing file from a failed request."""

    exposed = True

    def __init__(self, remote: str, stall_seconds: float, cache: Cache) -> None:
        self._rclone = RcloneFiles(remote, stall_seconds)
        super().__init__(self._rclone, "/", cache)
        self.description = "rclone"

    def put(self, objects: Sequence[tuple[str, bytes]]) -> None:
        with self._explained():
            super().put(objects)

    def get(self, names: Sequence[str]) -> list[bytes | Inaccessible | None]:
        with self._explained():
            found = super().get(names)
            if not all(data and isinstance(data, bytes) for data in found):
                self._raise_if_logged()
            return found

    def sizes(self, folder: str) -> dict[str, int]:
        with self._explained():
            return super().sizes(folder)

    def delete(self, names: Sequence[str]) -> None:
        with self._explained():
            super().delete(names)

    def unusable(self, sizes: Mapping[str, int]) -> set[str]:
        with self._explained():
            if found := super().unusable(sizes):
                self._raise_if_logged()
            return found

    def erase(self) -> None:
        self._rclone.purge()

    def _raise_if_logged(self) -> None:
        if error := self._rclone.new_error():
            raise error

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        self._rclone.new_error()
        try:
            yield
        except OSError:
            self._raise_if_logged()
            raise
