"""Reads a store's bundles, and the files in them. One file may lie in pieces, in the bundles of several versions."""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec import Struct

from ccsync.bundle.archive import BundleReader
from ccsync.bundle.format import BadBundle, Kinds, NewerFormat
from ccsync.bundle.manifest import Manifest
from ccsync.errors import ITEM_ERRORS, ItemError
from ccsync.files.spool import Spool, Spooled
from ccsync.files.streams import batched, checked, in_threads, raising
from ccsync.model import limits
from ccsync.model.inventory import Advance, Content, Parcel, Progress, Want
from ccsync.model.names import HISTORY, TRANSCRIPT
from ccsync.store.backend import OBJECT_NAME, Backend, Inaccessible, get_or_raise
from ccsync.store.catalog import Catalog
from ccsync.store.damage import Damage
from ccsync.store.keys import Cipher, Opener
from ccsync.store.marker import Marker
from ccsync.store.versions import Part, Piece, RefusedVersion, Version, object_names, pieces, version_of

V = TypeVar("V", bound=Version | RefusedVersion)

_AT_ONCE = 12 << 20
_IN_MEMORY = 40 << 20
_Downloads = dict[str, dict[str, Spooled] | Exception]  # by version, then by file name


class FoundBundles(NamedTuple):
    """What objects turn out to be when they are read without the log."""

    whole: list[Version]
    unfinished: list[Manifest]
    unvouched: list[Version]  # whole, but sealed with an earlier key, and so anybody's who has that


class _Described(NamedTuple):
    manifest: Manifest | None = None  # if the object begins a bundle
    version: Version | None = None  # if that is whole
    of_earlier_key: Sequence[Part] = ()


class Downloader:
    """Fetches bundles, and checks each object against the log."""

    def __init__(self, backend: Backend, cipher: Cipher, kinds: Kinds, marker: Marker, damage: Damage) -> None:
        self._backend = backend
        self._cipher = cipher
        self._marker = marker
        self.kinds = kinds
        self.damage = damage

    def each(self, versions: Iterable[V]) -> Iterator[tuple[V, Iterator[bytes]]]:
        """Yields each version's compressed bundle. The first parts of several are fetched together."""
        for group in batched(versions, lambda version: version.parts[0].size, _AT_ONCE, 500):
            firsts = self._backend.get([f"bundles/{version.id}" for version in group])
            for version in group:
                yield version, self._parts(version, firsts.pop(0))

    def _parts(self, version: Version | RefusedVersion, first: bytes | Inaccessible | None) -> Iterator[bytes]:
        yield self._checked(version.parts[0], first)
        for group in batched(version.parts[1:], lambda part: part.size, _AT_ONCE, 8):
            for part, data in zip(group, self._backend.get([f"bundles/{part.name}" for part in group]), strict=True):
                yield self._checked(part, data)

    def _checked(self, part: Part, data: bytes | Inaccessible | None) -> bytes:
        return _opened(part, data, self._cipher.open, self.damage)

    def parcels(self, catalog: Catalog, groups: Sequence[Sequence[Want]]) -> list[Parcel]:
        """Downloads the objects of all groups together."""
        layouts = [_layouts(catalog, wants) for wants in groups]
        catalog.release(wants[0].item for wants in groups if wants)
        needed = [object_names(_versions_in(each)) for each in layouts]
        names = list(set().union(*needed))
        objects = dict(zip(names, self._backend.get([f"bundles/{name}" for name in names]), strict=True))
        opener = self._cipher.opener()
        return [
            _StoreParcel(wants, own_layouts, {name: objects[name] for name in own}, opener, self.damage)
            for wants, own_layouts, own in zip(groups, layouts, needed, strict=True)
        ]

    def describe_all(
        self, sizes: Mapping[str, int], progress: Progress, vouched: Collection[Part] = ()
    ) -> FoundBundles:
        """Reads these objects without the log. Those that are `vouched` count under any key of the store."""

        def describe(name: str) -> _Described:
            progress.advance(sizes[name])
            return self.describe(name) if sizes[name] <= limits.STORE_OBJECT else _Described()

        progress.start("Reading", sum(sizes.values()))
        found = FoundBundles([], [], [])
        for manifest, version, of_earlier_key in in_threads(describe, sorted(sizes), self._backend.concurrency):
            if version:
                (found.whole if all(part in vouched for part in of_earlier_key) else found.unvouched).append(version)
            elif manifest:
                found.unfinished.append(manifest)
        return found

    def describe(self, name: str) -> _Described:
        """Reads an object without the log."""
        parts: list[Part] = []
        of_earlier_key: list[Part] = []
        names = [name]

        def chunks() -> Iterator[bytes]:
            for part in names:  # the manifest, in the first part, adds the others
                (data,) = get_or_raise(self._backend, [f"bundles/{part}"])  # or it would pass for damaged
                parts.append(Part(part, len(data or b""), hashlib.sha256(data or b"").hexdigest()))
                if data and self._cipher.is_of_earlier_key(data):
                    of_earlier_key.append(parts[-1])
                yield self._checked(parts[-1], data)

        manifest = None
        try:
            reader = BundleReader(chunks(), self.kinds)
            _check_begins_at(reader.manifest, name)
            manifest = reader.manifest
            names += manifest.parts[1:]
            reader.check_to_the_end()
        except NewerFormat as error:  # it must not pass for damaged
            raise self._marker.refusal(error) from None
        except ItemError:
            return _Described(manifest)
        return _Described(manifest, version_of(manifest, parts), of_earlier_key)


