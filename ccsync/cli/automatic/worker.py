"""The detached push. One worker pushes and at most one waits; any other only adds its session to the outbox."""

import sys
import time
from collections.abc import Collection

from filelock import FileLock, Timeout

from ccsync.cli.automatic.outbox import Outbox
from ccsync.cli.output import Output
from ccsync.cli.run import Run
from ccsync.cli.transfers import push_to
from ccsync.errors import to_user_error
from ccsync.machine.journal import AUTOMATIC
from ccsync.model.names import is_id
from ccsync.sync.results import UNFINISHED

_QUIET_SECONDS = 1.5  # the client goes on writing after the hook has fired
_MAX_ROUNDS = 3  # a session that keeps growing is in a new turn, whose end fires the hook again


def work(claude_dir: str, remote: str, session_ids: Collection[str]) -> None:
    with Run(claude_dir, Output.silent()) as run:
        outbox = Outbox(run.state)
        for session_id in filter(is_id, session_ids):
            outbox.add(session_id)
        next_in_line = FileLock(run.state / "next-push.lock", mode=0o600)
        for _ in range(_MAX_ROUNDS):
            try:
                if not outbox.waiting() or not _push_once(run, remote, outbox, next_in_line):
                    return
            except Timeout:  # the worker that waits has yet to read the outbox
                return


def _push_once(outer: Run, remote_name: str, outbox: Outbox, next_in_line: FileLock) -> bool:
    """Tells whether a session grew in the meantime."""
    next_in_line.acquire(timeout=0)
    time.sleep(_QUIET_SECONDS)
    try:
        with Run(str(outer.claude_dir), outer.output) as run:
            remote = run.remotes.find(remote_name)
            run.lock_pushes(remote)
            next_in_line.release()
            marks = outbox.waiting()
            if not marks:
                return False
            before = _sizes(run, marks)
            request = run.request(run.scope(ids=list(marks)), code_if_any=remote.settings.code)
            result = push_to(run, remote, run.open(remote), request, run.journal("push", AUTOMATIC))
    except Exception as error:  # nobody sees a traceback here, so `status` must be able to tell of any failure
        told = to_user_error(error)
        outbox.note_push(remote_name, told.message or type(error).__name__, told.hint)
        return False
    unfinished = [item for item in result.items if item.action in UNFINISHED]
    outbox.note_push(remote.label, *next(((item.reason, item.hint) for item in unfinished), ()))
    for session_id in marks.keys() - {item.id for item in unfinished}:
        for mark in marks[session_id]:
            mark.unlink(missing_ok=True)
    time.sleep(_QUIET_SECONDS)
    grown = [session_id for session_id, sizes in _sizes(outer, marks).items() if sizes != before[session_id]]
    for session_id in grown:
        outbox.add(session_id)
    return bool(grown)


def _sizes(run: Run, ids: Collection[str]) -> dict[str, list[int]]:
    projects = run.claude_dir / "projects"
    return {each: sorted(path.stat().st_size for path in projects.glob(f"*/{each}.jsonl")) for each in ids}


if __name__ == "__main__":
    work(sys.argv[1], sys.argv[2], sys.argv[3:])
