"""The one assessment that `status`, `doctor`, `hooks status` and the service all go by."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ccsync.cache import Cache
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.folder_store import LOCAL, folder_of
from ccsync.endpoints.receipts import Contact, Receipts, unreadable_in
from ccsync.health.causes import Trouble, automatic_remote, projects_without_hooks, service_troubles
from ccsync.health.drill_record import Drill, DrillRecord
from ccsync.health.holdings import Holdings, compare, last_known
from ccsync.health.machines import MachineRow, machine_rows
from ccsync.health.work import Backup, Work
from ccsync.model.items import Session
from ccsync.model.presence import MAX_SILENCE, PRESENCE_CACHE, Presence
from ccsync.model.results import as_datetime
from ccsync.model.text import count_text, shell_line, with_hint
from ccsync.model.times import DAY
from ccsync.service.client import ask
from ccsync.service.folder import ServiceFolder
from ccsync.service.pausing import pause_text

OUT_OF_REACH = "out of reach"  # as the subject of a trouble
_WARNING_DAYS = 14  # before the client's cleanup, or half of its period if that is less


class Finding(Struct, frozen=True):
    """One thing that is wrong, and the command that fixes it."""

    check: str
    text: str
    fix: str


class Assessment(NamedTuple):
    backup: Backup
    machines: list[MachineRow]
    last_drill: Drill | None
    troubles: list[Trouble]

    @property
    def findings(self) -> list[Finding]:
        return [Finding(each.check, each.text, each.fix) for each in self.troubles]


def usual_remote(endpoints: Endpoints) -> Endpoint:
    """Returns the remote that is meant to have this machine's work."""
    automatic = automatic_remote(endpoints)
    if automatic not in ("", LOCAL):
        return endpoints.find(automatic)
    return next(filter(None, [endpoints.default, *endpoints.own]), endpoints.local)


def assess(endpoints: Endpoints, asked: Mapping[str, Holdings] = {}, remote: Endpoint | None = None) -> Assessment:
    """Goes by what `compare` has just found, which is given by the remotes' keys, and else by what was last known.

    `remote` is the one that `backup` is to be about, if not the usual one.
    """
    usual, here = usual_remote(endpoints), endpoints.here.scan(transcripts_only=True)
    remote, work = remote or usual, Work(here)
    remotes = {each.key: each for each in (endpoints.local, *endpoints.own, usual, remote)}
    known = _known(endpoints, remotes, asked, uses_local=endpoints.local in (usual, remote))
    meant = {usual.key, *(each.key for each in endpoints.own)}

    latest = max((each.contact for each in known.values()), key=lambda each: each.time, default=Contact())
    unreadable = dict.fromkeys([*unreadable_in(here), *latest.unreadable])
    troubles = [*(Trouble("unreadable", each.text, each.fix) for each in unreadable), *service_troubles(endpoints)]
    for key in sorted({*meant, endpoints.local.key}):
        troubles += _of_remote(remotes[key], known[key].contact if key in known else Contact())
    # Once there is anywhere else, a copy on this disk is no backup. It does outlast the client's cleanup.
    copies = [each for key, each in known.items() if key != endpoints.local.key or usual is endpoints.local]
    nowhere = work.nowhere(copies, counts_arrivals=usual is endpoints.local)
    if usual.key in known and known[usual.key].contact.knows_all:
        others = [] if usual is endpoints.local else min((each.other_missing for each in copies), key=len)
        causes = [each for each in troubles if each.check == "hooks"]
        causes += [each for each in _of_remote(usual, known[usual.key].contact) if each.check == "remote"]
        troubles[:0] = _overdue(endpoints, usual, list(nowhere.values()), others, causes)
        stores = [each for each in known.values() if each.contact.is_store]
        troubles += _expiring(endpoints, work, work.nowhere(stores, counts_arrivals=False), usual)
    machines = _machines(endpoints, [remotes[key] for key in {*meant, remote.key}], known)
    troubles += _of_others(machines, usual)
    waiting = "paused" if pause_text(ServiceFolder(endpoints.profile.claude_dir)) else ""
    machines[0] = replace(machines[0], failing=own_failure(troubles), waiting=waiting)
    backup = work.backup_in(remote, known.get(remote.key), nowhere.keys(), len(unreadable))
    return Assessment(backup, machines, DrillRecord.of(remote).last, troubles)


def own_failure(troubles: Sequence[Trouble]) -> str:
    """Returns what the other machines are to hear, if this one's backup has stopped."""
    for check in ("hooks", "backup"):
        for trouble in (each for each in troubles if each.check == check):
            return with_hint(trouble.text, as_sentence(trouble.fix))
    is_unreadable = any(each.check == "unreadable" for each in troubles)  # its path may be of an excluded project
    return "some of its sessions cannot be read. Run `ccsync doctor`." if is_unreadable else ""


def as_sentence(fix: str) -> str:
    return fix if fix.endswith(".") else f"Run `{fix}`."


