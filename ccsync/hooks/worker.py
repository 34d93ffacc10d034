"""The detached push. One worker pushes and at most one waits; any other only adds its session to the outbox."""

import logging
import sys
import time
from collections.abc import Callable, Collection
from pathlib import Path

from filelock import FileLock, Timeout

from ccsync.debug_log import background_log, logging_to
from ccsync.endpoints.finder import Endpoints
from ccsync.errors import CcsyncError, Unreachable, to_background_error
from ccsync.files.private import load_state, save_state
from ccsync.hooks.board import Board, Notice
from ccsync.hooks.daily import push_everything_if_due
from ccsync.hooks.deliveries import finish_deliveries
from ccsync.hooks.outbox import Outbox
from ccsync.machine.journal import AUTOMATIC
from ccsync.model.names import is_id
from ccsync.model.request import Command
from ccsync.model.results import UNFINISHED
from ccsync.model.text import plain, with_hint
from ccsync.profile import Profile
from ccsync.requesting import request_for, scope_of, with_code, with_setup

log = logging.getLogger("ccsync.hooks.worker")  # its own name is __main__

_MAX_TOLD = 20
_QUIET_SECONDS = 1.5  # the client goes on writing after the hook has fired
_SEE_MORE = "`ccsync hooks status` shows more."
_MAX_ROUNDS = 3  # a session that keeps growing is in a new turn, whose end fires the hook again


class _NoticePoster(logging.Handler):
    """Shows the user the warnings that have a `topic`. Those are given only once, so the log is not enough."""

    def __init__(self, claude_dir: str) -> None:
        super().__init__(logging.WARNING)
        self._board = Board(claude_dir)

    def emit(self, record: logging.LogRecord) -> None:
        if topic := getattr(record, "topic", ""):
            self._board.post_notice(topic, Notice(plain(record.getMessage()), ""))


def work(
    claude_dir: str, remote: str, session_ids: Collection[str], *, after_turn: bool = False, at_once: bool = False
) -> None:
    """Adds these sessions to the outbox, pushes all that is in it, and does what else is due."""
    state = Profile(claude_dir).state
    outbox, next_in_line = Outbox(state), FileLock(state / "next-push.lock", mode=0o600)
    with background_log(state), logging_to(_NoticePoster(claude_dir)):
        for session_id in filter(is_id, session_ids):
            outbox.add(session_id, after_turn=after_turn)
        if at_once:
            _push_waiting(claude_dir, remote, outbox)
            return
        try:
            with Endpoints(Profile(claude_dir)) as endpoints:
                finish_deliveries(endpoints, Board(claude_dir), remote)
        except Exception:  # the next worker tries again, and the guard knows of both
            log.exception("what came for a closed window could not be delivered")
        try:
            for _ in range(_MAX_ROUNDS):
                if not outbox.waiting() or not _push_when_quiet(claude_dir, remote, outbox, next_in_line):
                    break
        except Timeout:  # the worker that waits has yet to read the outbox
            return
        finally:
            next_in_line.release(force=True)
        if Board(claude_dir).installed():  # the first release's hooks did not promise it
            push_everything_if_due(claude_dir, remote, outbox)


def _push_when_quiet(claude_dir: str, remote: str, outbox: Outbox, next_in_line: FileLock) -> bool:
    """Pushes what is waiting. Returns whether a session grew in the meantime."""
    next_in_line.acquire(timeout=0)
    time.sleep(_QUIET_SECONDS)
    before: dict[str, list[int]] = {}

    def on_turn() -> None:
        next_in_line.release()
        before.update(_sizes(claude_dir, outbox.waiting()))

    if not _push_waiting(claude_dir, remote, outbox, on_turn):
        return False
    time.sleep(_QUIET_SECONDS)
    grown = [session_id for session_id, sizes in _sizes(claude_dir, before).items() if sizes != before[session_id]]
    for session_id in grown:
        outbox.add(session_id)
    return bool(grown)


