"""ccsync's own folders on this machine. They hold keys and conversation text, so only the user may read them."""

import hashlib
import os
import secrets
import shutil
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs

T = TypeVar("T")


def cache_folder() -> Path:
    """Anything here can be deleted at any time."""
    return private_folder(platformdirs.user_cache_path("ccsync", appauthor=False))


def data_folder() -> Path:
    return private_folder(platformdirs.user_data_path("ccsync", appauthor=False))


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def name_for(*keys: str) -> str:
    """A file name that stands for a path or a URL."""
    return hashlib.sha256("\0".join(keys).encode("utf-8", "surrogatepass")).hexdigest()[:20]


def open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    path = path.resolve()  # a dotfile manager's symlink stays one
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with open(temporary, "xb", opener=open_private) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def load_cached(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=kind)
    except (OSError, ValueError):
        return None


def save_cached(path: Path, value: object) -> None:
    """A cache that cannot be written costs time and nothing else."""
    try:
        private_folder(path.parent)
        write_atomically(path, msgspec.msgpack.encode(value), durable=False)
    except (OSError, UnicodeEncodeError):
        return
