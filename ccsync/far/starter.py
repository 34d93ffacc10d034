"""Starts the ccsync on another machine, if it has one that is the same as this one."""

import contextlib
import logging
import os
import posixpath
import shlex
import time

from msgspec import Struct

from ccsync.cache import Cache
from ccsync.debug_log import LOGGER
from ccsync.far import methods
from ccsync.far.greeting import GREETING, fingerprint
from ccsync.far.link import Link
from ccsync.far.machine import FarMachine
from ccsync.far.methods import Opening
from ccsync.files.connect import connect
from ccsync.files.private import name_for
from ccsync.files.ssh import Address, Connection, Stream
from ccsync.machine import probe
from ccsync.machine.connect import Login, ShellMemory, doubt_about, fixed_folder
from ccsync.model.inventory import Progress
from ccsync.model.place import Place
from ccsync.model.text import plain
from ccsync.profile import Profile

log = logging.getLogger(__name__)

SFTP_ONLY = "CCSYNC_SFTP_ONLY"
_TRY_AGAIN_SECONDS = 3600
_MAX_NOISE = 1 << 20  # what start-up files may print before the greeting


class _LastTime(Struct):
    """What came of starting a machine's ccsync."""

    program: str = ""  # set if it worked, so that the next login need not look for it first
    refused: str = ""  # otherwise the fingerprint that it did not take
    time: float = 0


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

    def begin(self) -> None:
        """Starts the ccsync that worked there last time, and does not wait."""
        if self._is_allowed and self._last.program and not self._begun:
            connection = self.enter_context(contextlib.closing(connect(self._address, self._stall_seconds)))
            self._begun = self._start(connection, self._last.program)

    def start_as_last_time(self) -> FarMachine | None:
        """Finishes what `begin` begins. It needs no SFTP login."""
        self.begin()
        return self._link_to(self._begun, self._last.program) if self._begun else None

    def start_after(self, login: Login) -> FarMachine | None:
        """Starts the ccsync that an SFTP login has found."""
        program = login.answer.ccsync
        if not self._is_allowed:
            why = f"{SFTP_ONLY} is set"
        elif not program:
            why = "no ccsync was found there"
        elif far := self._try(login.connection, program):
            return far
        else:
            again = time.strftime("%H:%M", time.localtime(self._last.time + _TRY_AGAIN_SECONDS))
            why = f"{program} there is another version, or does not start. It is tried again from {again}"
        log.debug("%s is reached over SFTP, since %s", login.machine.label, why)
        return None

    def _try(self, connection: Connection, program: str) -> FarMachine | None:
        """Starts a ccsync that was found there, unless it has refused this one lately."""
        is_recent = abs(time.time() - self._last.time) < _TRY_AGAIN_SECONDS
        if is_recent and self._last.refused == name_for(program, fingerprint()):
            return None
        return self._link_to(self._start(connection, program), program)

    def _start(self, connection: Connection, program: str) -> Stream:
        questions = probe.script(interactive=ShellMemory(self._address, self._cache).is_worth_starting)
        words = [program, "serve", fingerprint(), str(self._stall_seconds), str(probe.SECONDS), questions]
        return self.enter_context(contextlib.closing(connection.open_stream(shlex.join(words), may_be_silent=False)))

    def _link_to(self, stream: Stream, program: str) -> FarMachine | None:
        """Returns None if the program is gone, or is another version."""
        label = self._name or self._address.host
        received = _after_greeting(stream)
        if received is None:
            failure = stream.failure()
            stream.close()
            if failure:
                raise failure
            log.debug("%s on %s is gone, or is not the same as this ccsync", program, label)
            self._remember(_LastTime(refused=name_for(program, fingerprint()), time=time.time()))
            return None
        log.debug("%s is reached through its own ccsync, %s", label, program)
        self._remember(_LastTime(program))
        link = Link(stream, label, self._stall_seconds, received)
        self.callback(link.close)
        far = FarMachine(link, self._url, self._cache)
        link.handle(methods.LOG, lambda said: _log(label, *said))
        link.handle(methods.START_STAGE, lambda stage: self._progress.start(plain(stage[0]), stage[1]))
        link.handle(methods.ADVANCE, self._progress.advance)
        link.start()
        self._open_directory(far)
        return far

    def _open_directory(self, far: FarMachine) -> None:
        told = far.link.call(methods.INTRODUCE, None)
        answer = ShellMemory(self._address, self._cache).completed(probe.answer_in(told.shell))
        chosen = self._address.path or answer.variables.get(probe.CONFIG_DIR) or "~/.claude"
        config_dir = posixpath.normpath(posixpath.join(told.home, f"{chosen}/".removeprefix("~/")))
        log.debug("%s: system %s, config directory %s", far.label, answer.system, config_dir)
        base = Place("posix", told.home, config_dir, far.label, macos=told.macos)
        if answer.silence and not self._address.path:
            far.doubt = doubt_about(self._url, self._name, base, answer.silence)
        near = self._profile.machine_name
        key = name_for(near, str(self._profile.claude_dir))
        opening = Opening(base, self._url, fixed_folder(answer.variables), near, key, LOGGER.getEffectiveLevel())
        far.link.post(methods.OPEN, opening)

    def _last_time(self) -> _LastTime:
        return self._table.get() or _LastTime()

    def _remember(self, last: _LastTime) -> None:
        if last != self._last:
            self._last = last
            self._table.put(last)


def _after_greeting(stream: Stream) -> bytes | None:
    """Reads up to the greeting, and returns what came after it. None if there is none."""
    said = b""
    while GREETING not in said:
        chunk = stream.read()
        if not chunk or len(said) > _MAX_NOISE:
            return None
        said += chunk
    stream.established()
    return said.partition(GREETING)[2]


def _log(machine: str, level: int, text: str, hint: str) -> None:
    if level < logging.INFO:
        log.debug("on %s: %s", machine, text)
    else:
        log.log(min(level, logging.WARNING), "%s", text, extra={"hint": hint})