def _known(
    endpoints: Endpoints, remotes: Mapping[str, Endpoint], asked: Mapping[str, Holdings], *, uses_local: bool
) -> dict[str, Holdings]:
    """Returns the holdings of these remotes, and of those that were lately pushed to by their address."""
    local, known = endpoints.local, {}
    for cache in Cache.all_of(endpoints.profile.claude_dir):
        key, holdings = cache.folder.name.partition("-")[2], last_known(Receipts(cache))
        if holdings and (key in remotes or holdings.contact.time > time.time() - MAX_SILENCE):
            known[key] = holdings
    known |= asked
    is_unknown = local.key not in known and folder_of(local.url).exists()
    if local.key not in asked and (uses_local or is_unknown):  # that needs no network
        known[local.key] = compare(endpoints.here, local)
    return known


def _overdue(
    endpoints: Endpoints, usual: Endpoint, sessions: Sequence[float], others: Sequence[float], causes: Sequence[Trouble]
) -> list[Trouble]:
    """`sessions` and `others` give for each item since when it has been nowhere else."""
    sessions, others = ([since for since in times if since < time.time() - DAY] for times in (sessions, others))
    late = sessions or others
    if not late:
        return []
    cause, fix = (causes[0].text, causes[0].fix) if causes else _other_cause(endpoints, usual)
    what = f"work in {count_text(len(late), 'session')}" if sessions else "memory or set-up"
    text = f"{what} has had no backup for {int((time.time() - min(late)) / DAY)}d: {cause}"
    return [Trouble("backup", text, fix)]


def _other_cause(endpoints: Endpoints, usual: Endpoint) -> tuple[str, str]:
    folder, style = ServiceFolder(endpoints.profile.claude_dir), endpoints.profile.style
    push_all = shell_line(style, "ccsync", "push", usual.as_argument, "--all")
    if not folder.installed():
        fix = "ccsync init" if usual is endpoints.local else f"Run `{push_all}`, or have it done by `ccsync init`."
        return "nothing here pushes by itself", fix
    if pause_text(folder):
        return "the service is paused", "ccsync pause --off"
    if ask(folder, {"ask": "status"}, 3):
        return f"{usual.label} does not have it", push_all
    for path in projects_without_hooks(endpoints.here.scan())[:1]:
        return f"the service is not running, and {path} has disableAllHooks", "ccsync init"
    return "the service is not running", "ccsync init"


def _expiring(endpoints: Endpoints, work: Work, missing: Mapping[str, float], usual: Endpoint) -> Iterator[Trouble]:
    period = work.here.settings.cleanup_days
    days = min(_WARNING_DAYS, period / 2)
    deadline = time.time() - (period - days) * DAY
    if at_risk := [each for each in work.sessions if each.id in missing and each.mtime < deadline]:
        store = next((each for each in (usual, *endpoints.own) if each.is_store), endpoints.local)
        at_risk.sort(key=lambda each: each.mtime)
        left = int(at_risk[0].mtime / DAY + period - time.time() / DAY)
        when = f"in {count_text(left, 'day')}" if left > 0 else "any time now"
        text = (
            f"Claude Code's cleanup will delete {count_text(len(at_risk), 'session')} with no copy in a store, "
            f"beginning {when}: {', '.join(map(_name, at_risk[:3]))}"
        )
        yield Trouble(
            "expiring", text, shell_line(endpoints.profile.style, "ccsync", "push", store.as_argument, "--all")
        )


def _name(session: Session) -> str:
    return f'{session.id[:8]} "{session.title[:30]}"'


def _of_remote(remote: Endpoint, contact: Contact) -> Iterator[Trouble]:
    style, label = remote.profile.style, remote.label
    if failure := contact.failure:
        yield Trouble("remote", failure.text, failure.fix, OUT_OF_REACH)
    for fault in contact.faults:
        yield Trouble("remote", fault.text, fault.fix, label, fault.may_pass)
    if remote.purge_mark.exists():
        text = f"a session that was purged here is still in {label}, since only a command that you type deletes there"
        yield Trouble("purge", text, shell_line(style, "ccsync", "push", remote.as_argument, "--all"), label)
    drill = DrillRecord.of(remote).last
    for problem in drill.problems if drill else ():
        again = shell_line(style, "ccsync", "store", "verify", remote.as_argument, "--drill")
        yield Trouble("drill", f"the last drill of {label} failed: {problem}", again, label)


def _machines(endpoints: Endpoints, remotes: Sequence[Endpoint], known: Mapping[str, Holdings]) -> list[MachineRow]:
    heard = endpoints.here.machines()
    for remote in remotes:
        heard += remote.cache.table(PRESENCE_CACHE, list[Presence]).get() or []
        if holdings := known.get(remote.key):
            heard += holdings.contact.machines
            heard += [] if remote.is_store else [Presence.by_name(remote.label, holdings.contact.time)]
    own, *others = machine_rows(heard, endpoints.profile.saved_machine_id(), endpoints.profile.machine_name)
    last_push = max((known[each.key].contact.last_push for each in remotes if each.key in known), default=0)
    return [replace(own, last_push=own.last_push or (as_datetime(last_push) if last_push else None)), *others]


def _of_others(machines: Sequence[MachineRow], usual: Endpoint) -> Iterator[Trouble]:
    for row in (each for each in machines if each.is_alarming):
        retire = shell_line(
            usual.profile.style, "ccsync", "store", "forget", usual.as_argument, f"--machine={row.name}"
        )
        fix = f"If you no longer use {row.name}, `{retire}` takes it off the list."
        yield Trouble("machine", f"the backup of {row.name} needs you, on that machine: {row.failing}", fix, row.name)
