"""Makes the nth change to a file or a store fail, or stop the run dead; or lets something else happen first."""

import contextlib
import errno
import itertools
import os
import threading

import pytest
from paramiko import sftp

from ccsync.files.local import LocalFiles
from ccsync.files.sftp import SftpFiles
from ccsync.files.sftp_channel import Channel
from ccsync.store.s3_backend import S3Backend

_CHANGES = ("write", "append", "link", "rename", "remove")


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
                if real.__name__ == "append":
                    real(files, [thing._replace(size=thing.size // 2, mtime=None)])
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
            for name in _CHANGES:
                patch.setattr(kind, name, fault.in_batch(getattr(kind, name)))
            patch.setattr(kind, "flush", fault.raising(kind.flush))
        for name in ("put", "delete"):
            patch.setattr(S3Backend, name, fault.raising(getattr(S3Backend, name)))
        yield fault


@contextlib.contextmanager
def before_each_step(action, *, over_sftp=False):
    """Calls `action` with the number of each step that reads or changes a file, just before it.

    Over SFTP a step is one request, and all earlier ones have been answered by then.
    """
    steps, is_inside = itertools.count(), threading.Lock()

    def step():
        if is_inside.acquire(blocking=False):  # the action may run ccsync too
            try:
                action(next(steps))
            finally:
                is_inside.release()

    def one_by_one(real):
        return lambda files, things, **options: [(step(), real(files, [thing], **options))[1][0] for thing in things]

    def send(channel, kind, *arguments, real=Channel.send, **options):
        if kind not in (sftp.CMD_CLOSE, sftp.CMD_READDIR, sftp.CMD_OPENDIR, sftp.CMD_REALPATH, sftp.CMD_READ):
            while channel._pending:
                channel._receive()
            step()
        return real(channel, kind, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        if over_sftp:
            patch.setattr(Channel, "send", send)
        for name in () if over_sftp else (*_CHANGES, "stat"):
            patch.setattr(LocalFiles, name, one_by_one(getattr(LocalFiles, name)))
        yield


def without_sftp_extensions(monkeypatch, *names):
    """Makes the real server answer as one that lacks these."""

    def send(channel, kind, *arguments, real=Channel.send, **options):
        if kind == sftp.CMD_EXTENDED and arguments[0].decode().partition("@")[0] in names:
            arguments = (b"unknown@example.com",)
        return real(channel, kind, *arguments, **options)

    monkeypatch.setattr(Channel, "send", send)
