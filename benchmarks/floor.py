"""The least that a program in Python has to do for a backup, as a floor under ccsync's times.

It uses ccsync's libraries and every core. It makes no plan, journal or cache, and rewrites no path.

    python floor.py look|backup|restore CONFIG_DIR STORE
"""

import os
import sys
from pathlib import Path

_KEY_FILE = "key"
_BATCH_BYTES = 4 << 20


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


def back_up(top: Path, store: Path) -> None:
    import multiprocessing

    import pyrage

    from ccsync.files.streams import batched

    store.mkdir()
    (store / _KEY_FILE).write_text(str(pyrage.x25519.Identity.generate()))
    sizes = look(str(top))
    batches = batched(sizes, sizes.get, _BATCH_BYTES, 1000)
    with multiprocessing.Pool() as pool:
        pool.starmap(_pack, [(top, store, number, paths) for number, paths in enumerate(batches)], 1)
    os.sync()


def _pack(top: Path, store: Path, number: int, paths: list[str]) -> None:
    """Reads each file once, and parses and hashes each line of a transcript, by which turns are compared."""
    import hashlib

    import msgspec
    import pyrage

    from ccsync.bundle.archive import compressed
    from ccsync.claude.lines import lines_in
    from ccsync.claude.records import parse_all
    from ccsync.claude.scanner import turn_id

    files = {os.path.relpath(path, top): Path(path).read_bytes() for path in paths}
    for name, data in files.items():
        hashlib.sha256(data).digest()
        if name.endswith(".jsonl"):
            list(map(turn_id, parse_all(lines_in(data))))
    key = pyrage.x25519.Identity.from_str((store / _KEY_FILE).read_text())
    sealed = pyrage.encrypt(b"".join(compressed([msgspec.msgpack.encode(files)])), [key.to_public()])
    (store / f"{number}-{hashlib.sha256(sealed).hexdigest()}").write_bytes(sealed)


def restore(top: Path, store: Path) -> None:
    import multiprocessing

    with multiprocessing.Pool() as pool:
        pool.starmap(_unpack, [(top, path) for path in store.glob("*-*")], 1)
    os.sync()


def _unpack(top: Path, path: Path) -> None:
    import hashlib

    import msgspec
    import pyrage

    from ccsync.bundle.archive import zstd

    sealed, key = path.read_bytes(), pyrage.x25519.Identity.from_str(path.with_name(_KEY_FILE).read_text())
    assert path.name.endswith(hashlib.sha256(sealed).hexdigest())
    packed = zstd.decompress(pyrage.decrypt(sealed, [key]))
    for name, data in msgspec.msgpack.decode(packed, type=dict[str, memoryview]).items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / f"{name}.tmp").write_bytes(data)
        (top / f"{name}.tmp").rename(top / name)


if __name__ == "__main__":
    work, config_dir, folder = sys.argv[1:]
    if work == "look":  # with the imports of a push
        import ccsync.cli.commands.push
        import ccsync.transfer.to_store  # noqa: F401

        look(config_dir)
    else:
        {"backup": back_up, "restore": restore}[work](Path(config_dir), Path(folder))
