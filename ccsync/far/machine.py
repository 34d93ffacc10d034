"""A machine that is reached through its own ccsync."""

import contextlib
import logging
import posixpath

from ccsync.cache import Cache
from ccsync.debug_log import LOGGER
from ccsync.errors import CcsyncError
from ccsync.far import methods
from ccsync.far.descriptions import CachedDescription
from ccsync.far.files import LinkedFiles
from ccsync.far.greeting import Introduction
from ccsync.far.inventory import LinkedInventory
from ccsync.far.link import Link
from ccsync.far.methods import Opening
from ccsync.files.private import name_for
from ccsync.files.ssh import Address, Stream
from ccsync.machine import probe
from ccsync.machine.connect import ShellMemory, doubt_about, fixed_folder
from ccsync.machine.machine import Machine
from ccsync.model.inventory import Progress
from ccsync.model.place import Place
from ccsync.model.text import plain
from ccsync.profile import Profile

log = logging.getLogger(__name__)


class FarMachine:
    opening: Opening  # from `open` on

    def __init__(
        self, stream: Stream, received: bytes, url: str, name: str, cache: Cache, stall_seconds: float
    ) -> None:
        """`received` is what has been read of the link already."""
        self.url = url
        self._name, self._address = name, Address.parse(url)
        self.label = name or self._address.host
        self.link = Link(stream, self.label, stall_seconds, received)
        self.doubt: CcsyncError | None = None  # set if its client may be using another directory
        self._cache = cache
        self._inventories: list[LinkedInventory] = []

    def open(self, told: Introduction, profile: Profile, progress: Progress) -> None:
        """Starts the link, and tells the far side which config directory to work on."""
        self.link.handle(methods.LOG, lambda said: _log(self.label, *said))
        self.link.handle(methods.START_STAGE, lambda stage: progress.start(plain(stage[0]), stage[1]))
        self.link.handle(methods.ADVANCE, progress.advance)
        self.link.start()

        answer = ShellMemory(self._address, self._cache).completed(probe.answer_in(told.shell))
        home = told.home.decode("utf-8", "surrogateescape")
        chosen = self._address.path or answer.variables.get(probe.CONFIG_DIR) or "~/.claude"
        config_dir = posixpath.normpath(posixpath.join(home, f"{chosen}/".removeprefix("~/")))
        log.debug("%s: system %s, config directory %s", self.label, answer.system, config_dir)
        base = Place("posix", home, config_dir, self.label, macos=told.macos)
        if answer.silence and not self._address.path:
            self.doubt = doubt_about(self.url, self._name, base, answer.silence)
        near = profile.machine_name
        key = name_for(near, str(profile.claude_dir))
        self.opening = Opening(base, self.url, fixed_folder(answer.variables), near, key, LOGGER.getEffectiveLevel())
        self.link.post(methods.OPEN, self.opening)

    def machine(self, progress: Progress) -> Machine:
        """Returns what SFTP would give, for a machine that has none."""
        base = self.opening.base
        files = LinkedFiles(self.link, macos=base.macos)
        machine = Machine(files, base, self.url, self._cache, progress, self.opening.fixed_folder)
        machine.doubt = self.doubt
        return machine

    def scan(self, *, transcripts_only: bool) -> LinkedInventory:
        """Returns what it holds now. The far side answers only for the newest scan."""
        descriptions = self._cache.table("descriptions", CachedDescription)
        self._inventories.append(LinkedInventory(self.link, self.url, descriptions, self._cache.folder))
        self.link.post(methods.SCAN, transcripts_only)
        return self._inventories[-1]

    def settle(self) -> None:
        """Waits until the far side has written what it was told, and lets go of the scans so far."""
        inventories, self._inventories = self._inventories, []
        if any(inventory.has_posted for inventory in inventories):
            self.link.call(methods.SETTLE, None)

    def close(self) -> None:
        with contextlib.suppress(CcsyncError):
            self.settle()
        self.link.close()


def _log(machine: str, level: int, text: str, hint: str) -> None:
    if level < logging.INFO:
        log.debug("on %s: %s", machine, text)
    else:
        log.log(min(level, logging.WARNING), "%s", text, extra={"hint": hint})
