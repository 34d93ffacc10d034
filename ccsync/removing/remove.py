"""The steps of `rm`: find the sessions, ask once, tell the stores, and take them off this machine."""

import secrets
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.store import StoreEndpoint
from ccsync.errors import CcsyncError, NothingFound, to_user_error
from ccsync.kinds import kinds_by_name
from ccsync.kinds.removals.plan import recorded_removals
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.journal import Journal
from ccsync.model.compare import fork_id, is_fork_id
from ccsync.model.heads import best_first, descent_test, first_own_index
from ccsync.model.inventory import Inventory
from ccsync.model.items import Session, item_id
from ccsync.model.removals import KEPT_DAYS, Removal, Seen
from ccsync.model.request import Request
from ccsync.model.results import UNFINISHED, Action, Note, Outcome, Result, outcome
from ccsync.model.text import count_text, names_text, shell_line
from ccsync.removing.forget import store_code_anew
from ccsync.requesting import request_for, scope_of
from ccsync.store.store import Store
from ccsync.transfer.forgetting import tainted_notes
from ccsync.transfer.gate import Offer
from ccsync.transfer.run import conclude
from ccsync.transfer.select import id_named


class _Target(NamedTuple):
    """A session that is to go."""

    removal: Removal
    copies: list[Session]  # wherever they are, this machine's first
    forks: list[Session]  # the other sessions that share turns with it
    unseen_in: list[str]  # the stores that have later turns

    @property
    def name(self) -> str:
        return f'{self.removal.session[:8]} "{self.copies[0].title}"' if self.copies else self.removal.session[:8]


def remove_sessions(endpoints: Endpoints, names: Sequence[str], *, purge: bool, yes: bool, dry_run: bool) -> Result:
    profile, here = endpoints.profile, endpoints.here.scan_to_send(dry_run=dry_run)
    stores, unreached = _open_stores(endpoints)
    stored = [store.scan(with_removed=purge) for store in stores.values()]
    others = [*stored, *(endpoints.here.removed(names) if purge else ())]
    ids = dict.fromkeys(_id_named(here, others, name, purge=purge) for name in names)
    targets = [_target(here, others, session_id, ids.keys(), purge=purge) for session_id in ids]
    for target in targets:
        if reason := here.open_sessions.get(target.removal.session):
            raise CcsyncError(f"{target.name}: {reason.message}", reason.hint)
    if not (yes or dry_run):
        _ask(endpoints, targets, stores, purge=purge)

    request = request_for(profile, scope_of(profile, here), ui=endpoints.ui, dry_run=dry_run)
    offers = [Offer(kinds_by_name()[Removal.kind], [target.removal for target in targets])]
    failures, notes = list(unreached), list[Note]()
    with profile.journal("rm") as journal:
        # The stores go first: the session tells which checkout's code has to be stored anew.
        for endpoint, store in stores.items():
            try:
                failures += _tell_store(endpoints, endpoint, here, targets, offers, request, journal)
                notes += tainted_notes(store) if purge and not dry_run else []
            except (CcsyncError, OSError) as error:
                failures.append(_unreached(endpoint, error))
        with endpoints.here.receiving(request, journal, None) as destination:
            result = conclude(destination, destination.plan(here, offers, request)).result
    for remote in endpoints.own if purge and not dry_run else ():
        if any(each.kind == "store" and each.title == remote.label for each in failures):
            remote.purge_mark.touch(0o600)
    told = {item.id for item in result.items}
    items = [*result.items, *(_outcome(target) for target in targets if target.removal.session not in told), *failures]
    notes = [*result.notes, *_what_follows(endpoints, targets, stores, purge=purge), *notes]
    places = names_text([here.label, *(endpoint.label for endpoint in stores)])
    return Result("purging" if purge else "removing", places, dry_run, items, notes)


def _open_stores(endpoints: Endpoints) -> tuple[dict[StoreEndpoint, Store], list[Outcome]]:
    """Returns the stores that can be reached, and an outcome for each of the others."""
    stores: dict[StoreEndpoint, Store] = {}
    unreached = []
    for endpoint in {each.key: each for each in [endpoints.local, *endpoints.own]}.values():
        try:
            if isinstance(endpoint, StoreEndpoint) and not endpoint.open().is_stand_in:
                stores[endpoint] = endpoint.open()
        except (CcsyncError, OSError) as error:
            unreached.append(_unreached(endpoint, error))
    return stores, unreached


