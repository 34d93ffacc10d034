"""The least that a program in Python has to do for a backup, as a floor under ccsync's times.

It uses ccsync's libraries and every core, and stores an object for each session, so that one can be restored or deleted
alone. It makes no plan, journal or cache, and rewrites no path.

    python floor.py look|backup|restore CONFIG_DIR STORE_URL KEY_FILE
    python floor.py copy CONFIG_DIR COMMAND...
"""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

_AT_ONCE = 24  # objects


def look(top: str) -> dict[str, int]:
    """Returns the size of each file."""
    sizes, folders = {}, [top]
    while folders:
        for entry in os.scandir(folders.pop()):
            if entry.is_dir():
                folders.append(entry.path)
            else:
                sizes[entry.path] = entry.stat().st_size
    return sizes


class Folder:
    def __init__(self, path: str) -> None:
        self._path = Path(path)
        (self._path / "bundles").mkdir(parents=True, exist_ok=True)

    def put(self, objects: list[tuple[str, bytes]]) -> None:
        for name, data in objects:
            (self._path / name).write_bytes(data)

    def get(self, names: list[str]) -> list[bytes]:
        return [(self._path / name).read_bytes() for name in names]

    def sizes(self, folder: str) -> dict[str, int]:
        return {each.name: each.stat().st_size for each in os.scandir(self._path / folder)}


def open_store(url: str) -> Any:
    if not url.startswith("s3://"):
        return Folder(url)
    from ccsync.store.s3_backend import S3Backend

    return S3Backend(url, 30, {})


def _in_batches(url: str, things: Callable[[Any], list[Any]], work: Callable[[Any, Any, list[Any]], None]) -> None:
    """Enough threads wait for the store to keep the processes busy."""
    import multiprocessing
    from concurrent.futures import ThreadPoolExecutor

    with multiprocessing.Pool() as processes, ThreadPoolExecutor(4) as threads:
        store = open_store(url)
        found = things(store)
        batches = [found[start : start + _AT_ONCE] for start in range(0, len(found), _AT_ONCE)]
        list(threads.map(lambda batch: work(store, processes, batch), batches))
    os.sync()


def back_up(top: Path, url: str, key_file: Path) -> None:
    import pyrage

    key_file.write_text(str(pyrage.x25519.Identity.generate()))
    sessions = defaultdict(list)
    for path in look(str(top)):
        session_id = re.search(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", path)
        sessions[session_id and session_id[0]].append(path)

    def send(store: Any, processes: Any, batch: list[list[str]]) -> None:
        store.put(processes.starmap(_pack, [(top, key_file, paths) for paths in batch]))

    _in_batches(url, lambda _: list(sessions.values()), send)


def _name_of(sealed: bytes) -> str:
    import hashlib

    return f"bundles/{hashlib.sha256(sealed).hexdigest()[:32]}"


def _read(path: str) -> bytes:
    """Hashes a file, and parses and hashes each line of a transcript, by which turns are compared."""
    import hashlib

    from ccsync.claude.lines import lines_in
    from ccsync.claude.records import parse_all
    from ccsync.claude.scanner import turn_id

    data = Path(path).read_bytes()
    hashlib.sha256(data).digest()
    if path.endswith(".jsonl"):
        list(map(turn_id, parse_all(lines_in(data))))
    return data


def _size_read(path: str) -> int:
    return len(_read(path))


def copy(top: str, command: list[str]) -> None:
    """Reads everything while another program copies it, and then flushes."""
    import multiprocessing
    import subprocess

    with multiprocessing.Pool() as processes:
        reading = processes.map_async(_size_read, look(top), 50)
        subprocess.run(command, check=True)
        reading.get()
    os.sync()


def _pack(top: Path, key_file: Path, paths: list[str]) -> tuple[str, bytes]:
    import msgspec
    import pyrage

    from ccsync.bundle.archive import compressed

    files = {os.path.relpath(path, top): _read(path) for path in paths}
    key = pyrage.x25519.Identity.from_str(key_file.read_text())
    sealed = pyrage.encrypt(b"".join(compressed([msgspec.msgpack.encode(files)])), [key.to_public()])
    return _name_of(sealed), sealed


def restore(top: Path, url: str, key_file: Path) -> None:
    def fetch(store: Any, processes: Any, names: list[str]) -> None:
        processes.starmap(_unpack, [(top, key_file, *each) for each in zip(names, store.get(names), strict=True)])

    _in_batches(url, lambda store: [f"bundles/{name}" for name in store.sizes("bundles")], fetch)


def _unpack(top: Path, key_file: Path, object_name: str, sealed: bytes) -> None:
    import msgspec
    import pyrage

    from ccsync.bundle.archive import zstd

    assert object_name == _name_of(sealed)
    packed = zstd.decompress(pyrage.decrypt(sealed, [pyrage.x25519.Identity.from_str(key_file.read_text())]))
    for name, data in msgspec.msgpack.decode(packed, type=dict[str, memoryview]).items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / f"{name}.tmp").write_bytes(data)
        (top / f"{name}.tmp").rename(top / name)


if __name__ == "__main__":
    work, config_dir, *rest = sys.argv[1:]
    if work == "look":  # with the imports of a push
        import ccsync.cli.commands.push
        import ccsync.transfer.to_store  # noqa: F401

        look(config_dir)
        open_store(rest[0]).sizes("bundles")
    elif work == "copy":
        copy(config_dir, rest)
    else:
        {"backup": back_up, "restore": restore}[work](Path(config_dir), rest[0], Path(rest[1]))
