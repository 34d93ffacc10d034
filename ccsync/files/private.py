"""ccsync's own folders on this machine. They hold keys and conversation text, so only the user may read them."""

import contextlib
import hashlib
import logging
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs

from ccsync.files.system import flush_drive_cache, patiently, private_folder_mode

T = TypeVar("T")
log = logging.getLogger(__name__)

_scratch_roots: list[Path] = []


@contextlib.contextmanager
def own_folders_in(root: Path) -> Iterator[None]:
    """Has this whole process keep its cache and its data below `root`, for the length of the block."""
    _scratch_roots.append(root)
    try:
        yield
    finally:
        _scratch_roots.pop()


def cache_folder() -> Path:
    """Returns the folder for caches and scratch files, and makes it if it can. Most runs can do without it."""
    folder = _scratch_roots[-1] / "cache" if _scratch_roots else platformdirs.user_cache_path("ccsync", appauthor=False)
    with contextlib.suppress(OSError):
        private_folder(folder)
    return folder


def data_folder() -> Path:
    """Returns the folder for what cannot be made again, and makes it if need be."""
    if _scratch_roots:
        return private_folder(_scratch_roots[-1] / "data")
    return private_folder(platformdirs.user_data_path("ccsync", appauthor=False))


def private_folder(path: Path) -> Path:
    """Makes `path` a folder that only the user can open, unless it exists, and returns it."""
    path.mkdir(mode=private_folder_mode(), parents=True, exist_ok=True)
    return path


def name_for(*keys: str) -> str:
    """Returns a file name that stands for a path or a URL."""
    return hashlib.sha256("\0".join(keys).encode("utf-8", "surrogatepass")).hexdigest()[:20]


def folder_key(path: Path) -> str:
    """Returns a name for a folder that is the same for every spelling of it."""
    return name_for(os.path.normcase(path.resolve()))


def state_folder(claude_dir: Path) -> Path:
    """Returns ccsync's own folder for a config directory: keys, journals and locks."""
    return private_folder(private_folder(data_folder() / "state") / folder_key(claude_dir))


def open_private(path: str, flags: int) -> int:
    """Opens a file that, if new, only the user can read. It is an `opener` for `open`."""
    return os.open(path, flags, 0o600)


def write_atomically(path: Path, data: bytes | bytearray, *, durable: bool = True) -> None:
    """Replaces a file in one step, keeping its mode. If `durable`, the bytes are on disk first."""
    path = path.resolve()  # a dotfile manager's symlink stays one
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with open(temporary, "xb", opener=open_private) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
                flush_drive_cache(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        patiently(os.replace, temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def load_state(path: Path, kind: type[T], consequence: str) -> T | None:
    """Reads a file that cannot simply be made again. If it is damaged, warns of the `consequence` and returns None."""
    try:
        return msgspec.msgpack.decode(patiently(path.read_bytes), type=kind)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        problem = "cannot be read" if isinstance(error, OSError) else "is damaged"
        log.warning("%s %s. %s", path, problem, consequence)
        return None


def save_state(path: Path, value: object, *, durable: bool = False) -> None:
    """Writes a file for `load_state`. It raises if it cannot."""
    private_folder(path.parent)
    write_atomically(path, msgspec.msgpack.encode(value), durable=durable)