class _StoreParcel(Struct):
    wants: Sequence[Want]
    layouts: list[list[Piece]]
    objects: dict[str, bytes | Inaccessible | None]
    opener: Opener
    damage: Damage

    def opened(self) -> contextlib.AbstractContextManager[list[Content]]:
        bundles = ((version, self._parts(version)) for version in _versions_in(self.layouts))
        return _unpacked(self.wants, self.layouts, bundles, self.damage, None)

    def _parts(self, version: Version) -> Iterator[bytes]:
        for part in version.parts:
            yield _opened(part, self.objects[part.name], self.opener, self.damage)


def _opened(part: Part, data: bytes | Inaccessible | None, opener: Opener, damage: Damage) -> bytes:
    """Checks an object against the log, and decrypts it."""
    if isinstance(data, Inaccessible):
        raise data
    if data is None:
        raise damage.not_here(part.name)
    plain = opener(data) if hashlib.sha256(data).hexdigest() == part.sha256 else None
    if plain is None:
        raise damage.wrong(part.name)
    return plain


def _check_begins_at(manifest: Manifest, name: str) -> None:
    has_one_item = len(manifest.items) == 1
    if list(manifest.parts[:1]) != [name] or not has_one_item or not all(map(OBJECT_NAME.fullmatch, manifest.parts)):
        raise BadBundle("describes another object")


def download_size(catalog: Catalog, wants: Sequence[Want]) -> int:
    return sum(version.size for version in _versions_in(_layouts(catalog, wants)))


def fetched(
    catalog: Catalog, downloader: Downloader, wants: Sequence[Want], advance: Advance
) -> contextlib.AbstractContextManager[list[Content]]:
    layouts = _layouts(catalog, wants)
    bundles = downloader.each(_versions_in(layouts))
    return _unpacked(wants, layouts, bundles, downloader.damage, advance)


def _versions_in(layouts: list[list[Piece]]) -> list[Version]:
    return list({piece.version.id: piece.version for layout in layouts for piece in layout}.values())


@contextlib.contextmanager
def _unpacked(
    wants: Sequence[Want],
    layouts: list[list[Piece]],
    bundles: Iterable[tuple[Version, Iterator[bytes]]],
    damage: Damage,
    advance: Advance,
) -> Iterator[list[Content]]:
    """Gives the wanted files, out of the compressed bundles that hold their pieces."""
    names: dict[str, set[str]] = defaultdict(set)
    for want, layout in zip(wants, layouts, strict=True):
        for piece in layout:
            names[piece.version.id].add(want.name)
    # For a huge session the memory would save little time, and its outline needs it.
    is_huge = sum(item.files[name].size - start for item, name, start in wants) > 4 * _IN_MEMORY
    with Spool(0 if is_huge else _IN_MEMORY, advance) as spool:
        found: _Downloads = {}
        for version, chunks in bundles:
            try:
                wanted = names[version.id]
                members = BundleReader(chunks, {}, Manifest([version.entry])).members(hashed=False)
                kept = {member.file_name: spool.keep(data) for member, data in members if member.file_name in wanted}
                found[version.id] = kept if kept.keys() == wanted else damage.wrong(version.id)
            except BadBundle as error:
                found[version.id] = damage.wrong(version.id, error.message)
            except ITEM_ERRORS as error:
                found[version.id] = error
        yield [_reassembled(want, layout, found, damage) for want, layout in zip(wants, layouts, strict=True)]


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
