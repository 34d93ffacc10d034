"""Finds credentials in what would travel. It works offline, and never keeps or shows a value."""

import codecs
import io
import os
import re
import warnings
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from msgspec import Struct

from ccsync.errors import CcsyncError, ItemError
from ccsync.files.private import cache_folder, private_folder
from ccsync.files.streams import batched, counted, in_threads
from ccsync.model.endpoint import Progress, Source, Want
from ccsync.transfer.plan import Offer

_OVERLAP = 8192  # more than a private key's length
_ONLY_IN_JSON = re.compile(rb"\\(?:/|u00([0-7][0-9a-fA-F]))")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")


class Finding(Struct, frozen=True, order=True):
    """Where a secret is, and of which kind."""

    session: str
    title: str
    file: str
    line: int
    kind: str


def find_secrets(source: Source, offers: Sequence[Offer], progress: Progress) -> list[Finding]:
    """Scans every file of the items that a machine offers."""
    kinds = {item.kind: kind for kind, items in offers for item in items}
    items = [item for offer in offers for item in offer.items]
    if not items:
        return []
    from kingfisher_sdk import Rules, Scanner

    warnings.filterwarnings("ignore", ".*invalid (octal )?escape", DeprecationWarning)  # those stay as they are
    scanner = Scanner(Rules(cache_dir=private_folder(cache_folder() / "rules")), base64=False)

    def scan(wants: list[Want]) -> list[Finding]:
        found = []
        with source.fetch(wants) as contents:
            for (item, name, _), content in zip(wants, contents, strict=True):
                as_text = kinds[item.kind].text_of(item, name)
                where = "its diff" if as_text else item.files[name].path or name
                hits = set(_scan(scanner, counted((as_text or content)(), progress.advance)))
                found += [Finding(item.id, item.title, where, line, rule) for line, rule in hits]
        return found

    progress.start("Scanning", sum(item.size for item in items))
    # In a dry run of `sync`, the files that its first half would have brought have no content yet.
    wants = [Want(item, name) for item in items for name, file in item.files.items() if file.path or file.generated]
    batches = batched(wants, lambda want: want.item.files[want.name].size, 16 << 20, 500)
    return sorted(finding for found in in_threads(scan, batches, min(os.cpu_count() or 1, 4)) for finding in found)


def _scan(scanner: Any, chunks: Iterable[bytes]) -> Iterator[tuple[int, str]]:
    """Yields the line and the rule of each find. Windows overlap, so one may come twice."""
    line, carried = 1, b""
    for chunk in chunks:
        window = carried + chunk
        finds = [find for find in scanner.scan(_unescaped(window)) if find.visible]
        if finds:
            line_ends = list(accumulate(len(_unescaped(each)) for each in io.BytesIO(window)))
            for find in finds:
                yield line + bisect_right(line_ends, find.location["start_offset"]), find.rule_name
        carried = window[-_OVERLAP:]
        line += window.count(b"\n", 0, len(window) - len(carried))


def _unescaped(data: bytes) -> bytes:
    """Undoes JSON's escapes. The scanner wants a word boundary before a key, and the `n` of `\\n` hides it."""
    for _ in range(2):  # a tool's output is often JSON itself
        data = codecs.escape_decode(data.rstrip(b"\\"), "ignore")[0]
    data = _ONLY_IN_JSON.sub(lambda found: bytes.fromhex(found[1].decode()) if found[1] else b"/", data)
    return _COLOUR.sub(b"", data) if b"\x1b" in data else data


def refuse_secrets(source: Source, offers: Sequence[Offer], progress: Progress, remedy: str) -> None:
    """Raises if any of the items holds a secret."""
    try:
        found = find_secrets(source, offers, progress)
    except ItemError as error:
        hint = f"{remedy}, or pass --allow-secrets."
        raise CcsyncError(f"the scan for secrets failed, so nothing was sent: {error.message}", hint) from error
    if found:
        first = found[0]
        more = f" and {len(found) - 1} more" if len(found) > 1 else ""
        raise CcsyncError(
            f"a secret would leave unencrypted: {first.kind} in {first.file}, line {first.line}{more}",
            f"{remedy}, or pass --allow-secrets. `ccsync scan` lists what was found.",
        )
