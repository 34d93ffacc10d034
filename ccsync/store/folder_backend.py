"""A store in a folder, here or over SFTP."""

import contextlib
import errno
import re
import secrets
import threading
import time
from collections.abc import Mapping, Sequence

from ccsync.cache import Cache
from ccsync.errors import CcsyncError, to_user_error
from ccsync.files.interface import Files, Move, Range, Write, raise_first, remove_tree
from ccsync.files.spool import Spool
from ccsync.files.streams import from_bytes
from ccsync.model import limits
from ccsync.model.place import join, pure, style_of
from ccsync.model.times import DAY
from ccsync.store.backend import OBJECT_NAME, Denied, Inaccessible, TooLarge

_TEMPORARY = re.compile(r"[0-9a-f]{24}\.tmp")
_PLACEHOLDER = re.compile(rf"\.{OBJECT_NAME.pattern}\.icloud")  # what macOS before 14 leaves of a file


class FolderBackend:
    """Keeps each object as a file, written in `tmp/` and then renamed."""

    exposed = False
    may_lag = True

    def __init__(self, files: Files, root: str, cache: Cache) -> None:
        self._files, self._root, self.concurrency = files, root, files.concurrency
        self.description = "a folder over SFTP" if files.remote else "a folder"
        # Unfinished files begin with this, so that the next run can tell its own leftovers from another machine's work.
        self._prefix = ""
        self._cached_prefix = cache.table("temporary prefix", str)
        self._prefix_lock = threading.Lock()
        self.archived: set[str] = set()
        self._has_seen_store = False

    def _path(self, name: str) -> str:
        return join(style_of(self._files.windows), self._root, name)

    def _temporary_path(self) -> str:
        with self._prefix_lock:
            self._prefix = self._prefix or self._cached_prefix.get() or ""
            if not self._prefix:
                self._prefix = secrets.token_hex(4)
                self._cached_prefix.put(self._prefix)
        return self._path(f"tmp/{self._prefix}{secrets.token_hex(8)}.tmp")

    def put(self, objects: Sequence[tuple[str, bytes]]) -> None:
        folders = {self._path(name.rpartition("/")[0]) for name, _ in objects}
        made = self._files.make_folders([self._path("tmp"), *(folder.rstrip("/\\") for folder in folders)])
        raise_first([result for result in made.values() if isinstance(result, OSError)])
        if self._has_seen_store and made.get(self._root) is True:  # its disk has gone since it was opened
            self._files.remove_empty_folders(folder for folder, is_new in made.items() if is_new)
            raise FileNotFoundError(errno.ENOENT, "The store is no longer there", self._root)
        temporaries = [self._temporary_path() for _ in objects]
        try:
            pairs = list(zip(temporaries, objects, strict=True))
            raise_first(self._files.write([Write(temporary, from_bytes(data)) for temporary, (_, data) in pairs]))
            self._files.flush(temporaries)
            raise_first(self._files.rename([Move(temporary, self._path(name)) for temporary, (name, _) in pairs]))
        except OSError:
            self._files.remove(temporaries)
            raise
        self._files.flush([*folders, *([self._root] if True in made.values() else [])])

    def get(self, names: Sequence[str]) -> list[bytes | Inaccessible | None]:
        paths = [self._path(name) for name in names]
        stats = self._files.stat(paths, follow=True)
        self._has_seen_store |= any(stats)
        if self._files.macos:
            missing = [name.rpartition("/") for name, found in zip(names, stats, strict=True) if found is None]
            if any(self._files.stat([self._path(f"{folder}{slash}.{name}.icloud") for folder, slash, name in missing])):
                raise self._only_in_icloud()
        sizes = [found.size if found else 0 for found in stats]
        ranges = [
            Range(path, 0, size if size <= limits.STORE_OBJECT else 0) for path, size in zip(paths, sizes, strict=True)
        ]
        results: list[bytes | Inaccessible | None] = []
        with Spool(memory=limits.STORE_OBJECT) as spool:
            for name, size, content in zip(names, sizes, self._files.fetch(ranges, spool), strict=True):
                try:
                    results.append(TooLarge(name) if size > limits.STORE_OBJECT else b"".join(content()))
                except FileNotFoundError:
                    results.append(None)
                except OSError as error:
                    cause = to_user_error(error)
                    results.append(Inaccessible(cause.message, cause.hint))
        return results

    def sizes(self, folder: str) -> dict[str, int]:
        (listing,) = self._files.list_folders([self._path(folder)])
        if isinstance(listing, OSError):
            raise listing
        if any(map(_PLACEHOLDER.fullmatch, listing)):
            raise self._only_in_icloud()
        return {name: stat.size for name, stat in listing.items() if OBJECT_NAME.fullmatch(name)}

    def _only_in_icloud(self) -> CcsyncError:
        """Without those files, sessions would seem to be missing, and `prune` would take their data for unused."""
        return CcsyncError(
            f"some files of {self._root} are only in iCloud", "In Finder, choose Download Now for that folder."
        )

    def delete(self, names: Sequence[str]) -> None:
        try:
            raise_first(self._files.remove([self._path(name) for name in names]))
        except PermissionError as error:
            raise Denied(f"{error.filename}: {error.strerror}", "Deleting needs write access to the folder.") from None

    def unusable(self, sizes: Mapping[str, int]) -> set[str]:
        stats = self._files.stat([self._path(name) for name in sizes], follow=True)
        return {name for name, found in zip(sizes, stats, strict=True) if not found or found.size != sizes[name]}

    def clock(self) -> float:
        path = self._temporary_path()
        self._files.make_folders([self._path("tmp")])
        self._files.write([Write(path, from_bytes(b""))])
        (found,) = self._files.stat([path])
        self._files.remove([path])
        return found.mtime if found else 0

    def has_parent_folder(self) -> bool:
        parent = pure(style_of(self._files.windows), self._root).parent
        return self._files.stat([str(parent)], follow=True) != [None]

    def erase(self) -> None:
        remove_tree(self._files, self._root)

    def close(self) -> None:
        if self._prefix:  # it has written
            with contextlib.suppress(Exception):  # the connection may be what failed
                self._sweep()
        self._files.close()

    def _sweep(self) -> None:
        """Removes this machine's unfinished files, and anybody's old ones."""
        (listing,) = self._files.list_folders([self._path("tmp")])
        if isinstance(listing, OSError):
            return
        stale = []
        for name, stat in listing.items():
            if _TEMPORARY.fullmatch(name) and (name.startswith(self._prefix) or stat.mtime < time.time() - DAY):
                stale.append(self._path(f"tmp/{name}"))
        self._files.remove(stale)
