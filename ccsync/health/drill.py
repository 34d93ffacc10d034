"""The drill: reads a share of a store with nothing cached, restores a sample from it, and mends what it can."""

import contextlib
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from ccsync.cache import Cache
from ccsync.endpoints.store import StoreEndpoint
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import CcsyncError, Refused, Unreachable, to_user_error
from ccsync.files.interface import remove_tree
from ccsync.files.local import LocalFiles
from ccsync.files.locks import locked
from ccsync.files.private import own_folders_in, private_folder
from ccsync.health.assessment import as_sentence
from ccsync.health.drill_record import Drill, DrillRecord
from ccsync.health.rehearsal import rehearse
from ccsync.health.scratch_home import ScratchHome
from ccsync.machine.journal import AUTOMATIC
from ccsync.model.heads import best_first
from ccsync.model.items import Item, Session
from ccsync.model.limits import GIB, MIB
from ccsync.model.request import Command, UserInterface
from ccsync.model.results import as_datetime
from ccsync.model.text import with_hint
from ccsync.requesting import request_for, scope_of, with_code
from ccsync.store import losses
from ccsync.store.backend import Inaccessible
from ccsync.store.catalog import missed
from ccsync.store.maintenance import damaged_among
from ccsync.store.store import Store
from ccsync.store.version_list import LazyVersion
from ccsync.store.writer import StoreWriter
from ccsync.transfer.gate import Offer, let_out
from ccsync.transfer.select import select_from_here

_DRILLS_FOR_ALL, _LEAST_BYTES, _MOST_BYTES = 4, 64 * MIB, GIB
_SAMPLE_SESSIONS, _SAMPLE_BYTES = 5, 64 * MIB


def run_drill(here: ThisMachine, remote: StoreEndpoint, ui: UserInterface) -> Drill:
    """Raises if the store cannot be reached or opened."""
    record, store = DrillRecord.of(remote), remote.open()
    with _scratch(here.profile.state) as root:
        mended = _mend_log(remote, root, ui)
        losses.look_for_losses(store, store.backend.sizes("bundles"), lambda head: True, dry_run=False)
        fresh = remote.open_afresh(Cache(root / "second look"))
        listed = fresh.backend.sizes("bundles")
        sample = _sample(fresh, listed, {each.id for each in here.scan(transcripts_only=True).locations()})
        share = _share(fresh, listed, record.read_up_to)
        to_read = {
            link.id: link for link in (*share, *(each for head in sample for each in fresh.catalog.links_of(head)))
        }
        problems = _read(fresh, store, list(to_read.values()), ui)
        sample = [head for head in sample if fresh.catalog.is_sound(fresh.catalog.links_of(head))]
        own = best_first(here.scan().sessions({head.id for head in sample}))
        problems += _restore(fresh, sample, own, root, here.profile.config.timeout)

    was_lost = store.catalog.lost
    _send_again(here, remote)
    still_lost = missed(store.catalog, store.kinds)
    lost_ids = {head.id for head in still_lost}
    errors = [*fresh.log.unreadable.values(), *store.check_keys(thoroughly=False).problems]
    lost = [store.damage.lost(head) for head in still_lost]
    faults = [with_hint(each.text, as_sentence(each.fix)) for each in remote.check()]
    drill = Drill(
        store=store.label,
        time=as_datetime(time.time()),
        read=sum(link.size for link in to_read.values()),
        size=sum(link.size for link in fresh.catalog.total.versions.by_id.values()),
        restored=len(sample),
        compared=len(own),
        mended=[*mended, *(_name(head) for head in was_lost if head.id not in lost_ids)],
        lost=[*map(_text, lost), *(faults if not (lost or errors) else ())],
        problems=list(dict.fromkeys([*map(_text, errors), *problems])),
    )
    DrillRecord.after(drill, share[-1].id if share else "").save(remote)
    return drill


@contextlib.contextmanager
def _scratch(state: Path) -> Iterator[Path]:
    """It is always the same folder, so that each drill clears away what a stopped one has left."""
    root = state / "drill"
    with locked(state / "drill.lock"):
        remove_tree(LocalFiles(), str(root))
        try:
            yield private_folder(root).resolve()
        finally:
            remove_tree(LocalFiles(), str(root))


