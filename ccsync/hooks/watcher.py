"""The one process that looks after a config directory's open sessions. It ends after the last client."""

import contextlib
import logging
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from filelock import FileLock, Timeout

from ccsync.debug_log import background_log
from ccsync.files.local import LocalFiles
from ccsync.hooks.board import WATCHER_LOCK, Board, Installed, detach
from ccsync.hooks.follower import Follower
from ccsync.hooks.outbox import Outbox
from ccsync.hooks.schedule import PushSchedule
from ccsync.hooks.switchboard import Switchboard
from ccsync.machine.liveness import Client, Registry
from ccsync.machine.sync_state import FOLLOWING
from ccsync.model.names import is_id
from ccsync.model.place import Place, style_of
from ccsync.model.times import DAY
from ccsync.profile import Profile

log = logging.getLogger("ccsync.hooks.watcher")  # its own name is __main__

_TICK_SECONDS = 1
_ASLEEP_SECONDS = 5  # a tick that took longer was spent asleep
_HUNG_SECONDS = 10
_LINGER_SECONDS = 2  # a client registers itself a moment after its first hook
_ASKED_SECONDS = 60  # for this long a session is followed that was asked about, but is not in the registry
_THOROUGH_TICKS, _RETRY_TICKS = 5, 15


class Watcher:
    def __init__(self, board: Board, installed: Installed, state: Path, registry: Registry) -> None:
        self._board, self._installed, self._outbox, self._registry = board, installed, Outbox(state), registry
        self._switchboard, self._schedule = Switchboard(), PushSchedule()
        self._follower = self._new_follower()
        self._asked: dict[str, float] = {}
        self._needed, self._was_offline = time.monotonic(), False
        self._workers: list[subprocess.Popen[bytes]] = []
        self._clients: list[Client] = []
        self._registry_stamps: object = None

    def run(self, session_id: str) -> None:
        try:
            self._board.write("watcher", self._switchboard.address)
            self._note_question(session_id)
            self._tick(0, is_thorough=True)
            self._follower.start()
            self._loop()
        finally:
            self._follower.stop()
            self._tidy_up()
            self._switchboard.close()
            self._follower.join(1)

    def _new_follower(self) -> Follower:
        return Follower(self._board, self._installed.remote, self._switchboard.wake_windows)

    def _loop(self) -> None:
        ticks, last = 0, time.time()
        while self._is_needed():
            calls = self._switchboard.wait(_TICK_SECONDS)
            busy_since, now = self._follower.busy_since, time.time()
            patience = _TICK_SECONDS if self._follower.is_offline else _HUNG_SECONDS  # the network may be back
            is_hung = busy_since and time.monotonic() - busy_since > patience
            is_stale = abs(now - last) > _ASLEEP_SECONDS or (calls.session_id and is_hung)
            ticks, last = ticks + 1, now
            is_thorough = calls.any or ticks % _THOROUGH_TICKS == 0
            if is_thorough and self._board.installed() != self._installed:
                return
            if is_stale:  # its connection will not have survived
                log.debug("connecting afresh")
                self._follower.stop()
                self._follower = self._new_follower()
            self._note_question(calls.session_id)
            if calls.session_id:
                self._follower.check_now()
            self._tick(ticks, is_thorough=is_thorough)
            if is_stale:
                self._follower.start()
            if is_stale or (calls.any and not calls.session_id):
                self._switchboard.wake_windows()

    def _is_needed(self) -> bool:
        is_answering = self._follower.busy_since is not None and self._asked
        return time.monotonic() - self._needed < (_HUNG_SECONDS if is_answering else _LINGER_SECONDS)

    def _note_question(self, session_id: str) -> None:
        if is_id(session_id):
            self._asked[session_id] = self._needed = time.monotonic()

    def _tick(self, number: int, *, is_thorough: bool) -> None:
        clients, now = self._read_clients(is_thorough), time.monotonic()
        if clients:
            self._needed = now
        windows = Counter(client.session_id for client in clients if client.is_attended and is_id(client.session_id))
        self._asked = {each: since for each, since in self._asked.items() if now - since < _ASKED_SECONDS}
        for session_id in windows:
            self._asked.pop(session_id, None)
        self._follower.follow(dict.fromkeys(self._asked, 1) | windows)

        ids = self._schedule.due(clients, now)
        is_back = self._was_offline and not self._follower.is_offline and self._follower.busy_since is None
        self._was_offline = self._follower.is_offline or (self._was_offline and not is_back)
        self._workers = [worker for worker in self._workers if worker.poll() is None]
        may_retry = number % _RETRY_TICKS == _RETRY_TICKS - 1 and not self._workers
        if ids or (is_back and self._outbox.waiting()) or (may_retry and self._outbox.has_work_due()):
            arguments = ["ccsync.hooks.worker", self._board.claude_dir, self._installed.remote, *filter(is_id, ids)]
            self._workers.append(detach(arguments))

    def _read_clients(self, is_thorough: bool) -> list[Client]:
        """Reads the registry if it has changed. Only a thorough look finds a client that has crashed."""
        try:
            with os.scandir(os.path.join(self._board.claude_dir, "sessions")) as entries:
                stamps = {entry.name: entry.stat().st_mtime_ns for entry in entries if entry.name.endswith(".json")}
        except OSError:
            stamps, is_thorough = {}, True
        if is_thorough or stamps != self._registry_stamps:
            earlier, self._registry_stamps = self._clients, stamps
            with contextlib.suppress(OSError):
                self._clients = []
                self._clients = self._registry.clients()
            if self._clients != earlier:
                self._switchboard.wake_windows()
        return self._clients

    def _tidy_up(self) -> None:
        Path(self._board.claude_dir, "ccsync", FOLLOWING).unlink(missing_ok=True)
        self._board.remove("watcher")
        for prefix in ("window-", "stopped-", "unchecked-"):
            for rest in self._board.names(prefix):
                if os.stat(self._board.path(f"{prefix}{rest}.json")).st_mtime < time.time() - DAY:
                    self._board.remove(prefix + rest)


def main(claude_dir: str, session_id: str) -> None:
    board, profile = Board(claude_dir), Profile(claude_dir)
    installed = board.installed()
    if installed is None:
        return
    with background_log(profile.state):
        try:
            with FileLock(profile.state / WATCHER_LOCK, mode=0o600, timeout=0):
                files = LocalFiles()
                registry = Registry(files, Place(style_of(files.windows), "", claude_dir, ""))
                Watcher(board, installed, profile.state, registry).run(session_id)
        except Timeout:
            _hand_over(board, session_id)
        except Exception:
            log.exception("the watcher failed")


def _hand_over(board: Board, session_id: str) -> None:
    """Passes the question to the watcher that started at the same moment."""
    for _ in range(20):
        if board.call_watcher(session_id):
            return
        time.sleep(0.05)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
    os._exit(0)  # without waiting for a remote that hangs
