"""Reaches another machine through its own ccsync if that is the same as this one, and otherwise over SFTP."""

import contextlib
import logging
import os
import posixpath
import shlex
import time
from pathlib import Path

from msgspec import Struct

from ccsync.debug_log import LOGGER
from ccsync.far import methods
from ccsync.far.greeting import GREETING, fingerprint
from ccsync.far.link import Link
from ccsync.far.methods import Opening
from ccsync.far.source import LinkedSource
from ccsync.files.connect import connect
from ccsync.files.private import cache_folder, load_cached, machine_cache, name_for, save_cached
from ccsync.files.ssh import Address, Connection, Stream
from ccsync.machine import probe
from ccsync.machine.connect import ShellMemory, doubt_about, fixed_folder, log_in
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Progress
from ccsync.model.place import Place
from ccsync.model.text import plain

log = logging.getLogger(__name__)

SFTP_ONLY = "CCSYNC_SFTP_ONLY"
_TRY_AGAIN_SECONDS = 3600
_MAX_NOISE = 1 << 20  # what start-up files may print before the greeting


class _LastTime(Struct):
    """What came of starting a machine's ccsync."""

    program: str = ""  # set if it worked, so that the next login need not look for it first
    refused: str = ""  # otherwise the fingerprint that it did not take
    time: float = 0


class Connector:
    """One run's way to one machine."""

    def __init__(self, url: str, name: str, here: Place, stall_seconds: float, progress: Progress) -> None:
        self._url, self._name, self._here, self._address = url, name, here, Address.parse(url)
        self._stall_seconds, self._progress = stall_seconds, progress
        self._path = cache_folder() / f"ccsync-on-{name_for(*map(str, self._address[:3]))}"
        self._last = load_cached(self._path, _LastTime) or _LastTime()
        self._is_allowed = os.environ.get(SFTP_ONLY, "") in ("", "0")
        self._begun: Stream | None = None

    def begin(self, stack: contextlib.ExitStack) -> None:
        """Starts the ccsync that worked there last time, and does not wait. `stack` gets what has to be closed."""
        if self._is_allowed and self._last.program and not self._begun:
            connection = stack.enter_context(contextlib.closing(connect(self._address, self._stall_seconds)))
            self._begun = self._start(connection, self._last.program, stack)

    def open(self, stack: contextlib.ExitStack) -> Machine | LinkedSource:
        """Logs in, or finishes what `begin` has begun."""
        self.begin(stack)
        if self._begun and (far := self._link_to(self._begun, self._last.program, stack)):
            return far
        machine, connection, answer = log_in(self._url, self._name, self._stall_seconds, self._progress)
        stack.callback(machine.close)
        if not self._is_allowed:
            why = f"{SFTP_ONLY} is set"
        elif not answer.ccsync:
            why = "no ccsync was found there"
        elif far := self._try(connection, answer.ccsync, stack):
            return far
        else:
            again = time.strftime("%H:%M", time.localtime(self._last.time + _TRY_AGAIN_SECONDS))
            why = f"{answer.ccsync} there is another version, or does not start. It is tried again from {again}"
        log.debug("%s is reached over SFTP, since %s", machine.label, why)
        return machine

    def _try(self, connection: Connection, program: str, stack: contextlib.ExitStack) -> LinkedSource | None:
        """Starts a ccsync that was found there, unless it has refused this one lately."""
        is_recent = abs(time.time() - self._last.time) < _TRY_AGAIN_SECONDS
        if is_recent and self._last.refused == name_for(program, fingerprint()):
            return None
        return self._link_to(self._start(connection, program, stack), program, stack)

    def _start(self, connection: Connection, program: str, stack: contextlib.ExitStack) -> Stream:
        questions = probe.script(interactive=ShellMemory(self._address).is_worth_starting)
        words = [program, "serve", fingerprint(), str(self._stall_seconds), str(probe.SECONDS), questions]
        return stack.enter_context(contextlib.closing(connection.open_stream(shlex.join(words), may_be_silent=False)))

    def _link_to(self, stream: Stream, program: str, stack: contextlib.ExitStack) -> LinkedSource | None:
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
        far = stack.enter_context(contextlib.closing(LinkedSource(link, self._url, self._cache_of_items())))
        link.handle(methods.LOG, lambda said: _log(label, *said))
        link.handle(methods.START_STAGE, lambda stage: self._progress.start(plain(stage[0]), stage[1]))
        link.handle(methods.ADVANCE, self._progress.advance)
        link.start()
        self._open_directory(far)
        return far

    def _open_directory(self, far: LinkedSource) -> None:
        told = far.link.call(methods.INTRODUCE, None)
        answer = ShellMemory(self._address).completed(probe.answer_in(told.shell))
        chosen = self._address.path or answer.variables.get(probe.CONFIG_DIR) or "~/.claude"
        config_dir = posixpath.normpath(posixpath.join(told.home, f"{chosen}/".removeprefix("~/")))
        log.debug("%s: system %s, config directory %s", far.label, answer.system, config_dir)
        base = Place("posix", told.home, config_dir, far.label, macos=told.macos)
        if answer.silence and not self._address.path:
            far.config_dir_doubt = doubt_about(self._url, self._name, base, answer.silence)
        here, level = self._here, LOGGER.getEffectiveLevel()
        key = name_for(here.machine, here.config_dir)
        far.link.post(methods.OPEN, Opening(base, self._url, fixed_folder(answer.variables), here.machine, key, level))

    def _cache_of_items(self) -> Path:
        return machine_cache(self._url) / "items"

    def _remember(self, last: _LastTime) -> None:
        if last != self._last:
            self._last = last
            save_cached(self._path, last)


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
