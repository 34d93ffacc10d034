"""The daily push of everything, which makes the hooks alone a complete backup."""

import logging
import time
from collections.abc import Sequence

from filelock import FileLock, Timeout
from msgspec.structs import replace

from ccsync.endpoints.finder import Endpoints
from ccsync.errors import to_background_error
from ccsync.files.streams import batched
from ccsync.hooks.board import Board, Notice
from ccsync.hooks.outbox import FullPush, Outbox
from ccsync.machine.journal import AUTOMATIC
from ccsync.model.request import Command, SessionOptions
from ccsync.model.results import NOTHING_DONE, UNFINISHED, Outcome, Result
from ccsync.model.text import plain, with_hint
from ccsync.profile import Profile
from ccsync.requesting import request_for, scope_of, with_code

log = logging.getLogger(__name__)

_SLICE_BYTES = 64 << 20
_SLICE_SESSIONS = 500
_LASTING_FAILURES = 3


def push_everything_if_due(claude_dir: str, remote_name: str, outbox: Outbox) -> None:
    try:
        with FileLock(Profile(claude_dir).state / "full-push.lock", mode=0o600, timeout=0):
            if (last := outbox.full_push()).is_due:
                _push_and_note(claude_dir, remote_name, outbox, last)
    except Timeout:
        return


def _push_and_note(claude_dir: str, remote_name: str, outbox: Outbox, last: FullPush) -> None:
    began = time.time()
    try:
        left_out = _push_everything(claude_dir, remote_name)
    except Exception as error:
        log.exception("the push of everything failed")
        cause = to_background_error(error)
        state = replace(last, tried=began, failures=last.failures + 1, error=cause.message, hint=cause.hint)
        # If each turn's push fails as well, that has been told.
        must_tell, what = state.failures == _LASTING_FAILURES and not outbox.failures(), "keeps failing"
    else:
        state = FullPush(began, began)
        if left_out:
            first = left_out[0]
            state = replace(state, error=f"{first.title or first.id or 'a file'}: {first.reason}", hint=first.hint)
        must_tell, what = bool(left_out) and state.error != last.error, "left something out"
    outbox.note_full_push(state)
    if must_tell:
        text = f"the daily push of everything {what}: {with_hint(state.error, state.hint)}"
        Board(claude_dir).post_notice("daily", Notice(plain(text), ""))


def _push_everything(claude_dir: str, remote_name: str) -> list[Outcome]:
    """Returns what did not go. A large push goes in slices, so that the push of a turn never waits long for it."""
    planned = _push(claude_dir, remote_name, dry_run=True).items
    to_send = [item for item in planned if item.kind == "session" and item.action not in NOTHING_DONE]
    for items in batched(to_send, lambda item: item.bytes, _SLICE_BYTES, _SLICE_SESSIONS)[:-1]:
        _push(claude_dir, remote_name, [item.id for item in items])
        time.sleep(0.2)  # a worker that waits for the lock asks for it every 50 ms
    return [item for item in _push(claude_dir, remote_name).items if item.action in UNFINISHED]


def _push(claude_dir: str, remote_name: str, ids: Sequence[str] = (), *, dry_run: bool = False) -> Result:
    profile = Profile(claude_dir)
    with Endpoints(profile) as endpoints, profile.journal("push", AUTOMATIC) as journal:
        remote = endpoints.find(remote_name)
        if not dry_run:
            remote.lock_pushes()
        here = endpoints.here.scan_to_send(dry_run=dry_run)
        # Another machine is in use, so its set-up and its checkouts are not changed unasked.
        is_backup = remote.is_store and not (ids or dry_run)
        request = request_for(
            profile,
            scope_of(profile, here, everything=True, ids=ids),
            in_background=True,
            setup=is_backup,
            sessions=SessionOptions(revive=False),
            allow_secrets=dry_run,
            dry_run=dry_run,
        )
        request = with_code(request, Command.PUSH, remote, no_code=not is_backup)
        return endpoints.here.send(here, remote, request, journal).result
