"""Encrypts and decrypts a bundle file with age: to recipients' public keys, or to a passphrase."""

import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pyrage

from ccsync.bundle import passphrase as age_passphrase
from ccsync.bundle.format import BadBundle
from ccsync.errors import CcsyncError, UsageError
from ccsync.files.streams import ChunkReader
from ccsync.model import limits

AGE_MAGIC = b"age-encryption.org/v1\n"
PASSPHRASE_MAGIC = AGE_MAGIC + b"-> scrypt "
MAX_WITH_PASSPHRASE = limits.GIB  # pyrage does this kind in memory
_PUBLIC_KEY_PREFIXES = ("age1", "ssh-")


def parse_recipient(text: str) -> Any:
    """Returns pyrage's recipient for an age or SSH public key, or for the first key in the file that `text` names."""
    if text.startswith((*_PUBLIC_KEY_PREFIXES, "AGE-SECRET-KEY-")):  # taken for a path, a private key would be printed
        key = text
    else:
        lines = _key_lines(Path(text).expanduser())
        key = lines[0] if lines else ""
    key_type = pyrage.x25519 if key.startswith("age1") else pyrage.ssh
    try:
        return key_type.Recipient.from_str(key.strip())
    except pyrage.RecipientError:
        raise UsageError("that recipient is not a public key", "Give age1…, ssh-ed25519 … or ssh-rsa ….") from None


def read_identities(path: Path) -> list[Any]:
    """Reads the private keys in an age identity file, or the one in an SSH key file."""
    lines = _key_lines(path)
    if any(line.startswith(_PUBLIC_KEY_PREFIXES) for line in lines):
        raise CcsyncError(f"{path} is a public key", "Give the private key that belongs to it.")
    try:
        if any(line.startswith("AGE-SECRET-KEY-") for line in lines):
            return [pyrage.x25519.Identity.from_str(line) for line in lines]
        return [pyrage.ssh.Identity.from_buffer("\n".join([*lines, ""]).encode())]
    except pyrage.IdentityError:
        hint = "For an SSH key with a passphrase, decrypt with `age -d -i KEY` first."
        raise CcsyncError(f"{path} is not an age identity, or an SSH key without a passphrase", hint) from None


def _key_lines(path: Path) -> list[str]:
    lines = (line.strip() for line in path.read_text("utf-8-sig", "replace").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def encrypt_to_recipients(chunks: Iterable[bytes], write: Callable[[bytes], object], recipients: Sequence[Any]) -> None:
    """Encrypts a stream so that any one of the recipients can read it, and hands the result to `write`."""
    _run_age(pyrage.encrypt_io, chunks, write, recipients)


def decrypt_with_identities(
    chunks: Iterable[bytes], write: Callable[[bytes], object], identities: Sequence[Any]
) -> None:
    """Decrypts a stream into `write`. Raises BadBundle if no key fits, or if it is damaged."""
    try:
        _run_age(pyrage.decrypt_io, chunks, write, identities)
    except pyrage.DecryptError:
        raise BadBundle("is not encrypted to that key", "Give the recipient's private key with --identity.") from None


def encrypt_with_passphrase(chunks: Iterable[bytes], passphrase: str) -> bytes:
    data = io.BytesIO()
    for chunk in chunks:
        data.write(chunk)
        if data.tell() > MAX_WITH_PASSPHRASE:
            raise CcsyncError("a bundle with a passphrase holds at most 1 GiB", "Use --recipient, or a store.")
    return age_passphrase.encrypt(data.getvalue(), passphrase)


def decrypt_with_passphrase(data: bytes, passphrase: str) -> bytes:
    try:
        return age_passphrase.decrypt(data, passphrase)
    except age_passphrase.WrongPassphrase:
        raise BadBundle("does not open: wrong passphrase", "Check the passphrase.") from None
    except age_passphrase.Undecryptable as error:
        raise BadBundle(f"is damaged or cut short: {error}", "Copy it again, or pack it anew.") from None


def _run_age(age: Any, chunks: Iterable[bytes], write: Callable[[bytes], object], keys: Sequence[Any]) -> None:
    """Runs one of pyrage's stream functions from `chunks` to `write`.

    pyrage swallows or renames what its reader and writer raise, so their errors are kept aside and raised here.
    """
    failures: list[BaseException] = []

    def guarded(action: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            try:
                return action(*arguments)
            except BaseException as error:
                failures.append(error)
                raise

        return call

    class Stream:
        read = staticmethod(guarded(io.BufferedReader(ChunkReader(chunks)).read))

        @staticmethod
        def write(data: bytes) -> int:
            guarded(write)(data)
            return len(data)

        @staticmethod
        def flush() -> None:
            pass

    try:
        age(Stream(), Stream(), list(keys))
    except OSError:
        if not failures:
            raise BadBundle("is damaged or cut short", "Copy it again, or pack it anew.") from None
    except Exception:
        if not failures:
            raise
    if failures:
        raise failures[0]
