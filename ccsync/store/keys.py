"""A store's age identities. Their public halves are never stored, so what they decrypt is also authentic."""

import contextlib
import logging
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyrage
from msgspec import Struct
from msgspec.structs import replace

from ccsync.bundle import passphrase as age_passphrase
from ccsync.errors import CcsyncError, Refused
from ccsync.files.private import load_state, save_state
from ccsync.store import key_file
from ccsync.store.backend import Backend, get_or_raise

log = logging.getLogger(__name__)

AskPassphrase = Callable[[bool], str]
"""Its argument tells whether the passphrase is a new one, to be typed twice."""


Opener = Callable[[bytes], bytes | None]
"""Does what `open` does, and can be sent to another process."""


class KeyLost(CcsyncError):
    """A new machine could not open the store, or not all of it."""

    def __init__(self, message: str, argument: str) -> None:
        super().__init__(
            message, f"On a machine that has used the store, `ccsync store passwd {argument}` writes it again."
        )


class WrongPassphrase(CcsyncError):
    """It opens no key file."""


class AwaitsPassphrase(Refused):
    """The store has a new key, and this machine must write nothing with the old one."""


class Plain:
    """For a store whose remote says that it is not encrypted."""

    generation = 0

    def is_of_earlier_key(self, data: bytes) -> bool:
        return False

    def seal(self, data: bytes) -> bytes:
        return data

    def open(self, data: bytes) -> bytes | None:
        return data

    def opener(self) -> Opener:
        return self.open


