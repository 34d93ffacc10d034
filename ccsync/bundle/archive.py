"""A bundle is a zstd-compressed tar, `manifest.json` first. Both directions stream."""

import io
import re
import sys
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from ccsync.bundle import manifest as manifests
from ccsync.bundle.manifest import BadBundle, Manifest, Member
from ccsync.files.interface import CHUNK
from ccsync.files.streams import ChunkReader, checked
from ccsync.model import limits
from ccsync.model.endpoint import Content

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_OPTIONS = {zstd.CompressionParameter.compression_level: 3, zstd.CompressionParameter.checksum_flag: 1}
_LONGEST_HEADER = 1 << 16
_AGAIN = "Copy it again, or pack it anew."


def tar_stream(manifest: Manifest, contents: Sequence[Content]) -> Iterator[bytes]:
    """`contents` has one element for each member, in order."""
    data = manifests.encode(manifest)
    yield _header(manifests.NAME, len(data), manifest.time) + data + _padding(len(data))
    for member, content in zip(manifests.members_of(manifest), contents, strict=True):
        size = member.file.size - member.start
        yield _header(member.name, size, member.file.mtime)
        yield from content()
        yield _padding(size)
    yield bytes(2 * tarfile.BLOCKSIZE)


def compressed(chunks: Iterable[bytes], threads: int = 0) -> Iterator[bytes]:
    """One zstd frame."""
    compressor = zstd.ZstdCompressor(options=_OPTIONS | {zstd.CompressionParameter.nb_workers: threads})
    pending, size = [], 0
    for chunk in chunks:
        pending.append(chunk)
        size += len(chunk)
        if size >= CHUNK:  # each call lets go of the GIL, and getting it back is what costs
            yield compressor.compress(b"".join(pending))
            pending, size = [], 0
    yield compressor.compress(b"".join(pending), zstd.ZstdCompressor.FLUSH_FRAME)


def decompressed(data: bytes, limit: int) -> bytes:
    try:
        return zstd.ZstdFile(io.BytesIO(data)).read(limit)
    except (zstd.ZstdError, EOFError) as error:
        raise ValueError(error) from None


class BundleReader:
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._stream: IO[bytes] = zstd.ZstdFile(ChunkReader(chunks))  # type: ignore[assignment]
        not_a_bundle = BadBundle("is not a ccsync bundle", "`ccsync pack` makes one.")
        try:
            first = self._next_member()
        except BadBundle as error:
            raise (error if isinstance(error.__cause__, EOFError) else not_a_bundle) from None
        if first is None or first[0] != manifests.NAME:
            raise not_a_bundle
        if first[1] > limits.MANIFEST:
            raise BadBundle(f"has a manifest of more than {limits.MANIFEST // limits.MIB} MiB")
        self.manifest = manifests.decode(b"".join(self._data(first[1])))

    def members(self) -> Iterator[tuple[Member, Iterator[bytes]]]:
        """Exactly the manifest's members, each checked as it is read. The bundle is sound only once this has ended."""
        expected = {member.name: member for member in manifests.members_of(self.manifest)}
        while found := self._next_member():
            name, size = found
            member = expected.pop(name, None)
            if member is None:
                raise BadBundle(f"has a file that its manifest does not list: {name[:200]}")
            if size != member.file.size - member.start:
                raise BadBundle(f"has {name} in another size than its manifest says")
            damaged = BadBundle(f"is damaged: {name} does not match its hash", _AGAIN)
            chunks = checked(self._data(size), size, "" if member.start else member.file.sha256, damaged)
            yield member, chunks
            for _ in chunks:
                pass
        if expected:
            raise BadBundle(f"lacks {next(iter(expected))}", _AGAIN)
        if len(self._read(CHUNK, exactly=False)) == CHUNK:  # reading to the end also checks zstd's own checksum
            raise BadBundle("goes on after its end")

    def _next_member(self) -> tuple[str, int] | None:
        """tarfile's own reader takes a header of any size into memory."""
        extended: dict[bytes, bytes] = {}
        for _ in range(64):
            block = self._read(tarfile.BLOCKSIZE)
            if not block.strip(b"\0"):
                return None
            try:
                info = tarfile.TarInfo.frombuf(block, "utf-8", "replace")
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
            elif info.isdir():
                extended.clear()
            else:
                raise BadBundle(f"has a member that is not a regular file: {info.name}")
        raise BadBundle("has too many headers in a row")

    def _data(self, size: int) -> Iterator[bytes]:
        for start in range(0, size, CHUNK):
            yield self._read(min(CHUNK, size - start))
        self._read(len(_padding(size)))

    def _read(self, size: int, *, exactly: bool = True) -> bytes:
        try:
            data = self._stream.read(size)
            if exactly and len(data) < size:
                raise EOFError
        except EOFError as error:
            raise BadBundle("is cut short", _AGAIN) from error
        except zstd.ZstdError as error:
            raise BadBundle("is damaged: it cannot be decompressed", _AGAIN) from error
        return data


def _header(name: str, size: int, mtime: float) -> bytes:
    info = tarfile.TarInfo(name)
    info.size, info.mtime, info.mode = size, int(mtime), 0o600
    return info.tobuf(tarfile.GNU_FORMAT, "utf-8")


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