def _unreached(endpoint: Endpoint, error: Exception) -> Outcome:
    hint = f"`{shell_line(endpoint.profile.style, 'ccsync', 'push', endpoint.as_argument, '--all')}` finishes it there."
    return Outcome("store", "", endpoint.label, "skipped", reason=to_user_error(error).message, hint=hint)


def _id_named(here: MachineInventory, others: Sequence[Inventory], name: str, *, purge: bool) -> str:
    """A purge also takes a session of which only prompts are left, or nothing that could tell its name."""
    try:
        return id_named([here, *others], name)
    except NothingFound:
        removed = {each.session for each in recorded_removals(here) if not each.is_lifted}
        known = {*removed, *here.history.session_ids()} if purge else removed
        found = [each for each in known if len(name) >= 8 and each.startswith(name)]
        if len(found) == 1 and not purge:
            raise NothingFound(
                f"{name} has been removed already", f"`ccsync rm {found[0][:8]} --purge` deletes it for good."
            ) from None
        if len(found) != 1:
            raise
        return found[0]


def _target(
    here: MachineInventory, others: Sequence[Inventory], session_id: str, going: Collection[str], *, purge: bool
) -> _Target:
    own = here.sessions({session_id})
    own += here.conflict_copies(own)
    elsewhere = {source.label: source.sessions({session_id}) for source in others}
    stored = [copy for source in others for copy in source.sessions({session_id})]
    # Where this machine has no copy, the user has named what the stores have.
    seen = best_first(own or stored).get(session_id, [])
    related = _related(here, others, seen[0]) if seen else []
    forks = [each for each in related if descent_test(session_id, seen[0].outline)(each)]
    origins = [each.id for each in related if descent_test(each.id, each.outline)(seen[0])]
    inherited = first_own_index(session_id, seen[0].outline) if seen else None
    is_fork = inherited is not None and fork_id(seen[0].outline.turn_id(inherited)) == session_id
    # A machine that has not heard of a fork still has its turns under this id. They go on in the fork.
    turns = [Seen.of(each.outline) for each in (*seen, *forks)]
    if record := here.session_records.get(session_id):
        turns.append(Seen(record.turns))
    earlier = [each for each in recorded_removals(here) if each.session == session_id and not each.is_lifted]
    removal = Removal(
        id=item_id(Removal.kind, secrets.token_hex(16)),
        place=here.base,
        files={},
        session=session_id,
        time=time.time(),
        seen=tuple(dict.fromkeys([*turns, *(each for known in earlier for each in known.seen)])),
        inherited=inherited or 0,
        earlier_ids=tuple(dict.fromkeys(origins)) if is_fork else (),
        slugs=tuple(
            {slug for each in (*own, *stored) for slug in each.outline.slugs}.union(*(each.slugs for each in earlier))
        ),
        is_purge=purge,
    )
    unseen_in = [label for label, copies in elsewhere.items() if not all(map(removal.covers, copies))]
    return _Target(removal, [*own, *stored], [each for each in related if each.id not in going], unseen_in)


def _related(here: MachineInventory, others: Sequence[Inventory], session: Session) -> list[Session]:
    """Returns the other sessions that begin with the same turn: forks, and what /branch has made."""
    folders = {place.folder for _, place in here.locations({session.id})}
    beside = {each.id for each in here.locations() if each.place.folder in folders or is_fork_id(each.id)}
    found = [*here.sessions(beside), *(each for source in others for each in source.sessions())]
    first = session.outline.turn_id(0)
    return [each for each in found if each.id != session.id and first and each.outline.turn_id(0) == first]


