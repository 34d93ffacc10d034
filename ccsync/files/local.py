"""The file interface on this machine."""

import contextlib
import errno
import ntpath
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS
from ccsync.files import system
from ccsync.files.interface import (
    CHUNK,
    FLUSH_EACH_UP_TO,
    TIMED_OUT,
    Append,
    Completed,
    Failures,
    Listing,
    Move,
    Range,
    Stat,
    Write,
    remove_tree,
)
from ccsync.files.private import cache_folder, private_folder
from ccsync.files.spool import Spool
from ccsync.files.streams import in_threads
from ccsync.files.system import find_program, flush_drive_cache, patiently, private_folder_mode

T = TypeVar("T")
_WINDOWS = system.WINDOWS
_BUFFER = 1 << 13  # given, so that Python does not ask the system about each file
_STALE_SECONDS = 86_400
_MAX_FLUSH_THREADS = 8
_FLUSHES_PER_THREAD = 8
_JUNCTION_TAG = 0xA0000003  # Windows' IO_REPARSE_TAG_MOUNT_POINT
_SOME_FOLDER = Stat("dir", 0, 0)
_MISSING = (FileNotFoundError, NotADirectoryError)


def extended(path: str) -> str:
    """Returns a long Windows path in the form that is not limited to 260 characters. Folders have 12 fewer."""
    if len(path) < 248 or path.startswith("\\\\?\\"):
        return path
    path = ntpath.normpath(path)
    if path.startswith("\\\\"):
        return "\\\\?\\UNC" + path[1:]
    return "\\\\?\\" + path


_native: Callable[[str], str] = extended if _WINDOWS else str


class LocalFiles:
    """Implements `Files` with system calls. The methods are described there."""

    windows = _WINDOWS
    macos = system.MACOS
    remote = False
    concurrency = 4
    why_no_programs = ""

    def __init__(self) -> None:
        self._temporary_folders = contextlib.ExitStack()

    def list_folders(self, paths: Sequence[str]) -> list[Listing]:
        return [_list(path) for path in paths]

    def stat(self, paths: Sequence[str], *, follow: bool = False) -> list[Stat | None]:
        return [_stat(path, follow) for path in paths]

    def resolve(self, paths: Sequence[str]) -> list[str]:
        return [_resolve(path) for path in paths]

    def read_link(self, path: str) -> str | None:
        return os.readlink(path) if os.path.islink(path) else None

    def fetch(self, ranges: Sequence[Range], spool: Spool) -> list[Callable[[], Iterator[bytes]]]:
        return [partial(read_range, wanted) for wanted in ranges]

    def expect(self, size: int) -> None:
        pass

    def write(self, writes: Sequence[Write]) -> Failures:
        return _each(_write, writes)

    def append(self, appends: Sequence[Append]) -> Failures:
        return _each(_append, appends)

    def resize(self, path: str, size: int) -> None:
        os.truncate(_native(path), size)

    def resize_soon(self, path: str, size: int) -> None:
        with contextlib.suppress(OSError):
            os.truncate(_native(path), size)

    def rename(self, moves: Sequence[Move]) -> Failures:
        return _each(_rename, moves)

    def link(self, pairs: Sequence[tuple[str, str]]) -> Failures:
        return _each(lambda pair: os.link(_native(pair[0]), _native(pair[1])), pairs)

    def set_permissions(self, pairs: Sequence[tuple[str, int]]) -> Failures:
        return _each(lambda pair: os.chmod(_native(pair[0]), pair[1]), pairs)

    def remove(self, paths: Sequence[str]) -> Failures:
        failures = _each(_remove, paths)
        return [None if isinstance(failure, _MISSING) else failure for failure in failures]

    def make_folders(self, paths: Iterable[str]) -> dict[str, bool | OSError]:
        made: dict[str, bool | OSError] = {}
        for path in paths:
            _make_folder(path, made)
        return made

    def remove_empty_folders(self, paths: Iterable[str]) -> None:
        _each(lambda path: os.rmdir(_native(path)), sorted(set(paths), key=len, reverse=True))

    def flush(self, paths: Sequence[str]) -> None:
        if sys.platform == "linux" and len(paths) > FLUSH_EACH_UP_TO:
            _once_per_device(_flush_file_system, paths)
            return
        in_threads(_flush, paths, min(len(paths) // _FLUSHES_PER_THREAD, _MAX_FLUSH_THREADS))
        if self.macos:
            _once_per_device(flush_drive_cache, paths)

    def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str | None] = {},
        feed: bytes = b"",
        seconds: float | None = None,
        folder: str = "",
    ) -> Completed | None:
        import subprocess

        # Inside a git hook these would point every git command at that hook's repository.
        merged = {**os.environ, "GIT_DIR": None, "GIT_WORK_TREE": None, "GIT_INDEX_FILE": None, **environment}
        options: dict[str, Any] = {
            "env": {name: value for name, value in merged.items() if value is not None},
            "cwd": folder or None,
        }
        if _WINDOWS:
            program = find_program(command[0])
            if program is None:
                return None
            command = [program, *command[1:]]
        try:
            if seconds is not None:
                return _run_for(seconds, command, feed, options)
            done = subprocess.run(command, input=feed, capture_output=True, **options)
        except FileNotFoundError:
            return None
        return Completed(done.returncode, done.stdout, done.stderr.decode("utf-8", "replace"))

    def temporary_folder(self) -> str:
        # Not the system's temporary folder, which is often held in memory.
        # Resolved, since git does not see the Microsoft Store's Python's own view of that folder.
        parent = private_folder(cache_folder() / "tmp").resolve()
        for leftover in parent.iterdir():  # of a run that was killed
            with contextlib.suppress(OSError):
                if leftover.stat().st_mtime < time.time() - _STALE_SECONDS:
                    remove_tree(self, str(leftover))
        folder = tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)
        return self._temporary_folders.enter_context(folder)

    def close(self) -> None:
        self._temporary_folders.close()


