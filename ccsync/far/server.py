"""The far side: it works on its own disk, with its own cache, for the ccsync that has started it."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from ccsync.cache import HERE, Cache
from ccsync.debug_log import logging_to
from ccsync.far import methods
from ccsync.far.descriptions import CachedDescription
from ccsync.far.file_server import serve_files
from ccsync.far.inventory import LinkedInventory
from ccsync.far.link import Link, Method
from ccsync.far.methods import Handle, Offered, Opening, Push, Pushed, PushedStep
from ccsync.far.near_side import NearInterface, NearJournal, NearLog
from ccsync.far.offering import Offering
from ccsync.files.local import LocalFiles
from ccsync.files.private import state_folder
from ccsync.files.system import tune_for_staying
from ccsync.kinds import KINDS
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.machine import Machine
from ccsync.machine.traces import erase_traces_if_asked
from ccsync.model.items import Session
from ccsync.model.place import Place
from ccsync.model.request import Request
from ccsync.transfer.gate import Offer, items_of, let_out
from ccsync.transfer.project_map import ProjectMap
from ccsync.transfer.select import selection_of
from ccsync.transfer.to_machine import MachinePlan, machine_destination

A = TypeVar("A")
R = TypeVar("R")


def serve(link: Link) -> None:
    """Answers the near side until it has gone."""
    with contextlib.ExitStack() as stack:

        def open_directory(opening: Opening) -> None:
            link.peer = opening.near
            stack.enter_context(logging_to(NearLog(link, opening.log_level)))
            stack.enter_context(_Directory(link, opening))

        serve_files(link, stack.enter_context(contextlib.closing(LocalFiles())))
        link.handle(methods.OPEN, open_directory)
        link.handle(methods.SETTLE, lambda _: None)
        link.start()
        link.serve()


class _Directory(contextlib.ExitStack):
    """One config directory, as a source and as a destination."""

    # From SCAN on:
    _inventory: MachineInventory
    _offering: Offering

    def __init__(self, link: Link, opening: Opening) -> None:
        super().__init__()
        self._link = link
        self._ui = NearInterface(link)
        cache = Cache.of(Path(opening.base.config_dir), HERE)
        # It has the near side's URL for it, so that paths, hints and decisions are those of a run over SFTP.
        self._machine = Machine(LocalFiles(), opening.base, opening.url, cache, self._ui, opening.fixed_folder)
        self.callback(erase_traces_if_asked, Path(opening.base.config_dir))
        self.callback(self._machine.close)
        descriptions = cache.table(f"descriptions from {opening.cache_key}", CachedDescription)
        self._near = LinkedInventory(link, "", descriptions, None)
        link.handle(methods.SCAN, self._scan)
        link.handle(methods.PUSH, self._push)

    def _scan(self, transcripts_only: bool) -> None:
        inventory = self._inventory = MachineInventory(self._machine, transcripts_only=transcripts_only)
        offering = self._offering = Offering(self._link, inventory)
        self._handle(methods.LOCATIONS, lambda _: inventory.locations())
        self._handle(methods.PRESENCES, lambda _: inventory.presences())
        self._handle(methods.REPORT_UNREADABLE, lambda _: inventory.report_unreadable_projects(""))
        self._handle(methods.SESSIONS, lambda ids: offering.offer(inventory.sessions(_as_set(ids)), "sessions"))
        self._handle(
            methods.SHARED_SESSIONS, lambda ids: offering.offer(inventory.shared_sessions(_as_set(ids)), "sessions")
        )
        self._handle(methods.OFFER, self._offer)

    def _handle(self, method: Method[A, R], look: Callable[[A], R]) -> None:
        def handler(argument: A) -> R:
            result = look(argument)
            self._offering.tell_findings()
            return result

        self._link.handle(method, handler)

    def _offer(self, asked: tuple[Request, list[Handle]]) -> list[Offered]:
        request, handles = asked
        sessions = [self._offering.item(handle, Session) for handle in handles]
        known: dict[Place, bool] = {}

        def in_current_project(places: Sequence[Place]) -> list[bool]:
            if unknown := set(places) - known.keys():
                if not known:  # the kinds ask about one project at a time, and each question is a round trip
                    mains = {place.main for place in self._inventory.known_projects() if place.main}
                    unknown.update(self._inventory.projects.places_of(mains).values())
                batch = list(unknown)
                known.update(zip(batch, self._link.call(methods.IN_CURRENT_PROJECT, batch), strict=True))
            return [known[place] for place in places]

        selection = selection_of(replace(request, ui=self._ui), sessions, in_current_project)
        offers = let_out(self._inventory, selection)
        return self._offering.offer(items_of(offers), "pull")

    def _push(self, push: Push) -> Pushed:
        self._ui.can_ask = push.can_ask
        request = replace(push.request, ui=self._ui)
        items = self._near.items(push.offers)
        self._near.told_git_states = dict(push.git_states)
        self._near.told_ends = {(end.handle, end.name): end for end in push.ends}
        offers = [Offer(kind, [item for item in items if isinstance(item, kind.item_type)]) for kind in KINDS]
        state = state_folder(Path(self._machine.base.config_dir))
        journal, project_map = NearJournal(self._link), ProjectMap(None, push.project_map)
        with machine_destination(self._machine, state, request, journal, project_map, push.presence) as destination:
            self._link.raise_if_lost()  # the user may have given up while this waited for the lease
            plan = destination.plan(self._near, offers, request)
            if request.dry_run:
                return Pushed(_steps_of(plan), destination.report(plan), plan.already_queued())
            self._link.raise_if_lost()
            plan = destination.apply(plan)
            result = destination.report(plan)
        self._near.release()
        self._machine.close()
        tune_for_staying()
        matches = [(*key, *value) for key, value in destination.project_map.noted.items()]
        return Pushed(_steps_of(plan), result, matches=matches)


def _steps_of(plan: MachinePlan) -> list[PushedStep]:
    """Returns the steps of the items that the near side has offered."""
    steps = [step for step in plan.steps if step.item.handle]
    return [PushedStep(step.item.handle, step.outcomes, step.effect, step.dest_id) for step in steps]


def _as_set(ids: list[str] | None) -> set[str] | None:
    return None if ids is None else set(ids)