def _ask(endpoints: Endpoints, targets: Sequence[_Target], stores: Collection[StoreEndpoint], *, purge: bool) -> None:
    if not endpoints.ui.can_ask:
        hint = "Add --yes, or see with --dry-run what would go."
        raise CcsyncError(
            f"nobody is there to agree that {names_text([each.name for each in targets])} should go", hint
        )
    lines = []
    for target in targets:
        turns = count_text(max((each.outline.turns for each in target.copies), default=0), "turn")
        project = target.copies[0].place.project if target.copies else ""
        lines.append(f"{target.name}, {turns}" + (f", in {project}" if project else ""))
        lines += [f"  {_unseen_text(target, purge=purge)}"] if target.unseen_in else []
    where = names_text([endpoints.here.label, *(each.label for each in stores)])
    how = "for good" if purge else f"and keeps it for {KEPT_DAYS} days"
    if not endpoints.ui.confirm(f"This deletes from {where} and your other machines, {how}:", lines):
        raise CcsyncError("nothing was removed")


def _unseen_text(target: _Target, *, purge: bool) -> str:
    text = f"{names_text(target.unseen_in)} has turns of {target.removal.session[:8]} that this machine has not seen."
    if purge:
        return f"{text} They go from there too, and stay only on the machine that took them."
    return f"{text} With those it stays, and comes back. Remove it again after a pull."


def _tell_store(
    endpoints: Endpoints,
    endpoint: StoreEndpoint,
    here: MachineInventory,
    targets: Sequence[_Target],
    offers: Sequence[Offer],
    request: Request,
    journal: Journal,
) -> list[Outcome]:
    """Returns what did not go through."""
    if not request.dry_run:
        endpoint.lock_pushes()
    store = endpoint.open()
    has = {session.id for session in store.scan().sessions()}
    items = endpoints.here.send(here, endpoint, request, journal, offers).result.items
    # The store may have had a fork's turns only under the id that goes.
    forks = {
        each.id for target in targets if target.removal.session in has for each in target.forks if is_fork_id(each.id)
    }
    if forks := (forks & here.listing.transcripts.keys()) - has:
        by_id = replace(request, scope=replace(request.scope, ids=sorted(forks)))
        later = endpoints.here.scan()
        items += endpoints.here.send(later, endpoint, by_id, journal).result.items
    if not request.dry_run and targets[0].removal.is_purge:
        own = here.sessions({target.removal.session for target in targets})
        items += store_code_anew(endpoints, endpoint, here, own, journal)
    return [item for item in items if item.action in UNFINISHED]


def _outcome(target: _Target) -> Outcome:
    """Returns that of a session which this machine did not have."""
    action: Action = "purged" if target.removal.is_purge else "removed"
    return (
        outcome(target.copies[0], action)
        if target.copies
        else Outcome(Session.kind, target.removal.session, "", action)
    )


def _what_follows(
    endpoints: Endpoints, targets: Sequence[_Target], stores: dict[StoreEndpoint, Store], *, purge: bool
) -> list[Note]:
    notes = [Note(_unseen_text(target, purge=purge)) for target in targets if target.unseen_in]
    machines = {name for store in stores.values() for name in store.catalog.total.machines()}
    machines = machines.union(each.label for each in endpoints.own if not each.is_store) - {endpoints.here.label}
    others = "other machine" + (f" ({names_text(machines)})" if machines else "")
    if not purge:
        remote = next((each for each in (endpoints.default, *stores) if each), endpoints.local)
        line = shell_line(endpoints.profile.style, "ccsync", "pull", remote.as_argument, targets[0].removal.session[:8])
        text = f"Each {others} follows by itself, or at its next pull. For {KEPT_DAYS} days, this brings one back:"
        return notes if all(target.unseen_in for target in targets) else [*notes, Note(text, (line,))]
    staying = [f"each {others}, until its service or its next pull hears of it"]
    staying += [
        f'{each.id[:8]} "{each.title}", which shares turns with it' for target in targets for each in target.forks
    ]
    for endpoint in stores:
        if endpoint is not endpoints.local:
            staying.append(f"old versions that a bucket, a sync tool or a backup keeps of {endpoint.label}")
        if not endpoint.is_private and endpoint is not endpoints.local:
            staying.append(f"the trash of machines that hear of it from {endpoint.label}, which is not encrypted")
    staying.append("bundle files, memory, checkouts and their saved states, and what was sent to the model")
    return [
        *notes,
        Note(
            "If a key or password leaked, rotate it. This does not reach:",
            details=tuple(dict.fromkeys(staying)),
            is_warning=True,
        ),
    ]