class _Unlocked(Struct, omit_defaults=True):
    """What this machine keeps, so that it needs the passphrase only once."""

    identities: list[str] = []
    key_files: list[str] = []
    unconfirmed: list[str] = []  # identities that may be those of an earlier store at the same address
    replaced: list[str] = []  # those that vouch for nothing any more
    being_replaced: list[str] = []  # those that still do here, until the log has been written with the new key
    begun: str = ""  # a new identity of this machine's, whose key file may or may not have reached the store
    last_opened: bytes = b""  # a key file, by which the passphrase is known again if the store has lost its own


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
        if any(map(key_file.lines_in, self._sizes.values())):
            return None
        state = "damaged" if self._sizes else "missing"
        return KeyLost(f"the key file of {self._label} is {state}, so no new machine can open it", self._argument)

    @property
    def generation(self) -> int:
        """Grows with each new key."""
        return len(self._unlocked.replaced)

    @property
    def is_changing(self) -> bool:
        return bool(self._unlocked.being_replaced)

    def is_of_earlier_key(self, data: bytes) -> bool:
        return _decrypted(data, self._replaced) is not None

    def seal(self, data: bytes) -> bytes:
        return bytes(pyrage.encrypt(data, [self._recipient]))

    def open(self, data: bytes) -> bytes | None:
        """Decrypts an object. Returns None if it is damaged, or is for another identity."""
        return _decrypted(data, self._identities)

    def opener(self) -> Opener:
        return partial(_decrypted_with_texts, tuple(self._unlocked.identities))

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
        damaged = [name for name, data in files.items() if not key_file.looks_sound(name, data)]
        if len(damaged) < len(files):
            typed = self._ask(False)
            for passphrase in dict.fromkeys([typed, typed.strip()]):  # pasting may add a space
                opened, damaged = self._open_key_files(files, passphrase)
                if opened:
                    return
        if damaged:
            raise self._damaged(damaged[0])
        hint = "It is the one given when the store was made, or last changed."
        if not all(key_file.has_checksum(name) for name in files):
            mend = f"`ccsync store passwd {self._argument}`"
            hint += f" If you are sure of it, the key file is damaged: run {mend} where the store works."
        raise WrongPassphrase(f"wrong passphrase for {self._label}", hint)

    def follow_new_key(self) -> None:
        """Raises if another machine has started a new key, unless the passphrase is at hand. Its file is longer."""
        longer = [name for name in self.unopened if key_file.lines_in(self._sizes[name]) > self._lines_needed]
        files = {name: data for name, data in self._fetch(longer).items() if key_file.looks_sound(name, data)}
        if not files:
            return
        waits = f"{self._label} has a new passphrase, and this machine waits for it"
        try:
            typed = self._ask(False)
        except CcsyncError:
            raise AwaitsPassphrase(
                waits, f"In a terminal, `ccsync status {self._argument}` asks for it once."
            ) from None
        if not any(self._open_key_files(files, each)[0] for each in dict.fromkeys([typed, typed.strip()])):
            hint = "Try again. If it comes from CCSYNC_PASSPHRASE or passphrase_command, change it there."
            if self.is_proven:  # a change would have deleted the key file that this machine knows
                hint += f" If nobody has run `ccsync store passwd`, keys/{min(files)} is not yours."
            raise AwaitsPassphrase(f"{waits}, but the one that was given is not it", hint)

    @property
    def _needed(self) -> set[str]:
        return set(self._unlocked.identities) - set(self._unlocked.unconfirmed)

    @property
    def _lines_needed(self) -> int:
        return len(self._needed) + bool(self._unlocked.replaced or self._unlocked.being_replaced)

    def check(self, *, thoroughly: bool) -> KeyCheck:
        """Tells whether the key files would give a new machine every identity.

        Done `thoroughly`, it asks for the passphrase if a file has no checksum, or has never been opened here.
        """
        files = self._fetch(self.key_files)
        sound = {name: data for name, data in files.items() if key_file.looks_sound(name, data)}
        problems: list[CcsyncError] = [self._damaged(name) for name in files if name not in sound]
        if not problems and sum(key_file.lines_in(len(data)) for data in sound.values()) < max(self._lines_needed, 1):
            problems.append(self.loss or KeyLost(f"a key file of {self._label} is missing", self._argument))
        doubtful = [name for name in sound if name in self.unopened or not key_file.has_checksum(name)]
        if problems or not thoroughly or not doubtful:
            return KeyCheck(problems, [])
        try:
            passphrase = self._ask(False)
        except CcsyncError:
            return KeyCheck([], doubtful)
        return KeyCheck(self._check_by_opening(sound, passphrase), [])

    def is_opened_by(self, passphrase: str) -> bool:
        """Whether the store's key files and this passphrase give every identity that this machine has."""
        files = self._fetch(self.key_files)
        return bool(files) and not self._check_by_opening(files, passphrase)

    def _check_by_opening(self, files: dict[str, bytes], passphrase: str) -> list[CcsyncError]:
        problems: list[CcsyncError] = []
        found, needed = set[str](), self._needed
        for name, data in files.items():
            try:
                found.update(*key_file.opened(data, passphrase))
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
            old |= {name for name, data in self._fetch(self.unopened).items() if not key_file.looks_sound(name, data)}
        return old

    @property
    def can_tell_passphrase(self) -> bool:
        return bool(self._opened_files())

    def has_passphrase(self, passphrase: str) -> bool:
        """Whether it is the store's present one."""
        for data in self._opened_files():
            with contextlib.suppress(age_passphrase.Undecryptable, age_passphrase.WrongPassphrase):
                if self._unlocked.identities[0] in key_file.opened(data, passphrase).current:
                    return True
        return False

    def _opened_files(self) -> set[bytes]:
        files = self._fetch(self.key_files - self.unopened)
        sound = {data for name, data in files.items() if key_file.looks_sound(name, data)}
        return sound or {self._unlocked.last_opened} - {b""}

    def start_new_key(self, passphrase: str) -> None:
        """Seals with a new identity from now on. Until `retire_old_keys`, the earlier ones still count here."""
        earlier = self._unlocked
        in_use = [each for each in earlier.identities if each not in earlier.replaced]
        identities = [str(pyrage.x25519.Identity.generate()), *earlier.identities]
        earlier.begun = identities[0]
        self._keep()
        self._unlocked = replace(earlier, identities=identities, being_replaced=in_use, begun="")
        self._add_key_file(passphrase)

    def retire_old_keys(self) -> None:
        unlocked = self._unlocked
        unlocked.replaced, unlocked.being_replaced = unlocked.replaced + unlocked.being_replaced, []
        self._keep()

    def replace_key_files(self, old: Collection[str], passphrase: str) -> None:
        """Writes every identity to a new key file, and then deletes the old ones."""
        self._add_key_file(passphrase)
        self.delete_key_files(old)

    def delete_key_files(self, names: Collection[str]) -> None:
        self._backend.delete([f"keys/{name}" for name in sorted(names)])
        self._sizes = {name: size for name, size in self._sizes.items() if name not in names}

    def _damaged(self, name: str) -> KeyLost:
        return KeyLost(f"the key file keys/{name} of {self._label} is damaged", self._argument)

    def _fetch(self, names: Collection[str]) -> dict[str, bytes]:
        found = get_or_raise(self._backend, [f"keys/{name}" for name in sorted(names)])
        return {name: data or b"" for name, data in zip(sorted(names), found, strict=True)}

    def _add_key_file(self, passphrase: str) -> None:
        unlocked = self._unlocked
        replaced = [*unlocked.being_replaced, *unlocked.replaced]
        data = key_file.sealed(
            key_file.Identities([each for each in unlocked.identities if each not in replaced], replaced), passphrase
        )
        name = key_file.name_of(data)
        self._backend.put([(f"keys/{name}", data)])
        if self._fetch([name])[name] != data:
            raise CcsyncError("the new key file did not read back, so nothing has changed", "Try again.")
        self._sizes[name], unlocked.last_opened = len(data), data
        unlocked.key_files.append(name)
        self._keep()

    def _open_key_files(self, files: dict[str, bytes], passphrase: str) -> tuple[list[str], list[str]]:
        """Returns the names of those that opened, and of those that are damaged."""
        opened, damaged, found, replaced = [], [], list[str](), list[str]()
        for name, data in files.items():
            try:
                if not key_file.looks_sound(name, data):
                    raise age_passphrase.Undecryptable
                identities = key_file.opened(data, passphrase)
                found += [*identities.current, *identities.replaced]
                replaced += identities.replaced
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
            if replaced:  # what such a file does not know is not the store's, or is older still
                replaced += [each for each in doubtful if each not in found]
            if unlocked.begun in found and unlocked.begun not in replaced:  # it was stopped just after writing that
                unlocked.being_replaced = [each for each in replaced if each not in unlocked.replaced]
                ordered, unlocked.begun = [unlocked.begun, *ordered], ""
            replaced = [each for each in replaced if each not in unlocked.being_replaced]
            unlocked.replaced = list(dict.fromkeys([*unlocked.replaced, *replaced]))
            unlocked.identities = sorted(dict.fromkeys(ordered), key=unlocked.replaced.__contains__)
            unlocked.last_opened = max((files[name] for name in opened), key=len)
            unlocked.unconfirmed = [identity for identity in doubtful if identity not in found]
            unlocked.key_files += opened
            self._keep()
        return opened, damaged

    def _keep(self) -> None:
        save_state(self._path, self._unlocked, durable=True)
        self._use()

    def _use(self) -> None:
        self._identities = [pyrage.x25519.Identity.from_str(text) for text in self._unlocked.identities]
        self._replaced = [pyrage.x25519.Identity.from_str(text) for text in self._unlocked.replaced]
        self._recipient = self._identities[0].to_public() if self._identities else None


def _decrypted_with_texts(identities: Sequence[str], data: bytes) -> bytes | None:
    return _decrypted(data, [pyrage.x25519.Identity.from_str(text) for text in identities])


def _decrypted(data: bytes, identities: Sequence[Any]) -> bytes | None:
    try:
        return bytes(pyrage.decrypt(data, identities)) if identities else None
    except (pyrage.DecryptError, OSError):
        return None


Cipher = Plain | Keyring
