"""What the background has to tell the user. A window shows it at once, or with its next prompt."""

import logging
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from ccsync.files.private import load_state, name_for, save_state
from ccsync.kinds.base import lines_of
from ccsync.model.results import NOTHING_DONE, UNFINISHED, Note, Outcome, Result
from ccsync.model.text import in_folder, names_text, plain, with_hint
from ccsync.service.desktop import notify
from ccsync.service.folder import Notice, ServiceFolder
from ccsync.transfer.plan import Plan
from ccsync.transfer.to_machine import MachinePlan

_MAX_TOLD = 200


class Notices(logging.Handler):
    """As a handler it takes the warnings that have a `topic`. Those are given only once, so the log is not enough."""

    def __init__(self, folder: ServiceFolder, state: Path, has_window: Callable[[], bool] = lambda: True) -> None:
        super().__init__(logging.WARNING)
        self._has_window = has_window
        self._folder, self._told = folder, state / "told"

    def emit(self, record: logging.LogRecord) -> None:
        if topic := getattr(record, "topic", ""):
            self.post(topic, record.getMessage())

    def post(self, topic: str, text: str, session_id: str = "", *, is_only_for_it: bool = False) -> None:
        """It takes the place of one with that topic which has not been shown yet."""
        self._folder.post_notice(topic, Notice(plain(text), session_id, is_only_for_it))

    def post_once(self, text: str, topic: str = "") -> None:
        """Posts a text unless it has been posted before."""
        told, key = load_state(self._told, list[str], "A notice may be shown again.") or [], name_for(text)
        if key not in told:
            save_state(self._told, [*told, key][-_MAX_TOLD:])
            self.post(topic or key, text)

    def alarm(self, topic: str, text: str, session_id: str = "", *, on_desktop: bool | None = None) -> bool:
        """Tells that the backup has stopped. Returns whether it did so on the desktop too, as with no window open."""
        self.post(topic, text, session_id)
        if on_desktop is None:
            on_desktop = not self._has_window()
        if on_desktop:
            _on_desktop(text)
        return on_desktop

    def all_clear(self, topic: str, text: str, session_id: str = "", *, was_on_desktop: bool) -> None:
        """Tells that an alarm is over, wherever the user may have seen it."""
        was_in_window = not self.withdraw(topic)
        if was_on_desktop and not self._has_window():
            _on_desktop(text)
        if was_in_window or (was_on_desktop and self._has_window()):
            self.post(topic, text, session_id)

    def withdraw(self, topic: str) -> bool:
        return self._folder.withdraw_notice(topic)


def _on_desktop(text: str) -> None:
    threading.Thread(target=notify, args=[plain(text)], daemon=True, name="notification").start()


def note_text(note: Note) -> str:
    return " ".join(filter(None, [note.text, "; ".join(note.details) + "." * bool(note.details), *note.commands]))


def outcome_text(item: Outcome) -> str:
    return f"{item.title or item.id or 'a file'}: {with_hint(item.reason, item.hint)}"


def warnings_in(result: Result) -> list[str]:
    """Returns what the user must hear of a transfer that nobody has watched, though nothing has failed."""
    texts = [note_text(note) for note in result.notes if note.is_warning]
    for item in (each for each in result.items if each.fork):
        ways = " and ".join(f"/resume {branch.id}" for branch in item.fork)
        texts.append(f'"{item.title}" has gone on in two ways. Both are kept: {ways}')
    return texts


def lines_for_window(results: Iterable[Result]) -> list[str]:
    """Returns what an open window says of the pulls for its session, apart from the turns.

    The client keeps these lines in the transcript, so one that has a command names the machine that it is for.
    """
    lines = []
    for result in results:
        for item in (each for each in result.items if each.kind != "session"):
            where = f" on {result.destination}" if item.hint else ""
            if item.action in UNFINISHED:
                lines.append(f"Skipped {item.title or 'a file'}{where}: {with_hint(item.reason, item.hint)}")
            elif item.kind == "code" and (item.reason or item.action not in NOTHING_DONE):
                action = item.action.replace("-", " ")
                lines.append(f"Code {action}{where}: {with_hint(item.reason or item.title, item.hint)}")
        lines += map(note_text, result.notes)
    return [plain(line) for line in dict.fromkeys(lines)]


def consent_texts(plan: Plan) -> dict[str, str]:
    """Returns what waits for consent and the command that asks for it, by its project. "" stands for no project."""
    if not isinstance(plan, MachinePlan):
        return {}
    waiting: dict[str, list[str]] = {}
    for step in (each for each in plan.steps if each.item.kind != "code"):
        project = step.match.place.main if step.match else ""
        waiting.setdefault(project, []).extend(lines_of(plan.transfer.consent.unanswered(step.runs)))
    rerun = plan.request.rerun
    command, texts = replace(rerun, sessions=(), options=["--setup", "--no-code", *rerun.options]).line(), {}
    for project, lines in waiting.items():
        if lines:
            line = in_folder(rerun.style, project, command) if project else command
            texts[project] = (
                f"Set-up from another machine waits for your consent, since it would run by itself: "
                f"{names_text(lines, 3)}. In a terminal, this shows it and asks: {line}"
            )
    return texts
