"""The first sync, which `init` makes in the foreground. It brings and sends what the service would."""

import contextlib
import time
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.finder import Endpoints
from ccsync.machine.journal import AUTOMATIC
from ccsync.model.request import Command
from ccsync.model.results import UNFINISHED, Result
from ccsync.service.notices import consent_texts
from ccsync.service.outbox import FullPush, Outbox
from ccsync.service.puller import pull_for_projects_here
from ccsync.service.transfers import Batch, request_of
from ccsync.transfer.to_machine import MachinePlan


class FirstSync(NamedTuple):
    pull: Result
    push: Result
    elsewhere: int  # sessions of projects that this machine does not have
    waits_for_consent: list[str]


def first_sync(endpoints: Endpoints, remote: Endpoint, *, may_ask: bool) -> FirstSync:
    here, profile, began = endpoints.here, endpoints.profile, time.time()
    ids = sorted({each.id for each in remote.scan(transcripts_only=True).locations()})
    request = request_of(Batch(ids, with_rest=True), here.scan(), remote, Command.PULL)
    pulled, homeless = pull_for_projects_here(
        here, remote, replace(request, ui=endpoints.ui, in_background=not may_ask)
    )
    assert pulled and isinstance(pulled.plan, MachinePlan)
    unplaced = {
        each for step in pulled.plan.steps if not (step.match or step.item.is_primary) for each in step.outcomes
    }
    if remote.is_store:  # the push mends what a stopped one has left, and names the rest again
        unplaced.update(each for each in pulled.result.items if each.kind == "file")
    pull = replace(pulled.result, items=[each for each in pulled.result.items if each not in unplaced])

    with remote.pushes_locked(), profile.journal("push", AUTOMATIC) as journal:
        source = here.scan_to_send(dry_run=False)
        request = request_of(Batch(None, with_code=remote.is_store, is_backup=True), source, remote, Command.PUSH)
        request = replace(
            request, ui=endpoints.ui, in_background=not may_ask, rerun=replace(request.rerun, everything=True)
        )
        push = here.send(source, remote, request, journal).result
    if not any(item.action in UNFINISHED for item in push.items):
        with contextlib.suppress(OSError):
            outbox = Outbox(profile.state)
            outbox.note_push(remote.label)
            outbox.note_full_push(FullPush(began))
    return FirstSync(pull, push, len(homeless), list(consent_texts(pulled.plan).values()))
