"""Finds credentials in what would travel. It works offline, and never stores or shows a value."""

import codecs
import io
import os
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, chain

from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import CcsyncError, ItemError
from ccsync.files.streams import batched, counted, in_threads
from ccsync.model.inventory import Inventory, Progress, Want
from ccsync.transfer.credentials import Credential, Detector
from ccsync.transfer.gate import Offer

_OVERLAP = 8192  # more than a private key's length
_MASK = "[masked]"
_MIN_START = 4
_KEY_LINE = 16  # a shorter line may well stand elsewhere too
_ONLY_IN_JSON = re.compile(rb"\\(?:/|u00([0-7][0-9a-fA-F]))")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")


class SecretFound(CcsyncError):
    """A secret would leave unencrypted, so nothing is sent."""


class Finding(Struct, frozen=True, order=True):
    """Where a secret is, and of which kind."""

    session: str
    title: str
    file: str
    line: int
    kind: str


def find_secrets(source: Inventory, offers: Sequence[Offer], progress: Progress) -> list[Finding]:
    """Scans every file of the items that a machine offers."""
    kinds = {item.kind: kind for kind, items in offers for item in items}
    items = [item for offer in offers for item in offer.items]
    if not items:
        return []
    detector = Detector()

    values: dict[str, set[str]] = {item.id: set() for item in items}

    def scan(wants: list[Want]) -> list[Finding]:
        found = []
        with source.fetch(wants) as contents:
            for (item, name, _), content in zip(wants, contents, strict=True):
                as_text = kinds[item.kind].text_of(item, name)
                where = "its diff" if as_text else item.files[name].path or name
                for line, credential in _scan(detector, counted((as_text or content)(), progress.advance)):
                    found.append(Finding(item.id, item.title, where, line, credential.kind))
                    values[item.id].add(credential.value)
        return found

    progress.start("Scanning", sum(item.size for item in items))
    # In a dry run of `sync`, the files that its first half would have brought have no content yet.
    wants = [Want(item, name) for item in items for name, file in item.files.items() if file.path or file.generated]
    batches = batched(wants, lambda want: want.item.files[want.name].size, 16 << 20, 500)
    findings = {finding for found in in_threads(scan, batches, min(os.cpu_count() or 1, 4)) for finding in found}
    # A title is often the start of a prompt.
    titles = {(each.session, each.title) for each in findings}
    masked = {(owner, title): Masker(values[owner]).masked_excerpt(title) for owner, title in titles}
    return sorted(replace(each, title=masked[each.session, each.title]) for each in findings)


def secrets_in(transcript: Iterable[bytes], texts: Iterable[str]) -> set[str]:
    """Returns the values that a scan of a transcript finds, and those that show only in the texts made of it."""
    detector, plain = Detector(), (text.encode("utf-8", "replace") for text in texts)
    windows = chain(map(_unescaped, _windows(transcript)), plain)
    return {found.value for window in windows for found in detector.find(window)}


class Masker:
    """Hides these secrets in texts."""

    def __init__(self, secrets: Collection[str]) -> None:
        # A key of several lines may be shown indented, numbered or in part.
        lines = (line.strip() for secret in secrets for line in secret.split("\n"))
        values = {*secrets, *(line for line in lines if len(line) >= _KEY_LINE)}
        self._values = sorted(filter(None, values), key=len, reverse=True)
        self.count = 0  # of the places that were masked

    def masked(self, text: str) -> str:
        for value in self._values:
            self.count += text.count(value)
            text = text.replace(value, _MASK)
        return text

    def masked_excerpt(self, text: str) -> str:
        """Also hides the start of a secret, where a text was cut in the middle of one."""
        text = self.masked(text)
        for start in range(len(text) - _MIN_START + 1):
            if any(value.startswith(text[start:]) for value in self._values):
                return text[:start] + _MASK
        return text


def _windows(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yields each chunk with the end of the one before, so that no secret is only seen cut in two."""
    window = b""
    for chunk in chunks:
        window = window[-_OVERLAP:] + chunk
        yield window


def _scan(detector: Detector, chunks: Iterable[bytes]) -> Iterator[tuple[int, Credential]]:
    """Yields each find with its line. Windows overlap, so one may come twice."""
    line = 1
    for window in _windows(chunks):
        if finds := detector.find(_unescaped(window)):
            line_ends = list(accumulate(len(_unescaped(each)) for each in io.BytesIO(window)))
            for found in finds:
                yield line + bisect_right(line_ends, found.offset), found
        line += window.count(b"\n", 0, max(len(window) - _OVERLAP, 0))


def _unescaped(data: bytes) -> bytes:
    """Undoes JSON's escapes. The scanner wants a word boundary before a key, and the `n` of `\\n` hides it."""
    for _ in range(2):  # a tool's output is often JSON itself
        data = codecs.escape_decode(data.rstrip(b"\\"), "ignore")[0]
    data = _ONLY_IN_JSON.sub(lambda found: bytes.fromhex(found[1].decode()) if found[1] else b"/", data)
    return _COLOUR.sub(b"", data) if b"\x1b" in data else data


def refuse_secrets(source: Inventory, offers: Sequence[Offer], progress: Progress, remedy: str) -> None:
    """Raises if any of the items holds a secret."""
    try:
        found = find_secrets(source, offers, progress)
    except ItemError as error:
        hint = f"{remedy}, or pass --allow-secrets."
        raise CcsyncError(f"the scan for secrets failed, so nothing was sent: {error.message}", hint) from error
    if found:
        first = found[0]
        more = f" and {len(found) - 1} more" if len(found) > 1 else ""
        raise SecretFound(
            f"a secret would leave unencrypted: {first.kind} in {first.file}, line {first.line}{more}",
            f"{remedy}, or pass --allow-secrets. `ccsync scan` lists what was found.",
        )
