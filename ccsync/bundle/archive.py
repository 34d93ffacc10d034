"""A bundle is a zstd-compressed tar, `manifest.json` first. Both directions stream."""

import io
import re
import sys
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from ccsync.bundle import manifest as manifests
from ccsync.bundle.format import BadBundle, Kinds
from ccsync.bundle.manifest import Manifest, Member
from ccsync.bundle.tar_headers import file_header, parse_header
from ccsync.files.interface import CHUNK
from ccsync.files.streams import checked
from ccsync.model import limits
from ccsync.model.inventory import Content

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# On transcripts, level 2 saves 4% of the bytes and takes a quarter longer.
_OPTIONS = {zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.checksum_flag: 1}
_AT_ONCE = 2 * CHUNK  # most bundles are smaller, and zstd is a tenth faster if it is given all in one call
_LONGEST_HEADER = 1 << 16
_AGAIN = "Copy it again, or pack it anew."


class CutShort(BadBundle):
    """The bundle ends too early."""

    def __init__(self) -> None:
        super().__init__("is cut short", _AGAIN)


def tar_stream(manifest: Manifest, contents: Sequence[Content]) -> Iterator[bytes]:
    """Yields the bundle before compression. `contents` has one element for each member, in order."""
    data = manifests.encode(manifest)
    yield file_header(manifests.NAME, len(data), manifest.time) + data + _padding(len(data))
    for member, content in zip(manifests.members_of(manifest), contents, strict=True):
        size = member.file.size - member.start
        yield file_header(member.name, size, member.file.mtime)
        yield from content()
        yield _padding(size)
    yield bytes(2 * tarfile.BLOCKSIZE)


def compressed(chunks: Iterable[bytes], threads: int = 0) -> Iterator[bytes]:
    """Yields the chunks as one zstd frame."""
    compressor = zstd.ZstdCompressor(options=_OPTIONS | {zstd.CompressionParameter.nb_workers: threads})
    pending, size = [], 0
    for chunk in chunks:
        pending.append(chunk)
        size += len(chunk)
        if size >= _AT_ONCE:
            yield compressor.compress(b"".join(pending))
            pending, size = [], 0
    yield compressor.compress(b"".join(pending), zstd.ZstdCompressor.FLUSH_FRAME)


def decompressed(data: bytes, limit: int) -> bytes:
    """Raises ValueError for data that is not zstd's, and OverflowError if it comes to more than `limit` bytes."""
    plain = io.BytesIO()
    try:
        for piece in _inflated([data]):
            plain.write(piece)
            if plain.tell() > limit:
                raise OverflowError(f"more than {limit:,} bytes")
    except BadBundle as error:
        raise ValueError(error.message) from None
    return plain.getvalue()


class BundleReader:
    """Reads a compressed bundle from start to end. Making one reads the manifest."""

    def __init__(self, chunks: Iterable[bytes], kinds: Kinds, known: Manifest | None = None) -> None:
        """A manifest that is `known`, as from a store's log, takes the place of the bundle's own."""
        self._plain, self._rest = _inflated(chunks), memoryview(b"")
        not_a_bundle = BadBundle("is not a ccsync bundle", "`ccsync pack` makes one.")
        try:
            first = self._next_member()
        except BadBundle as error:
            raise (error if isinstance(error, CutShort) else not_a_bundle) from None
        if first is None or first[0] != manifests.NAME:
            raise not_a_bundle
        if first[1] > limits.MANIFEST:
            raise BadBundle(f"has a manifest of more than {limits.MANIFEST // limits.MIB} MiB")
        data = b"".join(self._data(first[1]))
        self.manifest = known or manifests.decode(data, kinds)

    def members(self, *, hashed: bool = True) -> Iterator[tuple[Member, Iterator[bytes]]]:
        """Yields the manifest's members, each checked as it is read. The bundle is sound only once this has ended.

        They need not be `hashed` where the bundle as a whole has been.
        """
        expected = {member.name: member for member in manifests.members_of(self.manifest)}
        while found := self._next_member():
            name, size = found
            member = expected.pop(name, None)
            if member is None:
                raise BadBundle(f"has a file that its manifest does not list: {name[:200]}")
            if size != member.file.size - member.start:
                raise BadBundle(f"has {name} in another size than its manifest says")
            damaged = BadBundle(f"is damaged: {name} does not match its hash", _AGAIN)
            chunks = checked(self._data(size), size, member.file.sha256 if hashed and not member.start else "", damaged)
            yield member, chunks
            _drain(chunks)
        if expected:
            raise BadBundle(f"lacks {next(iter(expected))}", _AGAIN)
        # Reading to the end also checks zstd's own checksum.
        if any(size > CHUNK for size in accumulate(map(len, self._plain), initial=len(self._rest))):
            raise BadBundle("goes on after its end")

    def check_to_the_end(self) -> None:
        _drain(self.members())

    def _next_member(self) -> tuple[str, int] | None:
        """Returns the next file's name and size. tarfile's own reader takes a header of any size into memory."""
        extended: dict[bytes, bytes] = {}
        for _ in range(64):
            block = b"".join(self._take(tarfile.BLOCKSIZE))
            if not block.strip(b"\0"):
                return None
            try:
                info = parse_header(block)
                size = int(extended.get(b"size", info.size))
            except (tarfile.HeaderError, ValueError):
                raise BadBundle("is damaged: a tar header cannot be read", _AGAIN) from None
            if info.type in (tarfile.REGTYPE, tarfile.AREGTYPE) and size >= 0:
                return extended[b"path"].decode("utf-8", "replace") if b"path" in extended else info.name, size
            if info.type == tarfile.GNUTYPE_LONGNAME and 0 <= info.size <= _LONGEST_HEADER:
                extended[b"path"] = b"".join(self._data(info.size)).rstrip(b"\0")
            elif info.type == tarfile.XHDTYPE and 0 <= info.size <= _LONGEST_HEADER:
                extended.update(
                    re.findall(rb"(?s)\d+ ([\w.]+)=(.*?)\n(?=\d+ [\w.]+=|\Z)", b"".join(self._data(info.size)))
                )
            elif info.type == tarfile.DIRTYPE:
                extended.clear()
            else:
                raise BadBundle(f"has a member that is not a regular file: {info.name}")
        raise BadBundle("has too many headers in a row")

    def _data(self, size: int) -> Iterator[bytes]:
        yield from map(bytes, self._take(size))
        _drain(self._take(-size % tarfile.BLOCKSIZE))

    def _take(self, size: int) -> Iterator[memoryview]:
        while size:
            self._rest = self._rest or memoryview(next(self._plain, b""))
            if not self._rest:
                raise CutShort
            piece, self._rest = self._rest[:size], self._rest[size:]
            size -= len(piece)
            yield piece


def _drain(chunks: Iterable[object]) -> None:
    for _ in chunks:
        pass


def _inflated(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Decompresses any number of frames, in bounded pieces. zstd's file object would copy each byte twice more."""
    frame = None
    for data in chunks:
        while data or (frame and not frame.needs_input):
            frame = frame or zstd.ZstdDecompressor()
            try:
                plain = frame.decompress(data, CHUNK)
            except zstd.ZstdError:
                raise BadBundle("is damaged: it cannot be decompressed", _AGAIN) from None
            data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
            if plain:
                yield plain
    if frame:
        raise CutShort


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
