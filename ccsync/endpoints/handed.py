"""Asks another machine how a session stands that it was handed."""

import contextlib
import time

from msgspec.structs import replace

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.machine import MachineEndpoint
from ccsync.errors import CcsyncError
from ccsync.machine.guests import Guests
from ccsync.machine.handoffs import Handed, Handoffs

RETRY_SECONDS = 30
_NOTED_SECONDS = 30  # how old the time in a record may get while nothing else changes


def look_at(remote: Endpoint, records: Handoffs, handed: Handed) -> Handed | None:
    """Returns None if another machine has taken it back, which ends the handoff."""
    assert isinstance(remote, MachineEndpoint)
    machine = remote.machine()
    seen = handed.seen_among(machine.registry.clients())
    if seen.state == "stopped" and handed.session_id not in Guests(machine.files, machine.base).folders():
        records.amend(handed, None)
        return None
    is_news = replace(seen, heard=handed.heard) != handed or seen.heard - handed.heard > _NOTED_SECONDS
    return seen if is_news and records.amend(handed, seen) else handed


def refresh(endpoints: Endpoints) -> None:
    """Asks each machine that was handed a session how that stands. One that does not answer is left alone a while."""
    records, silent = Handoffs(endpoints.profile.state), set()
    for handed in records.all():
        if handed.phase == "sending" or time.time() - handed.unreachable_at < 2 * RETRY_SECONDS:
            continue
        if handed.url not in silent:
            with contextlib.suppress(CcsyncError, OSError):
                look_at(endpoints.find(handed.remote), records, handed)
                continue
        silent.add(handed.url)
        records.amend(handed, replace(handed, unreachable_at=time.time()))
