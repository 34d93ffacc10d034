"""A store's age identities. Their public halves are never stored, so what they decrypt is also authentic."""

import hashlib
import logging
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import pyrage
from msgspec import Struct

from ccsync.bundle import passphrase as age_passphrase
from ccsync.errors import CcsyncError
from ccsync.files.private import load_state, save_state
from ccsync.store.backend import Backend, get_or_raise

log = logging.getLogger(__name__)

AskPassphrase = Callable[[bool], str]
"""Its argument tells whether the passphrase is a new one, to be typed twice."""

# A key file whose name begins with this goes on with the start of its SHA-256, so damage shows without the passphrase.
_NAMED_BY_HASH = "00005256"
_HEADER = re.compile(rb"age-encryption\.org/v1\n-> scrypt [\w+/]{22} \d\d?\n[\w+/]{43}\n--- [\w+/]{43}\n")
_NONCE_AND_TAG = 32
_IDENTITY_LINE = 75
_SMALLEST_KEY_FILE = 256


class KeyLost(CcsyncError):
    """A new machine could not open the store, or not all of it."""

    def __init__(self, message: str, argument: str) -> None:
        super().__init__(
            message, f"On a machine that has used the store, `ccsync store passwd {argument}` writes it again."
        )


class Plain:
    """For a store whose remote says that it is not encrypted."""

    def seal(self, data: bytes) -> bytes:
        return data

    def open(self, data: bytes) -> bytes | None:
        return data


class _Unlocked(Struct, omit_defaults=True):
    """What this machine keeps, so that it needs the passphrase only once."""

    identities: list[str] = []
    key_files: list[str] = []
    unconfirmed: list[str] = []  # identities that may be those of an earlier store at the same address


class KeyCheck(NamedTuple):
    """What `verify` says of the key files."""

    problems: list[CcsyncError]
    unchecked: list[str]  # key files that only the passphrase can check, which was not at hand


