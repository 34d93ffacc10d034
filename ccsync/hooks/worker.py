"""The detached push. One worker pushes and at most one waits; any other only adds its session to the outbox."""

import logging
import sys
import time
from collections.abc import Collection
from pathlib import Path

from filelock import FileLock, Timeout

from ccsync.context import Context
from ccsync.debug_log import background_log
from ccsync.errors import CcsyncError, to_user_error
from ccsync.hooks.outbox import Outbox
from ccsync.machine.journal import AUTOMATIC
from ccsync.model.names import is_id
from ccsync.model.results import UNFINISHED

log = logging.getLogger("ccsync.hooks.worker")  # its own name is __main__

_QUIET_SECONDS = 1.5  # the client goes on writing after the hook has fired
_MAX_ROUNDS = 3  # a session that keeps growing is in a new turn, whose end fires the hook again


def work(claude_dir: str, remote: str, session_ids: Collection[str]) -> None:
    """Adds these sessions to the outbox, and pushes all that is in it."""
    state = Context(claude_dir).state
    outbox, next_in_line = Outbox(state), FileLock(state / "next-push.lock", mode=0o600)
    with background_log(state):
        try:
            for session_id in filter(is_id, session_ids):
                outbox.add(session_id)
            for _ in range(_MAX_ROUNDS):
                if not outbox.waiting() or not _push_once(claude_dir, remote, outbox, next_in_line):
                    return
        except Timeout:  # the worker that waits has yet to read the outbox
            return
        except (CcsyncError, OSError) as error:
            cause = to_user_error(error)
            log.exception("the push to %s failed: %s", remote, cause.message)
            outbox.note_push(remote, cause.message, cause.hint)
        except Exception as error:  # nobody sees a traceback here, so `status` must be able to tell of any failure
            log.exception("the push to %s failed", remote)
            outbox.note_push(
                remote, f"unexpected {type(error).__name__}", "`ccsync doctor` names the log that has more."
            )
        finally:
            next_in_line.release(force=True)


def _push_once(claude_dir: str, remote_name: str, outbox: Outbox, next_in_line: FileLock) -> bool:
    """Pushes what is waiting. Returns whether a session grew in the meantime."""
    next_in_line.acquire(timeout=0)
    time.sleep(_QUIET_SECONDS)
    with Context(claude_dir) as context:
        remote = context.remotes.find(remote_name)
        context.lock_pushes(remote)
        next_in_line.release()
        marks = outbox.waiting()
        if not marks:
            return False
        before = _sizes(context.claude_dir, marks)
        request = context.request(context.scope(ids=list(marks)), in_background=True)
        request = context.with_code(request, "push", remote, code=False, no_code=False, on_conflict=None)
        destination = context.destination(remote, context.open(remote), context.journal("push", AUTOMATIC))
        result = context.send(destination, request).result
    unfinished = [item for item in result.items if item.action in UNFINISHED]
    if unfinished:
        outbox.note_push(remote.label, unfinished[0].reason, unfinished[0].hint)
    else:
        outbox.note_push(remote.label)
    for session_id in marks.keys() - {item.id for item in unfinished}:
        for mark in marks[session_id]:
            mark.unlink(missing_ok=True)
    time.sleep(_QUIET_SECONDS)
    grown = [
        session_id for session_id, sizes in _sizes(context.claude_dir, marks).items() if sizes != before[session_id]
    ]
    for session_id in grown:
        outbox.add(session_id)
    return bool(grown)


def _sizes(claude_dir: Path, ids: Collection[str]) -> dict[str, list[int]]:
    projects = claude_dir / "projects"
    return {each: sorted(path.stat().st_size for path in projects.glob(f"*/{each}.jsonl")) for each in ids}


if __name__ == "__main__":
    work(sys.argv[1], sys.argv[2], sys.argv[3:])
