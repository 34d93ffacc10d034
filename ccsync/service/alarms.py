"""Tells of each trouble once, and again when it is over."""

import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from ccsync.files.private import load_state, name_for, save_state
from ccsync.health.assessment import as_sentence
from ccsync.health.causes import Trouble
from ccsync.model.text import with_hint
from ccsync.service.notices import Notices

PATIENCE_SECONDS = 600  # for what may pass by itself
_OVER = {
    "backup": "the backup has caught up.",
    "hooks": "the backup works again.",
    "expiring": "the sessions that cleanup was about to delete no longer need you.",
    "remote": "{} is whole again.",
    "purge": "the purge has reached {}.",
    "drill": "{} has passed its drill.",
    "machine": "the backup of {} works again.",
    "config": "the config file can be read again, and the backup goes on.",
    "unreadable": "all sessions can be read again, and the backup goes on.",
}


class _Told(Struct):
    check: str
    subject: str
    was_on_desktop: bool


class Alarms:
    def __init__(self, notices: Notices, state: Path) -> None:
        self._notices, self._path = notices, state / "outbox" / "alarms"
        self._told = load_state(self._path, dict[str, _Told], "An alarm may be given again.") or {}
        self._first_seen: dict[str, float] = {}

    @property
    def is_quiet(self) -> bool:
        return not (self._told or self._first_seen)

    @property
    def is_in_doubt(self) -> bool:
        """Whether a trouble is being given time to pass."""
        return bool(self._first_seen)

    def has_told(self, trouble: Trouble) -> bool:
        return _topic(trouble) in self._told

    def be_patient(self) -> None:
        """The machine has woken up, and its network may take a while."""
        self._first_seen = {}

    def add(self, troubles: Sequence[Trouble]) -> None:
        for trouble in troubles:
            topic = _topic(trouble)
            waited = time.monotonic() - self._first_seen.setdefault(topic, time.monotonic())
            if topic not in self._told and (waited >= PATIENCE_SECONDS or not trouble.may_pass):
                text = with_hint(trouble.text, as_sentence(trouble.fix))
                # Without its hooks, a window shows nothing.
                on_desktop = self._notices.alarm(topic, text, on_desktop=trouble.subject in ("install", "off") or None)
                self._told[topic] = _Told(trouble.check, trouble.subject, on_desktop)
                save_state(self._path, self._told)
        self._first_seen = {topic: seen for topic, seen in self._first_seen.items() if topic not in self._told}

    def update(self, troubles: Sequence[Trouble], well: Sequence[str]) -> None:
        """Takes all the troubles that there are. `well` are the machines that have none, and have not just gone."""
        topics = set(map(_topic, troubles))
        self._first_seen = {topic: seen for topic, seen in self._first_seen.items() if topic in topics}
        for topic in self._told.keys() - topics:
            told = self._told.pop(topic)
            save_state(self._path, self._told)
            if told.check == "machine" and told.subject not in well:
                self._notices.withdraw(topic)
            else:
                text = _OVER[told.check].format(told.subject)
                self._notices.all_clear(topic, text, was_on_desktop=told.was_on_desktop)
        self.add(troubles)


def _topic(trouble: Trouble) -> str:
    return f"{trouble.check}-{name_for(trouble.subject)}"