def _run_for(seconds: float, command: Sequence[str], feed: bytes, options: dict[str, Any]) -> Completed:
    """Runs a program with no terminal, and ends it and its children if it takes longer than this."""
    import subprocess

    import psutil

    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **options, **pipes) as process:
        try:
            output, errors = process.communicate(feed, timeout=seconds)
        except subprocess.TimeoutExpired:
            return Completed(TIMED_OUT, b"", "")
        finally:
            if process.poll() is None:
                with contextlib.suppress(psutil.Error):
                    for child in psutil.Process(process.pid).children(recursive=True):
                        child.terminate()
                process.terminate()
    return Completed(process.returncode, output, errors.decode("utf-8", "replace"))


def _each(action: Callable[[T], None], items: Sequence[T]) -> Failures:
    """Applies `action` to every item, and returns each one's error or None."""
    failures: Failures = []
    for item in items:
        try:
            action(item)
            failures.append(None)
        except ITEM_ERRORS as error:
            failures.append(error)
    return failures


def _remove(path: str) -> None:
    path = _native(path)
    if _WINDOWS and not os.access(path, os.W_OK):  # Windows keeps a read-only file, and git makes its objects so
        os.chmod(path, 0o600)
    patiently(os.unlink, path)


def _list(path: str) -> Listing:
    listing = {}
    try:
        with os.scandir(_native(path)) as entries:
            for entry in entries:
                try:
                    if _WINDOWS:  # there a folder's own record of a file's size lags while the file is open
                        listing[entry.name] = _to_stat(os.lstat(_native(entry.path)))
                    elif entry.is_dir(follow_symlinks=False):
                        listing[entry.name] = _SOME_FOLDER
                    else:
                        found = entry.stat(follow_symlinks=False)
                        listing[entry.name] = Stat.of(found.st_mode, found.st_size, found.st_mtime, found.st_ctime)
                except FileNotFoundError:
                    continue
    except _MISSING:
        return {}
    except OSError as error:
        return error
    return listing


