"""Reads and writes a bundle as a file of its own."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ccsync.bundle import encryption
from ccsync.bundle.archive import ZSTD_MAGIC, BundleReader, compressed, tar_stream
from ccsync.bundle.format import BadBundle, Kinds, entry_for
from ccsync.bundle.manifest import Manifest, members_of
from ccsync.bundle.stored_inventory import StoredInventory
from ccsync.claude.records import scheduled_tasks
from ccsync.claude.scanner import scan
from ccsync.errors import CcsyncError, ItemError
from ccsync.files.interface import CHUNK
from ccsync.files.local import LocalFiles
from ccsync.files.private import cache_folder, open_private
from ccsync.files.spool import Spool, Spooled
from ccsync.files.streams import counted
from ccsync.files.system import patiently
from ccsync.model.inventory import Advance, Content, Inventory, Progress, Want
from ccsync.model.items import Item, Session
from ccsync.model.names import TRANSCRIPT, is_transcript
from ccsync.model.results import Problem


class BundleInventory(StoredInventory):
    """What a bundle file holds. It may be a stranger's, so all of it is checked before any of it is offered."""

    is_taken_whole = True

    def __init__(
        self, path: Path, kinds: Kinds, passphrase: Callable[[], str], identities: Sequence[Any], progress: Progress
    ) -> None:
        super().__init__(str(path))
        self._spool = Spool()
        self._items: list[Item] = []
        self._contents: dict[tuple[str, str], Spooled] = {}
        try:
            with open(path, "rb") as file, Spool() as decrypted:
                self._load(BundleReader(_plain(file, passphrase, identities, decrypted), kinds), progress)
        except BadBundle as error:
            self.close()
            raise CcsyncError(f"{path} {error.message}", error.hint) from None

    def close(self) -> None:
        self._spool.close()

    def items(self) -> list[Item]:
        return self._items

    @contextlib.contextmanager
    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> Iterator[list[Content]]:
        yield [partial(self._contents[item.version, name], start) for item, name, start in wants]

    def _load(self, reader: BundleReader, progress: Progress) -> None:
        entries = reader.manifest.items
        is_by_turns = any(not file.sha256 for entry in entries for file in entry.item.files.values())
        if any(entry.starts for entry in entries) or reader.manifest.base or is_by_turns:
            raise BadBundle("is one of a store's additions to another bundle", "Pull from the store instead.")
        total = sum(entry.item.size for entry in entries)
        if total > shutil.disk_usage(cache_folder()).free:
            raise BadBundle(f"needs {total:,} bytes, and the disk is too full for that", "Free some space.")
        progress.start("Checking", total)
        for member, chunks in reader.members():
            self._contents[str(member.entry), member.file_name] = self._spool.keep(counted(chunks, progress.advance))
        for index, entry in enumerate(entries):
            try:
                self._items.append(self._outlined(replace(entry.item, version=str(index))))
            except ItemError as error:
                self.problems.append(Problem(entry.item.id, error))

    def _outlined(self, item: Item) -> Item:
        """Returns the item with outlines made from its bytes: what a stranger's manifest says decides nothing."""
        files = {}
        for name, file in item.files.items():
            outline = None
            if isinstance(item, Session) and is_transcript(name):
                outline = scan(self._contents[item.version, name](), item.place.folder).outline
            files[name] = replace(file, outline=outline, settled_crc32=None)
        if not (isinstance(item, Session) and TRANSCRIPT in files):
            return replace(item, files=files)
        schedules = scheduled_tasks(self._contents[item.version, TRANSCRIPT]())
        return replace(item, files=files, schedules=tuple(schedules))


def _plain(file: Any, passphrase: Callable[[], str], identities: Sequence[Any], spool: Spool) -> Iterable[bytes]:
    """Returns the file's bytes, decrypted if need be."""
    start = file.peek(len(encryption.PASSPHRASE_MAGIC))
    chunks = iter(partial(file.read, CHUNK), b"")
    if not start:
        raise BadBundle("is empty", "`ccsync pack` makes a bundle.")
    if start.startswith(encryption.PASSPHRASE_MAGIC):
        data = file.read(encryption.MAX_WITH_PASSPHRASE + 2 * CHUNK)
        return [encryption.decrypt_with_passphrase(data, passphrase())]
    if start.startswith(encryption.AGE_MAGIC):
        if not identities:
            raise BadBundle("is encrypted to a public key", "Give its private key with --identity FILE.")
        pieces = []
        encryption.decrypt_with_identities(chunks, lambda data: pieces.append(spool.put(data)), identities)
        return Spooled(spool, pieces)()
    return chunks


def check_target(path: Path) -> None:
    """Raises unless a bundle may be written to `path`. A slip after -o must not cost a file."""
    hint = "Give -o the name of a new file, such as sessions.ccsync."
    if str(path) == "-" or path.is_dir():
        raise CcsyncError(f"{path} is not a file's name", hint)
    if not path.parent.is_dir():
        raise CcsyncError(f"the folder {path.parent} does not exist", hint)
    if path.exists() and path.stat().st_size and not looks_like_a_bundle(path):
        raise CcsyncError(f"{path} exists, and is not a bundle", hint)


def looks_like_a_bundle(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(encryption.AGE_MAGIC)).startswith((ZSTD_MAGIC, encryption.AGE_MAGIC))


def as_packed(item: Item) -> Item:
    """Returns the item without its outlines. Whoever unpacks it makes those anew."""
    files = {
        name: replace(file, outline=None, settled_sha256="", settled_crc32=None) for name, file in item.files.items()
    }
    return replace(item, files=files)


@contextlib.contextmanager
def packed(source: Inventory, items: Sequence[Item], advance: Callable[[int], None]) -> Iterator[Iterable[bytes]]:
    """Gives the bytes of an unencrypted bundle."""
    manifest = Manifest([entry_for(as_packed(item), item.title) for item in items])
    with source.fetch([Want(items[member.entry], member.file_name) for member in members_of(manifest)]) as contents:
        yield compressed(counted(tar_stream(manifest, contents), advance), min(os.cpu_count() or 1, 4))


def write_bundle(
    path: Path,
    source: Inventory,
    items: Sequence[Item],
    passphrase: str,
    recipients: Sequence[Any],
    progress: Progress,
) -> None:
    """Writes the items to a file, which appears whole or not at all."""
    progress.start("Packing", sum(item.size for item in items))
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with packed(source, items, progress.advance) as chunks, open(temporary, "xb", opener=open_private) as file:
            if recipients:
                encryption.encrypt_to_recipients(chunks, file.write, recipients)
            elif passphrase:
                file.write(encryption.encrypt_with_passphrase(chunks, passphrase))
            else:
                file.writelines(chunks)
        LocalFiles().flush([str(temporary)])
        patiently(os.replace, temporary, path)
        LocalFiles().flush([str(path.absolute().parent)])
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
