"""Answers the client's hooks, and `/ccsync`."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from ccsync.endpoints.finder import Endpoints
from ccsync.kinds.sessions.plan import brings_new_turns
from ccsync.kinds.sessions.steps import SessionStep
from ccsync.model.text import plain, with_hint
from ccsync.profile import Profile
from ccsync.service.behind import Behind
from ccsync.service.credentials import without_the_clients
from ccsync.service.guard import Guard
from ccsync.service.handoffs import reason_to_stop_prompt
from ccsync.service.old_clients import note_hook_of_old_client
from ccsync.service.opening import Opening
from ccsync.service.outbox import Outbox
from ccsync.service.pausing import pause_text
from ccsync.service.remote_watch import RemoteWatch

if TYPE_CHECKING:
    from ccsync.service.service import Service

_QUESTIONS = ("", "permission_prompt", "elicitation_dialog")  # older clients do not say what a notification is for
_CHECK_SECONDS, _CODE_SECONDS, _PUSH_SECONDS = 3, 18, 6
_JUST_OPENED_SECONDS, _CLOCKS_DIFFER_SECONDS = 300, 2
_MAX_NOTICES = 6


class Event(Struct, frozen=True):
    """What a hook tells."""

    name: str
    session_id: str
    pid: int = 0  # of the client, unless that is an old one
    hook_pid: int = 0
    is_attended: bool = True  # unlike `claude -p`
    is_typed: bool = False  # a prompt that a person has sent, in a session that has begun
    only_guard: bool = False  # the plugin asks, and shows nothing but a reason to stop
    has_code: bool = False  # `ccsync resume` has just seen to that
    source: str = ""
    reason: str = ""
    notification_type: str = ""
    cwd: str = ""
    project: str = ""
    credentials: dict[str, str] = {}


class Answer(Struct, frozen=True):
    stop: str = ""  # why a prompt is stopped
    lines: Sequence[str] = ()  # for the user


class Events:
    """Each event has a thread of its own."""

    def __init__(self, service: "Service") -> None:
        self._service, self._guard = service, Guard(service)
        self._openings: dict[str, Opening] = {}  # those that have outlasted their hook
        self._just_opened: dict[str, tuple[str, float]] = {}  # by session: its folder, and when
        self.last_name = ""

    def answer(self, event: Event) -> Answer:
        service, self.last_name = self._service, event.name
        service.credentials.offer(
            without_the_clients(event.credentials, service.folder.claude_dir, [event.project, event.cwd])
        )
        if event.hook_pid and not event.pid:
            has_ended = event.name == "SessionEnd"
            note_hook_of_old_client(service.folder, event.hook_pid, event.session_id, has_ended=has_ended)
        if event.name == "/ccsync":
            return Answer(lines=list(map(plain, self._push_and_describe(event))))
        if event.name == "UserPromptSubmit" and (handed := service.handoffs.records.get(event.session_id)):
            return Answer(plain(reason_to_stop_prompt(handed, service.handoffs.profile)))
        # A catch-up ends the session and starts it again.
        if "resume" in (event.reason, event.source) and service.folder.reloading_mark(event.session_id):
            return Answer()
        self._schedule_push(event)
        lines: list[str] = []
        if event.name == "SessionStart":
            lines = self._on_start(event)
        elif event.name == "UserPromptSubmit" and event.is_attended and event.is_typed and service.follows:
            if self._is_code_arriving(event.session_id):
                return Answer("the code of this session is still arriving. Send the prompt again in a moment.")
            stop, warning = self._guard.judge(event.session_id, service.windows.get(event.pid))
            if stop or event.only_guard:
                return Answer(stop)
            lines = [warning] if warning else []
        if event.is_attended and event.name in ("SessionStart", "UserPromptSubmit", "Stop") and not event.only_guard:
            lines += _shortened(service.folder.take_notices(event.session_id, with_others=True))
        return Answer(lines=[plain(f"ccsync: {line}") for line in lines])

    def _schedule_push(self, event: Event) -> None:
        is_question = event.name == "Notification" and event.notification_type in _QUESTIONS
        if event.name == "Stop":
            self._service.pusher.note_turn(event.session_id)
            if window := self._service.windows.get(event.pid):
                window.note_turn()
        self._service.note_hook(event.session_id if is_question or event.name in ("Stop", "SessionEnd") else "")

    def _on_start(self, event: Event) -> list[str]:
        service, session_id = self._service, event.session_id
        if service.is_paused:
            return [text] if event.is_attended and (text := pause_text(service.folder)) else []
        if event.source not in ("startup", "resume"):
            return []
        service.credentials.allow_another_try(is_asked_for=False)
        service.puller.look_for_projects()
        service.try_again()
        if not service.follows:
            return self._warn_without_following(session_id) if event.source == "resume" else []
        if event.is_attended:
            self._just_opened = {**self._still_just_opened(), session_id: (event.project or event.cwd, time.time())}
        if event.source == "startup":
            return []
        news, lines = service.check(session_id, _CHECK_SECONDS), []
        if not event.has_code:
            opening = Opening(
                service, session_id, event.pid, is_online=not (news or service.news).error and news is not None
            )
            opening.start()
            lines = opening.wait(_CODE_SECONDS) or []
            if opening.is_alive():
                self._openings[session_id] = opening
        behind = news.behind.get(session_id) if news else None
        if behind and event.pid not in service.windows:
            lines.append(_behind_text(behind, session_id, "If they do not appear"))
        return lines

    def _warn_without_following(self, session_id: str) -> list[str]:
        watch = RemoteWatch(self._service.folder.claude_dir, self._service.connection(), lambda: None)
        watch.start()
        news = watch.check(session_id, _CHECK_SECONDS)
        watch.stop()
        behind = news.behind.get(session_id) if news else None
        return [_behind_text(behind, session_id, "To get them")] if behind else []

    def _is_code_arriving(self, session_id: str) -> bool:
        self._openings = {each: opening for each, opening in self._openings.items() if opening.is_alive()}
        return session_id in self._openings

    def _still_just_opened(self) -> dict[str, tuple[str, float]]:
        return {each: seen for each, seen in self._just_opened.items() if seen[1] > time.time() - _JUST_OPENED_SECONDS}

    def tell_of_arrivals(self, steps: Sequence[SessionStep]) -> None:
        """A window that was opened just before its project's latest session came was probably meant for that one."""
        typed = (step for step in steps if step.item.has_prompt and not step.item.outline.by_script)
        arrived = [step for step in typed if step.plan and any(map(brings_new_turns, step.plan.operations))]
        for session_id, (folder, opened) in self._still_just_opened().items() if arrived else ():
            with Endpoints(Profile(self._service.folder.claude_dir)) as endpoints:
                here = endpoints.here.scan(transcripts_only=True)
                main = here.projects.place_of(here.projects.real_paths([folder])[0]).main
                own = [each.outline.last_turn_time for each in here.sessions({session_id})]
            last_used = max([0, *(each for each in own if each < opened)])
            in_project = (step for step in arrived if step.match and step.match.place.within(main))
            newer = [step for step in in_project if last_used < step.item.active < opened + _CLOCKS_DIFFER_SECONDS]
            newest = max(newer, key=lambda step: step.item.active, default=None)
            if newest and session_id not in (newest.dest_id, newest.item.id):
                machine, title = newest.item.place.machine, newest.item.title
                text = f'{machine} has a newer session, "{title}". To open it: /resume {newest.dest_id}'
                self._service.notices.post(f"newer-{session_id}", text, session_id, is_only_for_it=True)
                self._just_opened.pop(session_id, None)

    def _push_and_describe(self, event: Event) -> list[str]:
        service, session_id = self._service, event.session_id
        if service.is_paused:
            return [pause_text(service.folder) or "`ccsync init` is at work."]
        with Endpoints(Profile(service.folder.claude_dir)) as endpoints:
            label, here = endpoints.find(service.installed.remote or None).label, endpoints.here.scan()
            places = [place for _, place in here.locations({session_id})]
            if here.exclusions.among(places):
                return ["The config's `exclude` covers this project, so it is neither pushed nor followed."]
            if not places:
                return [f"This session has no turn yet. Each will be pushed to {label}."]
            service.credentials.allow_another_try(is_asked_for=True)
            lines = [self._push(session_id, label, Outbox(endpoints.profile.state)), self._standing(event)]
            return lines + [f"It is {each.text}." for each in endpoints.here.open_elsewhere(None).get(session_id, ())]

    def _push(self, session_id: str, label: str, outbox: Outbox) -> str:
        self._service.push_soon([session_id])
        self._service.try_again()
        if not self._service.pusher.wait_for(session_id, _PUSH_SECONDS):
            return f"Still pushing to {label}, in the background."
        if reason := self._service.pusher.left_out.get(session_id):
            return f"This session is not pushed: {reason}"
        last = outbox.last_push()
        if last and last.error:
            return f"The push to {label} failed: {with_hint(last.error, last.hint)}"
        return f"Pushed to {label}."

    def _standing(self, event: Event) -> str:
        if not self._service.follows:
            return "Following is turned off in the config."
        news, window = self._service.check(event.session_id, _CHECK_SECONDS), self._service.windows.get(event.pid)
        if news is None or news.error:
            return "Could not check for newer turns."
        behind = news.behind.get(event.session_id)
        if behind is None:
            return "No other machine has newer turns."
        newer = f"{behind.machine} has newer turns of this session."
        if window is None:
            return f"{newer} To get them, quit and run `ccsync resume {event.session_id[:8]}`."
        return f"{newer} This window catches up {f'when it can, but {window.obstacle}' if window.obstacle else 'now.'}"


def _behind_text(behind: Behind, session_id: str, when: str) -> str:
    return (
        f"{behind.machine} has newer turns of this session. {when}, quit and run `ccsync resume {session_id[:8]}`. "
        "If you go on here, both ways are kept."
    )


def _shortened(notices: list[str]) -> list[str]:
    more = len(notices) - _MAX_NOTICES
    return [*notices[:_MAX_NOTICES], f"And {more} more; see `ccsync status --all`."] if more > 0 else notices