def _mend_log(remote: StoreEndpoint, root: Path, ui: UserInterface) -> list[str]:
    """Writes the entries again that the store has lost, or that no longer read, from what this machine has kept."""
    store = remote.open()
    with remote.pushes_locked():
        was_short = bool(store.gap.objects)
        StoreWriter(store).make_up_for_lost_log(ui, dry_run=False)
        was_short |= StoreWriter(store).adopt_unlogged(ui)
        written = store.log.write_again(remote.open_afresh(Cache(root / "first look")).log.unreadable)
    return ["the log"] if written or was_short else []


def _can_be_read(store: Store, link: LazyVersion, listed: dict[str, int]) -> bool:
    """What is in cold storage has been put there on purpose."""
    is_cold = f"bundles/{link.id}" in store.backend.archived
    return store.catalog.is_sound([link]) and losses.is_listed(link, listed) and not is_cold


def _share(store: Store, listed: dict[str, int], read_up_to: str) -> list[LazyVersion]:
    """Returns the versions whose turn it is."""
    links = [each for each in store.catalog.total.versions.by_id.values() if _can_be_read(store, each, listed)]
    budget = min(max(sum(link.size for link in links) / _DRILLS_FOR_ALL, _LEAST_BYTES), _MOST_BYTES)
    share = []
    for link in sorted(links, key=lambda each: (each.id <= read_up_to, each.id)):
        if budget <= 0:
            break
        share.append(link)
        budget -= link.size
    return share


def _sample(store: Store, listed: dict[str, int], ids_here: set[str]) -> list[Session]:
    """Returns some sessions by chance, those first that can be compared with this machine's."""
    sessions = [copies[0] for copies in best_first(store.scan().sessions()).values() if copies[0].outline.turns]
    random.shuffle(sessions)
    sample, room = list[Session](), _SAMPLE_BYTES
    for head in sorted(sessions, key=lambda each: each.id not in ids_here):
        if len(sample) < _SAMPLE_SESSIONS and head.size <= room:
            if all(_can_be_read(store, link, listed) for link in store.catalog.links_of(head)):
                sample.append(head)
                room -= head.size
    return sample


def _read(fresh: Store, store: Store, links: Sequence[LazyVersion], ui: UserInterface) -> list[str]:
    """Has the log say which of these are damaged. Returns why others could not be read."""
    errors = damaged_among(fresh, [link.version for link in links], ui)
    errors = damaged_among(fresh, [fresh.catalog.versions[each] for each in errors], ui)  # once may be the network
    denied = {name: error for name, error in errors.items() if isinstance(error, Inaccessible)}
    marks = losses.marks_for(store, errors.keys() - denied.keys())
    losses.note(store, marks, dry_run=False)
    losses.note(fresh, marks, dry_run=True)
    return list(map(_text, denied.values()))


def _restore(
    fresh: Store, sample: Sequence[Session], own: Mapping[str, Sequence[Session]], root: Path, timeout: float
) -> list[str]:
    problems = []
    with own_folders_in(root):
        for number, head in enumerate(sample):
            with ScratchHome(root / str(number), "project", timeout) as home:
                try:
                    problem = rehearse(fresh.scan(), head, next(iter(own.get(head.id, ())), None), home)
                except (CcsyncError, OSError) as error:
                    if isinstance(error, Unreachable | Refused):
                        raise
                    problem = f"it cannot be restored: {_text(to_user_error(error))}"
            if problem:
                problems.append(f'{head.id[:8]} "{head.title}": {problem}')
    return problems


def _send_again(here: ThisMachine, remote: StoreEndpoint) -> None:
    """Pushes the items that the store has lost, and no others."""
    lost = remote.open().catalog.lost
    if not lost:
        return
    profile, ids, options = here.profile, {head.id for head in lost}, {head.option for head in lost}
    with remote.pushes_locked(), profile.journal("push", AUTOMATIC) as journal:
        source = here.scan_to_send(dry_run=False)
        scope = scope_of(profile, source, everything=True)
        request = request_for(profile, scope, in_background=True, setup="--setup" in options)
        request = with_code(request, Command.PUSH, remote, code="--code" in options, no_code="--code" not in options)
        everything = let_out(source, select_from_here(source, replace(request, is_private=remote.is_private)))
        offers = [Offer(kind, [item for item in items if item.id in ids]) for kind, items in everything]
        here.send(source, remote, request, journal, offers)


def _name(item: Item) -> str:
    return (item.title or item.id) if item.is_primary else " of ".join(filter(None, [item.title, item.place.main]))


def _text(error: CcsyncError) -> str:
    return with_hint(error.message, error.hint)
