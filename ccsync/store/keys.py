"""A store's age identities. Their public halves are never stored, so what they decrypt is also authentic."""

from collections.abc import Callable
from pathlib import Path

import msgspec
import pyrage
from msgspec import Struct

from ccsync.bundle.encryption import decrypt_with_passphrase, encrypt_with_passphrase
from ccsync.errors import CcsyncError
from ccsync.files.private import load_cached, private_folder, write_atomically
from ccsync.store.objects import Objects, new_name

AskPassphrase = Callable[[bool], str]
"""Its argument tells whether the passphrase is a new one, to be typed twice."""


class Plain:
    """For a store whose remote says that it is not encrypted."""

    def seal(self, data: bytes) -> bytes:
        return data

    def open(self, data: bytes) -> bytes | None:
        return data


class _Unlocked(Struct):
    identities: list[str] = []
    key_files: list[str] = []


class Keyring:
    def __init__(self, objects: Objects, label: str, path: Path, ask: AskPassphrase) -> None:
        self._objects, self._label, self._path, self._ask = objects, label, path, ask
        self._unlocked = load_cached(path, _Unlocked) or _Unlocked()
        self.key_files = set(objects.sizes("keys"))
        self._use()

    @property
    def unopened(self) -> set[str]:
        return self.key_files - set(self._unlocked.key_files)

    @property
    def is_proven(self) -> bool:
        """Whether the identities kept here are known to be this store's, and not those of an earlier one."""
        return self.unopened != self.key_files

    def seal(self, data: bytes) -> bytes:
        return bytes(pyrage.encrypt(data, [self._recipient]))

    def open(self, data: bytes) -> bytes | None:
        try:
            return bytes(pyrage.decrypt(data, self._identities)) if self._identities else None
        except (pyrage.DecryptError, OSError):
            return None

    def create(self) -> None:
        passphrase = self._ask(True)
        self._unlocked = _Unlocked([str(pyrage.x25519.Identity.generate())])
        self._add_key_file(passphrase)
        # Another machine may be creating the store at this moment, and the passphrase is at hand now.
        self.key_files = set(self._objects.sizes("keys"))
        self._open_key_files(passphrase)

    def unlock(self) -> None:
        if not self._open_key_files(self._ask(False)):
            raise CcsyncError(
                f"wrong passphrase for {self._label}", "It is the one given when the store was made, or last changed."
            )

    def change_passphrase(self, ask_new: Callable[[], str]) -> None:
        if self.unopened:
            self.unlock()
        passphrase, old = ask_new(), sorted(self.key_files - self.unopened)
        name = self._add_key_file(passphrase)
        if self._read(name, passphrase) != self._unlocked.identities:
            raise CcsyncError("the new key file did not read back; the old passphrase still holds", "Try again.")
        self._objects.delete([f"keys/{name}" for name in old])

    def _add_key_file(self, passphrase: str) -> str:
        name, text = new_name(), "".join(identity + "\n" for identity in self._unlocked.identities)
        self._objects.put([(f"keys/{name}", encrypt_with_passphrase([text.encode()], passphrase))])
        self._unlocked.key_files.append(name)
        self._keep()
        return name

    def _read(self, name: str, passphrase: str) -> list[str]:
        (data,) = self._objects.get([f"keys/{name}"])
        return (decrypt_with_passphrase(data or b"", passphrase) or b"").decode().split()

    def _open_key_files(self, passphrase: str) -> bool:
        opened = {name: found for name in sorted(self.unopened) if (found := self._read(name, passphrase))}
        if opened:
            known, found = self._unlocked.identities, [identity for each in opened.values() for identity in each]
            # The first identity is the one written to, so it must be one that a key file of this store holds.
            self._unlocked.identities = list(dict.fromkeys(known + found if self.is_proven else found + known))
            self._unlocked.key_files += opened
            self._keep()
        return bool(opened)

    def _keep(self) -> None:
        private_folder(self._path.parent)
        write_atomically(self._path, msgspec.msgpack.encode(self._unlocked))
        self._use()

    def _use(self) -> None:
        self._identities = [pyrage.x25519.Identity.from_str(text) for text in self._unlocked.identities]
        self._recipient = self._identities[0].to_public() if self._identities else None


Cipher = Plain | Keyring
