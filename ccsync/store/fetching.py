"""Reads files out of a store. One may lie in pieces, in the bundles of several versions."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from ccsync.bundle.archive import BundleReader
from ccsync.bundle.format import BadBundle
from ccsync.errors import ITEM_ERRORS
from ccsync.files.spool import Spool, Spooled
from ccsync.files.streams import checked, raising
from ccsync.model.endpoint import Advance, Content, Want
from ccsync.model.names import HISTORY, TRANSCRIPT
from ccsync.store.bundles import Downloader
from ccsync.store.catalog import Catalog
from ccsync.store.damage import Damage
from ccsync.store.versions import Piece, pieces

_IN_MEMORY = 40 << 20
_Downloads = dict[str, dict[str, Spooled] | Exception]  # by version, then by file name


def download_size(catalog: Catalog, wants: Sequence[Want]) -> int:
    versions = {piece.version.id: piece.version for layout in _layouts(catalog, wants) for piece in layout}
    return sum(version.size for version in versions.values())


@contextlib.contextmanager
def fetched(
    catalog: Catalog, downloader: Downloader, wants: Sequence[Want], advance: Advance
) -> Iterator[list[Content]]:
    layouts = _layouts(catalog, wants)
    names: dict[str, set[str]] = defaultdict(set)
    for want, layout in zip(wants, layouts, strict=True):
        for piece in layout:
            names[piece.version.id].add(want.name)
    # For a huge session the memory would save little time, and its outline needs it.
    is_huge = sum(item.files[name].size - start for item, name, start in wants) > 4 * _IN_MEMORY
    with Spool(0 if is_huge else _IN_MEMORY, advance) as spool:
        found = _download(catalog, downloader, names, spool)
        yield [
            _reassembled(want, layout, found, downloader.damage) for want, layout in zip(wants, layouts, strict=True)
        ]


def _download(catalog: Catalog, downloader: Downloader, names: dict[str, set[str]], spool: Spool) -> _Downloads:
    found: _Downloads = {}
    for version, chunks in downloader.each(catalog.versions[version_id] for version_id in names):
        try:
            wanted = names[version.id]
            members = BundleReader(chunks, downloader.kinds).members(hashed=False)
            kept = {member.file_name: spool.keep(data) for member, data in members if member.file_name in wanted}
            found[version.id] = kept if kept.keys() == wanted else downloader.damage.wrong(version.id)
        except BadBundle as error:
            found[version.id] = downloader.damage.wrong(version.id, error.message)
        except ITEM_ERRORS as error:
            found[version.id] = error
    return found


def _layouts(catalog: Catalog, wants: Sequence[Want]) -> list[list[Piece]]:
    items = {want.item.version: want.item for want in wants}
    chains = {version: catalog.chain_of(item) for version, item in items.items()}
    layouts = [pieces(chains[item.version], name, start, item.files[name].size) for item, name, start in wants]
    return _without_old_prompts(wants, layouts)


def _without_old_prompts(wants: Sequence[Want], layouts: list[list[Piece]]) -> list[list[Piece]]:
    """Drops the pieces of prompt history that would need a download of their own: they came with the old turns."""
    needed: set[str] = set()
    for want, layout in zip(wants, layouts, strict=True):
        if want.name != HISTORY:
            needed.update(piece.version.id for piece in layout)
    with_turns = {want.item.version for want in wants if want.name == TRANSCRIPT}
    trimmed = []
    for want, layout in zip(wants, layouts, strict=True):
        if want.name == HISTORY and want.item.version in with_turns:
            layout = [piece for piece in layout if piece.version.id in needed]
        trimmed.append(layout)
    return trimmed


def _reassembled(want: Want, layout: list[Piece], found: _Downloads, damage: Damage) -> Content:
    """Returns one file's content, joined from its pieces."""
    parts = []
    for version, start, end in layout:
        members = found[version.id]
        if isinstance(members, Exception):
            return raising(members)
        begins = version.entry.starts.get(want.name, 0)
        parts.append(partial(members[want.name], start - begins, end - begins))

    def content() -> Iterator[bytes]:
        chunks = (chunk for part in parts for chunk in part())
        if want.name == HISTORY:
            return chunks
        file = want.item.files[want.name]
        # A file in one piece was checked with its bundle, whose hash is in the log.
        sha256 = file.sha256 if len(parts) > 1 and not want.start else ""
        return checked(chunks, file.size - want.start, sha256, damage.wrong(want.item.version, "does not fit its base"))

    return content
