"""Starts the ccsync on another machine, if it has one that speaks this protocol.

A login takes as long as all imports, so this module imports the link only once one is under way.
"""

import contextlib
import logging
import os
import shlex
import time
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from ccsync.cache import Cache
from ccsync.errors import CcsyncError
from ccsync.far.greeting import GREETING, PROTOCOL, REFUSAL, Introduction
from ccsync.files.connect import connect
from ccsync.files.interface import Completed
from ccsync.files.shared_login import SharedLogin
from ccsync.files.ssh import Address, Connection, Stream
from ccsync.machine import probe
from ccsync.machine.connect import ShellMemory
from ccsync.model.inventory import Progress
from ccsync.model.text import plain
from ccsync.profile import Profile

if TYPE_CHECKING:
    from ccsync.far.machine import FarMachine

log = logging.getLogger(__name__)

SFTP_ONLY = "CCSYNC_SFTP_ONLY"
_TRY_AGAIN_SECONDS = 3600
_MAX_NOISE = 1 << 20  # what start-up files may print before the greeting
_MAX_REASON_LENGTH = 100


class _LastTime(Struct):
    """What came of starting a machine's ccsync."""

    program: str = ""  # if it worked, the next login need not look for it first
    why_not: str = ""
    time: float = 0
    protocol: int = 0  # that this one spoke


class Starter(contextlib.ExitStack):
    """One run's tries on one machine. The caller closes the `FarMachine` that it gets, and then this."""

    def __init__(self, url: str, name: str, cache: Cache, profile: Profile, progress: Progress) -> None:
        super().__init__()
        self._url = url
        self._name = name
        self._address = Address.parse(url)
        self._cache = cache
        self._profile = profile
        self._progress = progress
        self._stall_seconds = profile.config.timeout
        self._table = cache.table("far ccsync", _LastTime)
        self._last = self._last_time()
        self._is_allowed = os.environ.get(SFTP_ONLY, "") in ("", "0")
        self._begun: Stream | None = None
        self.way = ""  # how the machine is reached, and why, once that is settled

    def forget_refusal(self) -> None:
        """Has one that would not do tried again now."""
        if self._last.why_not:
            self._remember(_LastTime())

    def begin(self) -> None:
        """Starts the ccsync that worked there last time, and does not wait."""
        if self._is_allowed and self._last.program and not (self._last.why_not or self._begun):
            self._begun = self._start(self._connect(), self._last.program)

    def start_as_last_time(self) -> "FarMachine | None":
        """Finishes what `begin` begins. It needs no SFTP login."""
        self.begin()
        begun, self._begun = self._begun, None
        return self._link_to(begun, self._last.program) if begun else None

    def start_found(self, program: str, connection: Connection) -> "FarMachine | None":
        """Starts the ccsync that a login has found there, unless that has refused this one lately."""
        last = self._last
        is_recent = abs(time.time() - last.time) < _TRY_AGAIN_SECONDS and last.protocol == PROTOCOL
        if not self._is_allowed:
            why = f"{SFTP_ONLY} is set"
        elif not program:
            why = "no ccsync was found there, on the PATH or in ~/.local/bin"
        elif is_recent and last.why_not and last.program == program:
            why = last.why_not
        elif far := self._link_to(self._start(connection, program), program):
            return far
        else:
            why = self._last.why_not
        self._settle(f"over SFTP, since {why}")
        return None

    def start_without_sftp(self) -> "FarMachine | None":
        """Looks for ccsync with a login of its own, and starts it."""
        if not self._is_allowed:
            return None
        line, said = shlex.join(["sh", "-c", self._questions()]), b""
        with contextlib.closing(self._connect().open_stream(line, may_be_silent=False)) as stream:
            while len(said) < _MAX_NOISE and (chunk := stream.read()):
                said += chunk
        return self.start_found(probe.answer_in(Completed(0, said, "")).ccsync, self._connect())

    def _connect(self) -> Connection:
        connection = connect(self._address, self._stall_seconds, SharedLogin(self._cache.folder, is_owner=False))
        return self.enter_context(contextlib.closing(connection))

    def _questions(self) -> str:
        return probe.script(interactive=ShellMemory(self._address, self._cache).is_worth_starting)

    def _start(self, connection: Connection, program: str) -> Stream:
        words = [program, "serve", str(PROTOCOL), str(self._stall_seconds), str(probe.SECONDS), self._questions()]
        return self.enter_context(contextlib.closing(connection.open_stream(shlex.join(words), may_be_silent=False)))

    def _link_to(self, stream: Stream, program: str) -> "FarMachine | None":
        """Returns None if the program is gone, or will not do."""
        from ccsync.far.machine import FarMachine

        before, has_greeted, after = _read_until(stream, GREETING).partition(GREETING)
        if not has_greeted:
            failure = stream.failure()
            stream.close()
            if failure:
                raise failure
            self._remember(_LastTime(program, _why_not(program, before), time.time(), PROTOCOL))
            return None
        stream.established()
        line, _, received = _read_until(stream, b"\n", after).partition(b"\n")
        try:
            told = msgspec.json.decode(line, type=Introduction)
        except ValueError:
            unreadable = CcsyncError(
                f"{program} on {self._label} has not answered as ccsync does", f"Set {SFTP_ONLY}=1."
            )
            raise (unreadable if line.strip() else stream.failure() or unreadable) from None
        self._remember(_LastTime(program))
        self._settle(f"through its own ccsync, {plain(program)}")
        far = FarMachine(stream, received, self._url, self._name, self._cache, self._stall_seconds)
        self.callback(far.link.close)
        far.open(told, self._profile, self._progress)
        return far

    @property
    def _label(self) -> str:
        return self._name or self._address.host

    def _settle(self, way: str) -> None:
        self.way = way
        log.debug("%s is reached %s", self._label, way)

    def _last_time(self) -> _LastTime:
        return self._table.get() or _LastTime()

    def _remember(self, last: _LastTime) -> None:
        if last != self._last:
            self._last = last
            self._table.put(last)


def _read_until(stream: Stream, mark: bytes, said: bytes = b"") -> bytes:
    """Returns all that has been said once it has the mark, or no more will come."""
    while mark not in said and len(said) <= _MAX_NOISE and (chunk := stream.read()):
        said += chunk
    return said


def _why_not(program: str, said: bytes) -> str:
    reason = said.partition(REFUSAL)[2].partition(b"\n")[0].decode("utf-8", "replace")[:_MAX_REASON_LENGTH]
    if not reason:
        return plain(f"{program} there is an older version, or does not start")
    this_one = f", and this one protocol {PROTOCOL}" if "protocol" in reason else ""
    return plain(f"{program} there will not do: {reason}{this_one}")