def _to_stat(found: os.stat_result) -> Stat:
    result = Stat.of(found.st_mode, found.st_size, found.st_mtime, found.st_ctime)
    if _WINDOWS and getattr(found, "st_reparse_tag", 0) == _JUNCTION_TAG:
        return replace(result, kind="link")
    return result


def _resolve(path: str) -> str:
    real = os.path.realpath(path)
    if real.startswith("\\\\") and not path.startswith("\\\\"):
        # The client keeps the letter of a mapped drive, where realpath puts the share behind it.
        return os.path.abspath(path)
    return real


def _stat(path: str, follow: bool) -> Stat | None:
    try:
        return _to_stat(os.stat(_native(path), follow_symlinks=follow))
    except (OSError, ValueError):
        return None


def read_range(wanted: Range) -> Iterator[bytes]:
    """Yields the bytes of the range in chunks, and fewer if the file ends early."""
    with open(_native(wanted.path), "rb", buffering=0) as file:
        remaining = wanted.end - file.seek(wanted.start)
        while remaining > 0:
            chunk = file.read(min(remaining, CHUNK))
            if not chunk:
                return
            remaining -= len(chunk)
            yield chunk


def _write(write: Write) -> None:
    path = _native(write.path)
    mode = 0o700 if write.executable else 0o600
    with open(path, "ab" if write.append else "xb", _BUFFER, opener=partial(os.open, mode=mode)) as file:
        file.writelines(write.content())
    if write.mtime is not None:
        os.utime(path, (write.mtime, write.mtime))


def _append(append: Append) -> None:
    with open(_native(append.source), "rb") as source:  # opened first, so that a missing one changes nothing
        blocks = (source.read(min(append.size - start, CHUNK)) for start in range(0, append.size, CHUNK))
        _write(Write(append.path, lambda: blocks, append.mtime, append=True))


def _rename(move: Move) -> None:
    old, new = _native(move.old), _native(move.new)
    if move.replace:
        patiently(os.replace, old, new)
    elif _WINDOWS:
        patiently(os.rename, old, new)  # there it never replaces
    else:
        _rename_unless_taken(old, new)


def _rename_unless_taken(old: str, new: str) -> None:
    try:
        os.link(old, new)
    except OSError:  # the name is taken, or the file system has no hard links
        if os.path.lexists(new):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), new) from None
        os.rename(old, new)
    else:
        os.unlink(old)


def _make_folder(path: str, made: dict[str, bool | OSError]) -> bool | OSError:
    """Makes a folder after its parents. Returns whether it is new, or its error, and notes that in `made`."""
    if path not in made:
        made[path] = _make_unseen_folder(path, made)
    return made[path]


def _make_unseen_folder(path: str, made: dict[str, bool | OSError]) -> bool | OSError:
    parent = os.path.dirname(path)
    parent_is_new = made.get(parent) is True  # then there is no need to look into it
    if not parent_is_new and os.path.isdir(_native(path)):
        return False
    if parent != path:
        parent_result = _make_folder(parent, made)
        if isinstance(parent_result, OSError):
            return parent_result
    try:
        os.mkdir(_native(path), private_folder_mode())
    except OSError as error:
        return False if os.path.isdir(_native(path)) else error
    return True


def _flush(path: str) -> None:
    if _WINDOWS and os.path.isdir(_native(path)):
        return  # Windows cannot open a folder, and journals renames by itself
    with contextlib.suppress(FileNotFoundError):
        descriptor = os.open(_native(path), os.O_RDWR if _WINDOWS else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _once_per_device(flush: Callable[[int], None], paths: Sequence[str]) -> None:
    devices = {}
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            devices[os.stat(_native(path)).st_dev] = path
    for path in devices.values():
        descriptor = os.open(_native(path), os.O_RDONLY)
        try:
            flush(descriptor)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None
        finally:
            os.close(descriptor)


def _flush_file_system(descriptor: int) -> None:
    import ctypes

    if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
