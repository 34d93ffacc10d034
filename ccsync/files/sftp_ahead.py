"""Opens, uses and closes a file in one round trip.

OpenSSH's server takes requests in order, and gives the next file the handle that was closed last. So what follows an
OPEN can be sent before its answer has come. If the file does not open, the handle is no file's, and the rest fails too.
"""

import errno

from paramiko import sftp
from paramiko.sftp import int64

from ccsync.errors import ItemError
from ccsync.files.interface import Range, Stat, Write
from ccsync.files.sftp_channel import Channel, Reply, Task
from ccsync.files.sftp_tasks import APPEND, CREATE, Tasks, attributes, check_write, times
from ccsync.files.spool import Spool, Spooled

MOST_ITEMS, MOST_BYTES = 100, 8 << 20  # of a batch. A larger one spreads its round trips over enough work
_LISTING_REQUESTS = 400  # for a batch. Each brings 100 entries


class NeedsMore(ItemError):
    """What was sent ahead did not get to the end. The usual task will."""


class AheadTasks(Tasks):
    """Each task closes its file before it waits, so all have the same handle. No other may run among them."""

    def __init__(self, channel: Channel, windows: bool) -> None:
        super().__init__(channel, windows)
        self._handle = channel.last_closed

    def are_possible(self) -> Task[bool]:
        """Tries it on the home folder."""
        opened = []
        for _ in range(2):
            opened.append(self._send(sftp.CMD_OPENDIR, b"."))
            self._send(sftp.CMD_CLOSE, self._handle)
        for number in opened:
            reply: Reply = yield number
            if reply.kind != sftp.CMD_HANDLE or reply.string() != self._handle:
                return False
        return True

    def _confirm(self, opened: Reply, path: str) -> None:
        if opened.check(path).string() != self._handle:
            raise OSError(errno.EIO, "The SFTP server gave another handle than it did before", path)

    def list_folder(self, path: str, among: int = 1) -> Task[dict[str, Stat]]:
        opening = self._send(sftp.CMD_OPENDIR, self._wire(path))
        sent = [self._send(sftp.CMD_READDIR, self._handle) for _ in range(min(_LISTING_REQUESTS // among, 12))]
        self._send(sftp.CMD_CLOSE, self._handle)
        reply: Reply = yield opening
        if reply.status == sftp.SFTP_NO_SUCH_FILE:
            return {}
        self._confirm(reply, path)
        listing: dict[str, Stat] = {}
        for number in sent:
            reply = yield number
            if reply.status == sftp.SFTP_EOF:
                return {name: found for name, found in listing.items() if name not in (".", "..")}
            listing.update(reply.check(path).entries())
        raise NeedsMore(path)

    def read(self, wanted: Range, spool: Spool) -> Task[Spooled]:
        opening = self._send(sftp.CMD_OPEN, self._wire(wanted.path), sftp.SFTP_FLAG_READ, attributes())
        sizes = {start: min(self._chunk, wanted.end - start) for start in range(wanted.start, wanted.end, self._chunk)}
        sent = {self._send(sftp.CMD_READ, self._handle, int64(start), size): size for start, size in sizes.items()}
        self._send(sftp.CMD_CLOSE, self._handle)
        self._confirm((yield opening), wanted.path)
        chunks = []
        for number, size in sent.items():
            reply: Reply = yield number
            if reply.status == sftp.SFTP_EOF:
                break
            chunks.append(reply.check(wanted.path).string())
            if len(chunks[-1]) < size:
                if len(chunks[-1]) % 512:
                    break
                raise NeedsMore(wanted.path)  # a network disk may stop at a block
        return Spooled(spool, [spool.put(chunk) for chunk in chunks])

    def write(self, write: Write) -> Task[None]:
        flags, mode = APPEND if write.append else CREATE, 0o700 if write.executable else 0o600
        opening = self._send(sftp.CMD_OPEN, self._wire(write.path), flags, attributes(st_mode=mode))
        sent: list[int] = []
        try:
            sent += self._send_data(self._handle, 0, write.content())  # in an append, this server ignores the offset
            if write.mtime is not None:  # by its handle, so that it is not set on a file that was in the way
                sent.append(self._send(sftp.CMD_FSETSTAT, self._handle, times(write.mtime)))
        finally:
            sent.append(self._send(sftp.CMD_CLOSE, self._handle))
        self._confirm(check_write((yield opening), write.path), write.path)
        for number in sent:
            check_write((yield number), write.path)

    def flush(self, path: str) -> Task[None]:
        opening = self._send(sftp.CMD_OPEN, self._wire(path), sftp.SFTP_FLAG_READ, attributes())
        flushing = self._send(sftp.CMD_EXTENDED, b"fsync@openssh.com", self._handle)
        self._send(sftp.CMD_CLOSE, self._handle)
        reply: Reply = yield opening
        if reply.kind == sftp.CMD_HANDLE:  # or else it has gone since
            self._confirm(reply, path)
            reply = yield flushing
            if reply.status == sftp.SFTP_FAILURE:
                check_write(reply, path)
