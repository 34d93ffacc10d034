"""What each file operation is in SFTP requests. Every status is checked."""

import errno
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from paramiko import SFTPAttributes, sftp
from paramiko.sftp import int64

from ccsync.errors import ItemError
from ccsync.files.interface import Append, Move, Range, Stat, Write
from ccsync.files.sftp_channel import Channel, Reply, Request, Task
from ccsync.files.spool import Piece, Spool, Spooled, piece_size

_MAX_ENTRIES = 1_000_000
_MAX_LINKS = 40
_READS_IN_FLIGHT = 128  # for one file
CREATE = sftp.SFTP_FLAG_WRITE | sftp.SFTP_FLAG_CREATE | sftp.SFTP_FLAG_EXCL
APPEND = sftp.SFTP_FLAG_WRITE | sftp.SFTP_FLAG_CREATE | sftp.SFTP_FLAG_APPEND


class Unsupported(ItemError):
    """The server lacks an extension of the protocol."""


class Tasks:
    """Makes a `Task` for each operation on one path, for `Channel.run`. `yield` waits for a request's answer."""

    def __init__(self, channel: Channel, windows: bool) -> None:
        self._send, self._chunk, self._windows = channel.send, channel.chunk, windows
        self._reads_in_full = channel.is_openssh and not windows  # so a short answer is the file's end
        # Go's pkg/sftp, which Tailscale SSH uses, ignores the mode of a new file, keeps links in REALPATH, replaces
        # in RENAME, and removes any file in RMDIR.
        self._is_lax = not (channel.is_openssh or windows)

    def _wire(self, path: str) -> bytes:
        """Returns a native path as SFTP spells it."""
        if self._windows:
            path = path.replace("\\", "/")
            if not path.startswith("/"):
                path = "/" + path
        return path.encode("utf-8", "surrogateescape")

    def _open(self, path: str, flags: int, mode: int | None = None) -> Task[bytes]:
        """Opens a file. `mode` is given for one that does not exist yet."""
        reply: Reply = yield self._send(sftp.CMD_OPEN, self._wire(path), flags, attributes(st_mode=mode))
        handle = (check_write(reply, path) if flags & sftp.SFTP_FLAG_WRITE else reply.check(path)).string()
        if mode and self._is_lax:
            self._send(sftp.CMD_FSETSTAT, handle, attributes(st_mode=mode))
        return handle

    def list_folder(self, path: str) -> Task[dict[str, Stat]]:
        reply: Reply = yield self._send(sftp.CMD_OPENDIR, self._wire(path))
        if reply.status == sftp.SFTP_NO_SUCH_FILE:
            return {}
        handle = reply.check(path).string()
        listing: dict[str, Stat] = {}
        try:
            in_flight = 2  # the first brings a small folder's entries, the second its end
            while len(listing) < _MAX_ENTRIES:
                sent = [self._send(sftp.CMD_READDIR, handle) for _ in range(in_flight)]
                for number in sent:
                    reply = yield number
                    if reply.status == sftp.SFTP_EOF:
                        return {name: found for name, found in listing.items() if name not in (".", "..")}
                    listing.update(reply.check(path).entries())
                in_flight = 16
            raise OSError(errno.EFBIG, f"More than {_MAX_ENTRIES:,} entries", path)
        finally:
            self._send(sftp.CMD_CLOSE, handle)

    def stat(self, path: str, follow: bool) -> Task[Stat | None]:
        reply: Reply = yield self._send(sftp.CMD_STAT if follow else sftp.CMD_LSTAT, self._wire(path))
        return reply.stat() if reply.kind == sftp.CMD_ATTRS else None

    def name(self, request: int, path: bytes | str) -> Task[str | None]:
        """Returns the answer to a REALPATH or READLINK request in the server's spelling, or None if it fails."""
        reply: Reply = yield self._send(request, self._wire(path) if isinstance(path, str) else path)
        return reply.entries()[0][0] if reply.kind == sftp.CMD_NAME else None

    def without_links(self, path: str) -> Task[str]:
        """Resolves the links in an absolute path one by one, for a server whose REALPATH keeps them."""
        for _ in range(_MAX_LINKS):
            whole = PurePosixPath(path)
            top_first = [*reversed(whole.parents[:-1]), whole]
            sent = [self._send(sftp.CMD_READLINK, self._wire(str(each))) for each in top_first]
            for each, number in zip(top_first, sent, strict=True):
                reply: Reply = yield number
                if reply.kind == sftp.CMD_NAME:
                    path = str(each.parent / reply.entries()[0][0] / whole.relative_to(each))
                    break
            else:
                break
        return posixpath.normpath(path)

    def read(self, wanted: Range, spool: Spool) -> Task[Spooled]:
        """Reads a range into `spool`, a window of requests at a time. It stops early where the file ends."""

        def keep(reply: Reply) -> Piece | Reply | OSError:
            try:
                return spool.put(reply.string()) if reply.kind == sftp.CMD_DATA else reply
            except OSError as error:  # the disk on this side
                return error

        def ask(offset: int, end: int) -> int:
            return self._send(sftp.CMD_READ, handle, int64(offset), end - offset, on_arrival=keep)

        handle = yield from self._open(wanted.path, sftp.SFTP_FLAG_READ)
        pieces: list[Piece] = []
        try:
            window_size = _READS_IN_FLIGHT * self._chunk
            for window in range(wanted.start, wanted.end, window_size):
                sent = []
                for offset in range(window, min(window + window_size, wanted.end), self._chunk):
                    end = min(offset + self._chunk, wanted.end)
                    sent.append((offset, end, ask(offset, end)))
                for offset, end, number in sent:
                    while True:  # a server may give less than was asked for
                        answer = yield number
                        if isinstance(answer, OSError):
                            raise answer
                        if isinstance(answer, Reply) and answer.status != sftp.SFTP_EOF:
                            answer.check(wanted.path)
                        if isinstance(answer, Reply) or not piece_size(answer):
                            return Spooled(spool, pieces)
                        pieces.append(answer)
                        offset += piece_size(answer)
                        if offset >= end:
                            break
                        if self._reads_in_full and piece_size(answer) % 512:  # a network disk may stop at a block
                            return Spooled(spool, pieces)
                        number = ask(offset, end)
            return Spooled(spool, pieces)
        finally:
            self._send(sftp.CMD_CLOSE, handle)

    def write(self, write: Write) -> Task[None]:
        found = None
        if write.append:  # some servers go by the offset in spite of the flag
            found = yield from self.stat(write.path, follow=True)
        offset, mode = found.size if found else 0, 0o700 if write.executable else 0o600
        handle = yield from self._open(write.path, APPEND if write.append else CREATE, None if found else mode)
        sent: list[int] = []
        try:
            sent += self._send_data(handle, offset, write.content())
        finally:
            sent.append(self._send(sftp.CMD_CLOSE, handle))
        if write.mtime is not None:
            sent.append(self._send(sftp.CMD_SETSTAT, self._wire(write.path), times(write.mtime)))
        for number in sent:
            reply: Reply = yield number
            check_write(reply, write.path)

    def _send_data(self, handle: bytes, offset: int, chunks: Iterable[bytes]) -> Iterator[int]:
        """Sends the chunks, and yields the number of each request.

        It is apart from `write`, so that no file's last chunk stays in memory while its answers are awaited.
        """
        for chunk in chunks:
            view = memoryview(chunk)
            for start in range(0, len(view), self._chunk):
                yield self._send(sftp.CMD_WRITE, handle, int64(offset + start), view[start : start + self._chunk])
            offset += len(view)

    def append(self, append: Append) -> Task[None]:
        """Has the server copy the bytes, which OpenSSH can from version 9."""
        # Some servers go by the offset in spite of the append flag, so the size is needed.
        stat_request = self._send(sftp.CMD_STAT, self._wire(append.path))
        source = yield from self._open(append.source, sftp.SFTP_FLAG_READ)
        try:
            found: Reply = yield stat_request
            exists = found.kind == sftp.CMD_ATTRS
            offset = int64(found.stat().size if exists else 0)
            target = yield from self._open(append.path, APPEND, None if exists else 0o600)
            sent = []
            if append.size:  # a length of 0 would mean all of it
                request = (b"copy-data", source, int64(0), int64(append.size), target, offset)
                sent.append(self._send(sftp.CMD_EXTENDED, *request))
            sent.append(self._send(sftp.CMD_CLOSE, target))
            if append.mtime is not None:
                sent.append(self._send(sftp.CMD_SETSTAT, self._wire(append.path), times(append.mtime)))
        finally:
            self._send(sftp.CMD_CLOSE, source)
        for number in sent:
            reply: Reply = yield number
            if reply.status == sftp.SFTP_OP_UNSUPPORTED:
                raise Unsupported("this SFTP server cannot copy")
            check_write(reply, append.path)

    def set_time(self, path: str, mtime: float | None) -> Task[None]:
        if mtime is not None:
            reply: Reply = yield self._send(sftp.CMD_SETSTAT, self._wire(path), times(mtime))
            reply.check(path)

    def set_permissions(self, path: str, permissions: int) -> Task[None]:
        reply: Reply = yield self._send(sftp.CMD_SETSTAT, self._wire(path), attributes(st_mode=permissions))
        reply.check(path)

    def resize_request(self, path: str, size: int) -> Request:
        """Returns the request that sets a file's size, without sending it."""
        return sftp.CMD_SETSTAT, self._wire(path), attributes(st_size=size)

    def resize(self, path: str, size: int) -> Task[None]:
        reply: Reply = yield self._send(*self.resize_request(path, size))
        reply.check(path)

    def rename(self, move: Move) -> Task[None]:
        """Renames a file. SFTP's own rename should never replace, so replacing takes OpenSSH's extension."""
        paths = self._wire(move.old), self._wire(move.new)
        if move.replace:
            reply: Reply = yield self._send(sftp.CMD_EXTENDED, b"posix-rename@openssh.com", *paths)
            if reply.status != sftp.SFTP_OP_UNSUPPORTED:
                reply.check(move.new)
                return
        elif self._is_lax:
            reply = yield self._send(sftp.CMD_EXTENDED, b"hardlink@openssh.com", *paths)
            if reply.status == sftp.SFTP_OK:
                yield from self.remove(move.old)
                return
            if (yield from self.stat(move.new, follow=False)):
                raise FileExistsError(errno.EEXIST, "File exists", move.new)
        reply = yield self._send(sftp.CMD_RENAME, *paths)
        if reply.status == sftp.SFTP_OK:
            return
        existing = yield from self.stat(move.new, follow=False)
        if existing:
            if move.replace:
                raise ItemError(f"this SFTP server cannot replace {move.new} in one step", "It needs OpenSSH's server.")
            raise FileExistsError(errno.EEXIST, "File exists", move.new)
        reply.check(move.new)

    def link(self, old: str, new: str) -> Task[None]:
        reply: Reply = yield self._send(sftp.CMD_EXTENDED, b"hardlink@openssh.com", self._wire(old), self._wire(new))
        reply.check(new)

    def remove(self, path: str) -> Task[None]:
        reply: Reply = yield self._send(sftp.CMD_REMOVE, self._wire(path))
        if reply.status != sftp.SFTP_NO_SUCH_FILE:
            reply.check(path)

    def make_folder(self, path: str) -> Task[bool]:
        """Makes a folder, and returns whether it is new."""
        made = self._send(sftp.CMD_MKDIR, self._wire(path), attributes(st_mode=0o700))
        found = yield from self.stat(path, follow=True)  # mostly it is there already, so this saves a round trip
        reply: Reply = yield made
        if reply.status != sftp.SFTP_OK:
            found = found or (yield from self.stat(path, follow=True))
            if found and found.kind != "dir":
                raise OSError(errno.ENOTDIR, "Not a directory", path)
            if found is None:
                check_write(reply, path)
        elif self._is_lax:
            yield self._send(sftp.CMD_SETSTAT, self._wire(path), attributes(st_mode=0o700))
        return reply.status == sftp.SFTP_OK

    def remove_folder(self, path: str) -> Task[None]:
        if self._is_lax:
            found = yield from self.stat(path, follow=False)
            if found is None or found.kind != "dir":
                return
        yield self._send(sftp.CMD_RMDIR, self._wire(path))

    def flush(self, path: str) -> Task[None]:
        flags = sftp.SFTP_FLAG_WRITE if self._windows else sftp.SFTP_FLAG_READ
        opened: Reply = yield self._send(sftp.CMD_OPEN, self._wire(path), flags, attributes())
        if opened.kind != sftp.CMD_HANDLE:
            return  # a folder on a server that cannot open one, or a file that has gone since
        flushed = self._send(sftp.CMD_EXTENDED, b"fsync@openssh.com", opened.string())
        self._send(sftp.CMD_CLOSE, opened.string())
        reply: Reply = yield flushed
        if reply.status == sftp.SFTP_FAILURE:
            check_write(reply, path)


def attributes(**values: int | None) -> SFTPAttributes:
    made = SFTPAttributes()
    vars(made).update(values)
    return made


def times(mtime: float) -> SFTPAttributes:
    seconds = int(mtime) % (1 << 32)
    return attributes(st_atime=seconds, st_mtime=seconds)


def check_write(reply: Reply, path: str) -> Reply:
    """Checks a reply as `Reply.check` does, but takes a failure without a reason for a full disk."""
    if reply.status == sftp.SFTP_FAILURE:  # this version of the protocol has no status for a full disk
        raise OSError(errno.ENOSPC, "Writing failed on the other machine; its disk is probably full", path)
    return reply.check(path)
