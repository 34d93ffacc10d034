"""Stops a prompt that was typed while its session is behind, so that the conversation does not fork."""

import time
from typing import TYPE_CHECKING, NamedTuple

from ccsync.model.presence import OpenOn, by_session
from ccsync.model.times import DAY
from ccsync.service.behind import Behind
from ccsync.service.handoffs import handoff_command
from ccsync.service.remote_watch import News
from ccsync.service.window import Window

if TYPE_CHECKING:
    from ccsync.service.service import Service

_CHECK_SECONDS = 1.7  # with the start of the hook, this keeps the delay under 2 s
_PATIENT_SECONDS = 10  # for a session that another machine has had lately
_AGAIN_SECONDS = 0.5
_BREAK_SECONDS = 600  # after a pause this long, the user may have been elsewhere, and is told again
_OTHERWISE = "Or send the prompt again to go on here; both ways are then kept."
_UNCHECKED = "could not check for newer turns. `ccsync service status` says why."


class Verdict(NamedTuple):
    stop: str = ""  # the reason
    warning: str = ""


class _Stopped(NamedTuple):
    """The user has been told how to catch up, and may go on instead."""

    turns: str
    time: float
    went_on: bool = False


class Guard:
    def __init__(self, service: "Service") -> None:
        self._service = service
        self._stopped: dict[str, _Stopped] = {}
        self._handoffs_told: dict[str, OpenOn] = {}
        self._unchecked: dict[str, float] = {}  # when a prompt last went through without a check

    def judge(self, session_id: str, window: Window | None) -> Verdict:
        self._stopped = {each: last for each, last in self._stopped.items() if last.time > time.time() - DAY}
        self._unchecked = {each: last for each, last in self._unchecked.items() if last > time.time() - _BREAK_SECONDS}
        if window:
            window.is_guarded = True
        try:
            news = self._check(session_id)
        finally:
            if window:
                window.is_guarded = False
        if reason := self._reason_if_handed_off(session_id, news or self._service.news):
            return Verdict(stop=reason)
        if reason := self._reason_to_stop(session_id, window, (news or self._service.news).behind.get(session_id)):
            return Verdict(stop=reason)
        if news and not news.error:
            self._unchecked.pop(session_id, None)
            return Verdict()
        was_told, self._unchecked[session_id] = session_id in self._unchecked, time.time()
        return Verdict(warning="" if was_told else _UNCHECKED)

    def _check(self, session_id: str) -> News | None:
        """Asks the remote. If another machine is in mid-turn, its end may be only a moment away."""
        last, deadline = self._service.news, time.monotonic() + _PATIENT_SECONDS
        is_patient = session_id in last.used_elsewhere and not last.error
        news = self._service.check(session_id, _PATIENT_SECONDS if is_patient else _CHECK_SECONDS)
        while (
            news and (behind := news.behind.get(session_id)) and behind.is_working and session_id not in self._stopped
        ):
            time.sleep(_AGAIN_SECONDS)
            later = self._service.check(session_id, deadline - time.monotonic())
            if later is None:
                break
            news = later
        return news

    def _reason_if_handed_off(self, session_id: str, news: News) -> str:
        """Another machine has handed it to a third. That one may be asleep since, so the user is told only once."""
        handoffs = self._service.handoffs
        windows = by_session(handoffs.records.without_returned(news.handed)).get(session_id, ())
        away = next((each for each in windows if each.handed_by), None)
        if away is None or self._handoffs_told.get(session_id) == away:
            return ""
        if any(each.session_id == session_id and each.is_background for each in self._service.clients):
            return ""  # this is where it was handed
        self._handoffs_told[session_id] = away
        back = handoff_command(handoffs.profile, away.machine.lstrip("-"), session_id, "--back")
        return f"this session was {away.text}. To bring it here, run `{back}`. {_OTHERWISE}"

    def _reason_to_stop(self, session_id: str, window: Window | None, behind: Behind | None) -> str:
        if window and not window.lacks(behind):
            behind = None
        if behind is None and self._service.folder.reloading_mark(session_id):
            behind = Behind("another machine", "reloading")
        if behind is None:
            self._stopped.pop(session_id, None)
            return ""
        newer = f"{behind.machine} has newer turns of this session"
        obstacle = (window and window.obstacle) or ("Claude is still at work there." if behind.is_working else "")
        if window and not obstacle:
            return f"{newer}. They appear here in a moment; then send it again."
        if stopped := self._stopped.get(session_id):
            is_same = stopped.turns == behind.turns
            has_chosen = stopped.went_on and (is_same or behind.has_diverged)
            if has_chosen or (is_same and time.time() - stopped.time < _BREAK_SECONDS):
                self._stopped[session_id] = stopped._replace(went_on=True)
                return ""
        self._stopped[session_id] = _Stopped(behind.turns, time.time())
        if window:
            return f"{newer}. This window catches up when it can, but {obstacle} {_OTHERWISE}"
        return f"{newer}. To get them, quit and run `ccsync resume {session_id[:8]}`. {_OTHERWISE}"