class Keyring:
    """Encrypts and decrypts a store's objects, and looks after its key files."""

    def __init__(self, backend: Backend, label: str, argument: str, path: Path, ask: AskPassphrase) -> None:
        self._backend, self._label, self._path, self._ask = backend, label, path, ask
        self._argument = argument
        consequence = f"The passphrase of {label} is needed once more."
        self._unlocked = load_state(path, _Unlocked, consequence) or _Unlocked()
        self._sizes = backend.sizes("keys")
        try:
            self._use()
        except pyrage.IdentityError:
            log.warning("%s is damaged. %s", path, consequence)
            self._unlocked = _Unlocked()
            self._use()

    @property
    def key_files(self) -> set[str]:
        return set(self._sizes)

    @property
    def has_identity(self) -> bool:
        return bool(self._identities)

    @property
    def unopened(self) -> set[str]:
        """The key files that this machine has neither written nor opened."""
        return self.key_files - set(self._unlocked.key_files)

    @property
    def is_proven(self) -> bool:
        """Whether the identities kept here are known to be this store's, and not those of an earlier one."""
        return self.unopened != self.key_files

    @property
    def loss(self) -> KeyLost | None:
        """What the listing alone tells: that no key file is left which could open the store."""
        if any(size >= _SMALLEST_KEY_FILE for size in self._sizes.values()):
            return None
        state = "damaged" if self._sizes else "missing"
        return KeyLost(f"the key file of {self._label} is {state}, so no new machine can open it", self._argument)

    def seal(self, data: bytes) -> bytes:
        return bytes(pyrage.encrypt(data, [self._recipient]))

    def open(self, data: bytes) -> bytes | None:
        """Decrypts an object. Returns None if it is damaged, or is for another identity."""
        try:
            return bytes(pyrage.decrypt(data, self._identities)) if self._identities else None
        except (pyrage.DecryptError, OSError):
            return None

    def create(self) -> None:
        """Makes the identity of a new store, and writes its key file."""
        passphrase = self._ask(True)
        self._unlocked = _Unlocked([str(pyrage.x25519.Identity.generate())])
        self._add_key_file(passphrase)
        # Another machine may be creating the store at this moment, and the passphrase is at hand now.
        self._sizes = self._backend.sizes("keys")
        self._open_key_files(self._fetch(self.unopened), passphrase)

    def unlock(self) -> None:
        """Opens the key files that are new to this machine. Raises unless at least one opens."""
        files = self._fetch(self.unopened)
        damaged = [name for name, data in files.items() if not _looks_sound(name, data)]
        if len(damaged) < len(files):
            opened, damaged = self._open_key_files(files, self._ask(False))
            if opened:
                return
        if damaged:
            raise self._damaged(damaged[0])
        hint = "It is the one given when the store was made, or last changed."
        if not all(name.startswith(_NAMED_BY_HASH) for name in files):
            mend = f"`ccsync store passwd {self._argument}`"
            hint += f" If you are sure of it, the key file is damaged: run {mend} where the store works."
        raise CcsyncError(f"wrong passphrase for {self._label}", hint)

    def check(self, *, thoroughly: bool) -> KeyCheck:
        """Tells whether the key files would give a new machine every identity.

        Done `thoroughly`, it asks for the passphrase if a file has no checksum, or has never been opened here.
        """
        files = self._fetch(self.key_files)
        sound = {name: data for name, data in files.items() if _looks_sound(name, data)}
        problems: list[CcsyncError] = [self._damaged(name) for name in files if name not in sound]
        needed = set(self._unlocked.identities) - set(self._unlocked.unconfirmed)
        if not problems and sum(map(_identities_in, sound.values())) < max(len(needed), 1):
            problems.append(self.loss or KeyLost(f"a key file of {self._label} is missing", self._argument))
        doubtful = [name for name in sound if name in self.unopened or not name.startswith(_NAMED_BY_HASH)]
        if problems or not thoroughly or not doubtful:
            return KeyCheck(problems, [])
        try:
            passphrase = self._ask(False)
        except CcsyncError:
            return KeyCheck([], doubtful)
        return KeyCheck(self._check_by_opening(sound, passphrase, needed), [])

    def is_opened_by(self, passphrase: str) -> bool:
        """Whether the store's key files and this passphrase give every identity that this machine has."""
        needed = set(self._unlocked.identities) - set(self._unlocked.unconfirmed)
        files = self._fetch(self.key_files)
        return bool(files) and not self._check_by_opening(files, passphrase, needed)

    def _check_by_opening(self, files: dict[str, bytes], passphrase: str, needed: set[str]) -> list[CcsyncError]:
        problems: list[CcsyncError] = []
        found = set()
        for name, data in files.items():
            try:
                found.update(age_passphrase.decrypt(data, passphrase).decode().split())
            except age_passphrase.Undecryptable:
                problems.append(self._damaged(name))
            except age_passphrase.WrongPassphrase:
                problems.append(KeyLost(f"keys/{name} is damaged, or is for another passphrase", self._argument))
        if not problems and not needed <= found:
            problems.append(KeyLost(f"the key file of {self._label} is that of another store", self._argument))
        if not problems and found <= needed and self.unopened:
            self._unlocked.key_files += sorted(self.unopened)
            self._keep()
        return problems

    def replaceable_key_files(self, *, reads_everything: bool) -> set[str]:
        """Opens the key files, and returns those that a new one with every identity would make needless.

        A machine that `reads_everything` in the store can write that one even if no key file opens any more.
        """
        try:
            if self.unopened:
                self.unlock()
        except CcsyncError as error:
            if not reads_everything:
                raise
            if not isinstance(error, KeyLost):
                log.warning("%s. The key file that did not open stays, and its passphrase still holds.", error.message)
        old = self.key_files - self.unopened
        if reads_everything:
            old |= {name for name, data in self._fetch(self.unopened).items() if not _looks_sound(name, data)}
        return old

    def replace_key_files(self, old: Collection[str], passphrase: str) -> None:
        """Writes every identity to a new key file, and then deletes the old ones."""
        name = self._add_key_file(passphrase)
        if not _looks_sound(name, self._fetch([name])[name]):
            raise CcsyncError("the new key file did not read back; the old passphrase still holds", "Try again.")
        self._backend.delete([f"keys/{name}" for name in sorted(old)])

    def _damaged(self, name: str) -> KeyLost:
        return KeyLost(f"the key file keys/{name} of {self._label} is damaged", self._argument)

    def _fetch(self, names: Collection[str]) -> dict[str, bytes]:
        found = get_or_raise(self._backend, [f"keys/{name}" for name in sorted(names)])
        return {name: data or b"" for name, data in zip(sorted(names), found, strict=True)}

    def _add_key_file(self, passphrase: str) -> str:
        text = "".join(identity + "\n" for identity in self._unlocked.identities)
        data = age_passphrase.encrypt(text.encode(), passphrase)
        name = _name_for(data)
        self._backend.put([(f"keys/{name}", data)])
        self._unlocked.key_files.append(name)
        self._keep()
        return name

    def _open_key_files(self, files: dict[str, bytes], passphrase: str) -> tuple[list[str], list[str]]:
        """Returns the names of those that opened, and of those that are damaged."""
        opened, damaged, found = [], [], []
        for name, data in files.items():
            try:
                if not _looks_sound(name, data):
                    raise age_passphrase.Undecryptable
                found += age_passphrase.decrypt(data, passphrase).decode().split()
                opened.append(name)
            except age_passphrase.Undecryptable:
                damaged.append(name)
            except age_passphrase.WrongPassphrase:
                continue
        if opened:
            unlocked = self._unlocked
            if self.is_proven:
                ordered, doubtful = unlocked.identities + found, unlocked.unconfirmed
            else:  # the first identity is the one written to, so it must be one that a key file of this store holds
                ordered, doubtful = found + unlocked.identities, unlocked.identities
            unlocked.identities = list(dict.fromkeys(ordered))
            unlocked.unconfirmed = [identity for identity in doubtful if identity not in found]
            unlocked.key_files += opened
            self._keep()
        return opened, damaged

    def _keep(self) -> None:
        save_state(self._path, self._unlocked, durable=True)
        self._use()

    def _use(self) -> None:
        self._identities = [pyrage.x25519.Identity.from_str(text) for text in self._unlocked.identities]
        self._recipient = self._identities[0].to_public() if self._identities else None


def _name_for(data: bytes) -> str:
    return (_NAMED_BY_HASH + hashlib.sha256(data).hexdigest())[:32]


def _looks_sound(name: str, data: bytes) -> bool:
    """Whether a key file passes every check that needs no passphrase."""
    if name.startswith(_NAMED_BY_HASH):
        return name == _name_for(data)
    return _identities_in(data) > 0


def _identities_in(data: bytes) -> int:
    """Returns how many identities a key file holds, going by its size. 0 if it is not in the form of one."""
    header = _HEADER.match(data)
    count, rest = divmod(len(data) - header.end() - _NONCE_AND_TAG, _IDENTITY_LINE) if header else (0, 0)
    return 0 if rest else count


Cipher = Plain | Keyring