def _push_waiting(
    claude_dir: str, remote_name: str, outbox: Outbox, on_turn: Callable[[], None] = lambda: None
) -> bool:
    """Pushes what is in the outbox, and notes how that went. Returns whether the push ran to its end.

    `on_turn` is called once no other push is in the way.
    """
    label, marks = remote_name, outbox.waiting()
    try:
        profile = Profile(claude_dir)
        with Endpoints(profile) as endpoints, profile.journal("push", AUTOMATIC) as journal:
            remote = endpoints.find(remote_name)
            label = remote.label
            remote.lock_pushes()
            on_turn()
            if not (marks := outbox.waiting()):
                return False
            here = endpoints.here.scan_to_send(dry_run=False, care="quick")
            request = request_for(profile, scope_of(profile, here, ids=list(marks)), in_background=True)
            result = endpoints.here.send(
                here, remote, with_code(with_setup(request, remote), Command.PUSH, remote), journal
            ).result
            waiting = [item for item in result.items if item.kind == "code" and item.action == "left-out" and item.hint]
            doubts = [remote.doubt] if remote.doubt else []
            _tell_once(profile, doubts + [CcsyncError(item.reason, item.hint) for item in waiting])
    except Exception as error:  # nobody sees a traceback here, so `status` must be able to tell of any failure
        cause = to_background_error(error)
        log.exception("the push to %s failed: %s", label, cause.message)
        _note(claude_dir, outbox, label, cause, marks)
        return False
    unfinished = [item for item in result.items if item.action in UNFINISHED]
    _note(
        claude_dir, outbox, label, CcsyncError(unfinished[0].reason, unfinished[0].hint) if unfinished else None, marks
    )
    for session_id in marks.keys() - {item.id for item in unfinished}:
        for mark in marks[session_id]:
            mark.unlink(missing_ok=True)
    return True


def _tell_once(profile: Profile, doubts: list[CcsyncError]) -> None:
    """Tells of what is no failure, and that the user should know all the same."""
    path = profile.state / "told"
    told = (load_state(path, list[str], "A notice may be shown again.") or []) if doubts else []
    if new := [doubt for doubt in doubts if doubt.message not in told]:
        save_state(path, [*told, *(doubt.message for doubt in new)][-_MAX_TOLD:])
        text = " ".join(with_hint(doubt.message, doubt.hint) for doubt in new)
        Board(str(profile.claude_dir)).post_notice("doubt", Notice(plain(text), ""))


def _note(claude_dir: str, outbox: Outbox, label: str, error: CcsyncError | None, marks: dict[str, list[Path]]) -> None:
    """Notes how a push went. The user is told when pushes keep failing, and when that is over."""
    board, failures, text = Board(claude_dir), outbox.failures(), ""
    if error is None:
        outbox.note_push(label)
        if failures and failures.was_told and not board.remove("notice-push"):
            text = "the automatic push works again."
    else:
        paths = [] if isinstance(error, Unreachable) else [path for found in marks.values() for path in found]
        if outbox.note_push(label, error.message, error.hint, paths):
            text = f"the push to {label} keeps failing: {with_hint(error.message, error.hint or _SEE_MORE)}"
    if text:
        newest = max(marks, key=lambda each: max(_mtimes(claude_dir, each), default=0), default="")
        board.post_notice("push", Notice(plain(text), newest))


def _mtimes(claude_dir: str, session_id: str) -> list[float]:
    return [path.stat().st_mtime for path in Path(claude_dir, "projects").glob(f"*/{session_id}.jsonl")]


def _sizes(claude_dir: str, ids: Collection[str]) -> dict[str, list[int]]:
    projects = Path(claude_dir, "projects")
    return {each: sorted(path.stat().st_size for path in projects.glob(f"*/{each}.jsonl")) for each in ids}


if __name__ == "__main__":
    _ids = [word for word in sys.argv[3:] if not word.startswith("--")]
    work(sys.argv[1], sys.argv[2], _ids, after_turn="--turn" in sys.argv, at_once="--now" in sys.argv)
