"""Makes the nth change to a file or a store fail, or stop the run dead."""

import contextlib
import errno
import os

import pytest

from ccsync.files.local import LocalFiles
from ccsync.files.sftp import SftpFiles
from ccsync.store.fsspec_objects import FsspecObjects


class Crash(BaseException):
    """After it nothing more reaches a disk, so no clean-up can hide what a kill would leave."""


class Fault:
    def __init__(self, countdown, crash):
        self.countdown, self.crash, self.struck = countdown, crash, False

    def strikes(self):
        if self.struck and self.crash:
            raise Crash
        self.countdown -= 1
        self.struck |= self.countdown == -1
        return self.countdown == -1

    def error(self):
        if self.crash:
            raise Crash
        return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def in_batch(self, real):
        def call(files, things):
            failures = []
            for thing in things:
                if not self.strikes():
                    failures += real(files, [thing])
                    continue
                if real.__name__ == "write":
                    data = b"".join(thing.content())
                    real(files, [thing._replace(content=lambda data=data: [data[: len(data) // 2]], mtime=None)])
                failures.append(self.error())
            return failures

        return call

    def raising(self, real):
        def call(owner, things):
            for thing in things if real.__name__ != "flush" else [None] * bool(things):
                if self.strikes():
                    raise self.error()
                real(owner, things if thing is None else [thing])

        return call


@contextlib.contextmanager
def failing_at(countdown, *, crash):
    fault = Fault(countdown, crash)
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Crash):
        for kind in (LocalFiles, SftpFiles):
            for name in ("write", "rename", "truncate", "remove"):
                patch.setattr(kind, name, fault.in_batch(getattr(kind, name)))
            patch.setattr(kind, "flush", fault.raising(kind.flush))
        for name in ("put", "delete"):
            patch.setattr(FsspecObjects, name, fault.raising(getattr(FsspecObjects, name)))
        yield fault
