"""Finds credentials in what would travel. It works offline, and never keeps or shows a value."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from ccsync.errors import CcsyncError
from ccsync.files.private import cache_folder, private_folder
from ccsync.files.streams import batched, counted, in_threads
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Progress, Want
from ccsync.model.items import AnyItem, Code

_OVERLAP = 8192  # more than a private key's length
_LINE_BREAK = b"\n\x1e"  # tells the file's own line breaks from those that were escapes
_ESCAPES = ((b"\\n", b"\n"), (b"\\r", b"\r"), (b"\\t", b"\t"), (b'\\"', b'"'), (b"\\/", b"/"))
_ASCII_ESCAPE = re.compile(rb"\\u00([0-7][0-9a-fA-F])")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")


class Finding(Struct, frozen=True, order=True):
    session: str
    title: str
    file: str
    line: int
    kind: str


def find_secrets(machine: Machine, items: Sequence[AnyItem], progress: Progress) -> list[Finding]:
    if not items:
        return []
    from kingfisher_sdk import Rules, Scanner

    scanner = Scanner(Rules(cache_dir=private_folder(cache_folder() / "rules")), base64=False)

    def scan(wants: list[Want]) -> list[Finding]:
        found = []
        with machine.fetch(wants) as contents:
            for (item, name, _), content in zip(wants, contents, strict=True):
                if isinstance(item, Code):  # a git bundle is compressed
                    chunks, where = iter([machine.working_tree(item.place.project).patch(item.work)]), "its diff"
                else:
                    chunks, where = content(), item.files[name].path or name
                hits = set(_scan(scanner, counted(chunks, progress.advance)))
                found += [Finding(item.id, item.title, where, line, kind) for line, kind in hits]
        return found

    progress.start("Scanning", sum(item.size for item in items))
    wants = [Want(item, name) for item in items for name in item.files]
    batches = batched(wants, lambda want: want.item.files[want.name].size, 16 << 20, 500)
    return sorted(finding for found in in_threads(scan, batches, min(os.cpu_count() or 1, 4)) for finding in found)


def _scan(scanner: Any, chunks: Iterable[bytes]) -> Iterator[tuple[int, str]]:
    line, carried = 1, b""
    for chunk in chunks:
        window = carried + chunk
        text = _unescaped(window)
        for finding in scanner.scan(text):
            if finding.visible:
                yield line + text.count(_LINE_BREAK, 0, finding.location["start_offset"] + 1), finding.rule_name
        carried = window[-_OVERLAP:]
        line += window.count(b"\n", 0, len(window) - len(carried))


def _unescaped(data: bytes) -> bytes:
    """The scanner wants a word boundary before a key, and the `n` of an escaped newline hides it."""
    data = data.replace(b"\n", _LINE_BREAK)
    for escape, meaning in _ESCAPES:
        data = data.replace(escape, meaning)
    if b"\\u00" in data:
        data = _ASCII_ESCAPE.sub(lambda found: bytes.fromhex(found[1].decode()).replace(b"\x1e", b" "), data)
    return _COLOUR.sub(b"", data) if b"\x1b" in data else data


def refuse_secrets(machine: Machine, items: Sequence[AnyItem], progress: Progress, remedy: str) -> None:
    if found := find_secrets(machine, items, progress):
        first, more = found[0], f" and {len(found) - 1} more" if len(found) > 1 else ""
        raise CcsyncError(
            f"a secret would leave unencrypted: {first.kind} in {first.file}, line {first.line}{more}",
            f"{remedy}, or pass --allow-secrets. `ccsync scan` lists what was found.",
        )
