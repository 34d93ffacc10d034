"""Notices edits in the checkouts that have had a session in the last day."""

import contextlib
import glob
import os
import time
from collections.abc import Collection, Sequence

from ccsync.endpoints.finder import Endpoints
from ccsync.errors import ITEM_ERRORS
from ccsync.files.local import LocalFiles
from ccsync.git.repository import Repository
from ccsync.model.stamps import Stamps
from ccsync.model.times import DAY
from ccsync.profile import Profile

# A look is repeated after so many times the time that it took, within these seconds.
_RARITY, _SOONEST, _LATEST = 1000, 15, 300
_GIT_SECONDS = 30
_STATUS = ("-c", "core.fsmonitor=false", "status", "--porcelain=v2", "--branch", "--no-renames", "-uall", "-z")
_FIELDS_BEFORE_PATH = {b"1": 8, b"u": 10, b"?": 1}


class Checkouts:
    def __init__(self, claude_dir: str) -> None:
        self._claude_dir = claude_dir
        self._recent: list[str] = []
        self._sessions: dict[str, str] = {}  # the last used one, by checkout
        self._carry: Sequence[str] = ()
        self._marks: dict[str, int] = {}
        self._seconds: dict[str, float] = {}  # of the quickest look, since a busy machine says nothing of the cost
        self._due = 0.0

    def edited(self, stamps: Stamps, busy: Collection[str]) -> set[str]:
        """Returns a session for each checkout that has changed, other than those that are `busy` with a turn."""
        if time.monotonic() < self._due:
            return set()
        self._due = time.monotonic() + _SOONEST
        self._choose(stamps)
        ids = set()
        for checkout, session_id in self._sessions.items():
            if session_id not in busy:
                began, mark = time.monotonic(), _mark_of(checkout, self._carry)
                self._seconds[checkout] = min(time.monotonic() - began, self._seconds.get(checkout, _LATEST))
                if mark != self._marks.get(checkout, 0):
                    ids.add(session_id)
                self._marks[checkout] = mark
        self._due = time.monotonic() + min(max(sum(self._seconds.values()) * _RARITY, _SOONEST), _LATEST)
        return ids

    def _choose(self, stamps: Stamps) -> None:
        oldest = time.time() - DAY
        recent = sorted(
            (each for each, stamp in stamps.sessions.items() if stamp.mtime > oldest), key=stamps.sessions.__getitem__
        )
        if recent == self._recent:
            return
        with Endpoints(Profile(self._claude_dir)) as endpoints:
            here = endpoints.here.scan(transcripts_only=True)
            places = dict(here.locations(set(recent)))
            excluded = here.exclusions.among(places.values())
            self._carry = endpoints.profile.config.carry
        wanted = [each for each in recent if each in places and places[each].project and places[each] not in excluded]
        self._recent, self._sessions = recent, {places[each].checkout: each for each in wanted}
        self._marks = {path: mark for path, mark in self._marks.items() if path in self._sessions}
        self._seconds = {path: seconds for path, seconds in self._seconds.items() if path in self._sessions}


def _mark_of(checkout: str, carry: Sequence[str]) -> int:
    """Returns a number that changes with the branch, the index and the files. 0 for what is no checkout."""
    files = LocalFiles()
    with contextlib.suppress(*ITEM_ERRORS):
        if os.path.exists(os.path.join(checkout, ".git")):
            status = Repository(files, checkout, "").attempt(*_STATUS, seconds=_GIT_SECONDS).output
            entries = [each for each in status.split(b"\0") if each[:1] in _FIELDS_BEFORE_PATH]
            names = [os.fsdecode(each.split(b" ", _FIELDS_BEFORE_PATH[each[:1]])[-1]) for each in entries]
            names += [name for pattern in carry for name in glob.glob(pattern, root_dir=checkout, include_hidden=True)]
            return hash((status, *files.stat([os.path.join(checkout, name) for name in names])))
    return 0
