"""The file interface on another system's files that are mounted here, under the paths that they have there."""

import errno
import ntpath
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import TypeVar

from ccsync.files.interface import Append, Completed, Failures, Listing, Move, Range, Stat, Write
from ccsync.files.local import LocalFiles
from ccsync.files.spool import Spool
from ccsync.files.streams import raising

T = TypeVar("T")
R = TypeVar("R")
DIR_SCHEME = "dir://"
_MAX_LINKS = 40


class MountedFiles:
    """Implements `Files`. Whatever lies outside the mounted folders does not exist, and no program can be run."""

    remote = True  # its paths mean nothing to this system
    concurrency = LocalFiles.concurrency
    why_no_programs = "A dir:// remote is only a folder, in which no program runs."

    def __init__(self, mounts: Mapping[str, Path], *, windows: bool, macos: bool) -> None:
        """`mounts` has, for some folders of that system, where they are here."""
        self.windows, self.macos = windows, macos
        self._pure: type[PurePath] = PureWindowsPath if windows else PurePosixPath
        self._mounts = sorted(
            ((self._pure(there), here) for there, here in mounts.items()), key=lambda m: -len(m[0].parts)
        )
        self._local = LocalFiles()
        self._real_folders: dict[PurePath, PurePath] = {}

    def is_mounted(self, path: str) -> bool:
        return self._mounted(self._pure(path)) is not None

    def path_there(self, path_here: str) -> str:
        """Returns that system's path for one of this system. Empty if it is not below a mounted folder."""
        for there, here in self._mounts:
            if Path(path_here).is_relative_to(here):
                return str(there.joinpath(*Path(path_here).relative_to(here).parts))
        return ""

    def _mounted(self, path: PurePath) -> Path | None:
        for there, here in self._mounts:
            if path.is_relative_to(there) and ".." not in path.parts:
                return here.joinpath(*path.parts[len(there.parts) :])
        return None

    def _real(self, path: PurePath, *, follow: bool, links_left: int = _MAX_LINKS) -> PurePath:
        """Resolves links as that system would. Here, one with a full path would lead to this system's own files."""
        if path.parent == path or any(path == there for there, _ in self._mounts):
            return path
        if path.parent not in self._real_folders:
            self._real_folders[path.parent] = self._real(path.parent, follow=True, links_left=links_left)
        path = self._real_folders[path.parent] / path.name
        here = self._mounted(path) if follow and links_left else None
        target = self._local.read_link(str(here)) if here else None
        if target is None:
            return path
        target = (os.path.isabs(target) and self.path_there(target)) or target
        rules = ntpath if self.windows else posixpath
        return self._real(self._pure(rules.normpath(path.parent / target)), follow=True, links_left=links_left - 1)

    def _here(self, path: str, *, follow: bool = False) -> str:
        here = self._mounted(self._real(self._pure(path), follow=follow))
        if here is None:
            raise FileNotFoundError(errno.ENOENT, "It is outside the folder that the remote names", path)
        return str(here)

    @staticmethod
    def _each(
        requests: Sequence[T],
        here: Callable[[T], T],
        batch: Callable[[list[T]], list[R]],
        absent: Callable[[OSError], R],
    ) -> list[R]:
        """Runs a batch on the requests that are in reach. `absent` gives the result of each of the others."""
        results: dict[int, R] = {}
        in_reach = {}
        for index, request in enumerate(requests):
            try:
                in_reach[index] = here(request)
            except OSError as error:
                results[index] = absent(error)
        results.update(zip(in_reach, batch(list(in_reach.values())), strict=True))
        return [results[index] for index in range(len(requests))]

    def _change(self, requests: Sequence[T], here: Callable[[T], T], batch: Callable[[list[T]], Failures]) -> Failures:
        return self._each(requests, here, batch, lambda error: error)

    def _target(self, path: str) -> str:
        return self._here(path, follow=True)

    def list_folders(self, paths: Sequence[str]) -> list[Listing]:
        return self._each(paths, self._target, self._local.list_folders, lambda error: {})

    def stat(self, paths: Sequence[str], *, follow: bool = False) -> list[Stat | None]:
        def stat(found: list[str]) -> list[Stat | None]:
            return self._local.stat(found, follow=follow)

        return self._each(paths, self._target if follow else self._here, stat, lambda error: None)

    def resolve(self, paths: Sequence[str]) -> list[str]:
        return [str(self._real(self._pure(path), follow=True)) for path in paths]

    def read_link(self, path: str) -> str | None:
        return self._local.read_link(self._here(path)) if self.is_mounted(path) else None

    def fetch(self, ranges: Sequence[Range], spool: Spool) -> list[Callable[[], Iterator[bytes]]]:
        def here(wanted: Range) -> Range:
            return wanted._replace(path=self._target(wanted.path))

        return self._each(ranges, here, lambda found: self._local.fetch(found, spool), raising)

    def expect(self, size: int) -> None:
        pass

    def write(self, writes: Sequence[Write]) -> Failures:
        return self._change(writes, lambda each: each._replace(path=self._target(each.path)), self._local.write)

    def append(self, appends: Sequence[Append]) -> Failures:
        def here(each: Append) -> Append:
            return each._replace(source=self._target(each.source), path=self._target(each.path))

        return self._change(appends, here, self._local.append)

    def resize(self, path: str, size: int) -> None:
        self._local.resize(self._target(path), size)

    def resize_soon(self, path: str, size: int) -> None:
        self._local.resize_soon(self._target(path), size)

    def rename(self, moves: Sequence[Move]) -> Failures:
        def here(move: Move) -> Move:
            return move._replace(old=self._here(move.old), new=self._here(move.new))

        return self._change(moves, here, self._local.rename)

    def link(self, pairs: Sequence[tuple[str, str]]) -> Failures:
        return self._change(pairs, lambda pair: (self._here(pair[0]), self._here(pair[1])), self._local.link)

    def set_permissions(self, pairs: Sequence[tuple[str, int]]) -> Failures:
        return self._change(pairs, lambda pair: (self._target(pair[0]), pair[1]), self._local.set_permissions)

    def remove(self, paths: Sequence[str]) -> Failures:
        return self._each(paths, self._here, self._local.remove, lambda error: None)

    def make_folders(self, paths: Iterable[str]) -> dict[str, bool | OSError]:
        made: dict[str, bool | OSError] = {}
        for path in paths:
            try:
                here = self._target(path)
            except OSError as error:
                made[path] = error
                continue
            results = self._local.make_folders([here])
            for folder, result in results.items():
                made.setdefault(self.path_there(folder) or path, result)
            made.setdefault(path, results[here])
        return made

    def remove_empty_folders(self, paths: Iterable[str]) -> None:
        self._local.remove_empty_folders(self._here(path) for path in paths if self.is_mounted(path))

    def flush(self, paths: Sequence[str]) -> None:
        self._local.flush([self._target(path) for path in paths if self.is_mounted(path)])

    def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str | None] = {},
        feed: bytes = b"",
        seconds: float | None = None,
        folder: str = "",
    ) -> Completed | None:
        return None

    def temporary_folder(self) -> str:
        raise OSError(errno.EIO, "No program can be run in a config directory from elsewhere")

    def close(self) -> None:
        self._local.close()
