"""The far side: it works on its own disk, with its own cache, for the ccsync that has started it."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from ccsync.debug_log import logging_to
from ccsync.far import methods
from ccsync.far.link import Link, Method
from ccsync.far.methods import Handle, Introduction, Offered, Opening, Push, Pushed, PushedStep
from ccsync.far.near_side import NearInterface, NearJournal, NearLog
from ccsync.far.offering import Offering
from ccsync.far.source import LinkedSource
from ccsync.files.interface import Completed
from ccsync.files.local import LocalFiles
from ccsync.files.private import cache_folder, name_for
from ccsync.kinds import KINDS
from ccsync.machine.machine import Machine
from ccsync.model.items import Session
from ccsync.model.place import Place
from ccsync.model.request import Request
from ccsync.remotes import state_folder
from ccsync.transfer.gate import Offer, let_out
from ccsync.transfer.plan import conclude
from ccsync.transfer.project_map import ProjectMap
from ccsync.transfer.select import selection_of
from ccsync.transfer.to_machine import MachineDestination

A = TypeVar("A")
R = TypeVar("R")


def serve(link: Link, home: str, ask_shell: Callable[[], Completed]) -> None:
    """Answers the near side until it has gone."""
    with contextlib.ExitStack() as stack:

        def open_directory(opening: Opening) -> None:
            link.peer = opening.near
            stack.enter_context(logging_to(NearLog(link, opening.log_level)))
            stack.callback(_Directory(link, opening).close)

        link.handle(methods.INTRODUCE, lambda _: Introduction(home, LocalFiles.macos, ask_shell()))
        link.handle(methods.OPEN, open_directory)
        link.handle(methods.SETTLE, lambda _: None)
        link.start()
        link.serve()


class _Directory:
    """One config directory, as a source and as a destination."""

    def __init__(self, link: Link, opening: Opening) -> None:
        self._link, self._ui = link, NearInterface(link)
        machine = self._machine = Machine(LocalFiles(), opening.base, "", self._ui, opening.fixed_folder)
        machine.url = opening.url  # so that paths, hints and decisions are those of a run over SFTP
        offering = self._offering = Offering(link, machine)
        self._near = LinkedSource(link, "", cache_folder() / f"items-{name_for(opening.cache_key)}")
        self._handle(methods.LOCATIONS, lambda _: machine.locations())
        self._handle(methods.PRESENCES, lambda _: machine.presences())
        self._handle(methods.TRANSCRIPTS_ONLY, lambda _: machine.read_transcripts_only())
        self._handle(methods.REPORT_UNREADABLE, lambda _: machine.report_unreadable_projects(""))
        link.handle(methods.SESSIONS, lambda ids: offering.offer(machine.sessions(_as_set(ids)), "sessions"))
        link.handle(
            methods.SHARED_SESSIONS, lambda ids: offering.offer(machine.shared_sessions(_as_set(ids)), "sessions")
        )
        link.handle(methods.START_AFRESH, self._start_afresh)
        link.handle(methods.OFFER, self._offer)
        link.handle(methods.PUSH, self._take_push)

    def close(self) -> None:
        self._machine.close()

    def _handle(self, method: Method[A, R], look: Callable[[A], R]) -> None:
        def handler(argument: A) -> R:
            result = look(argument)
            self._offering.tell_findings()
            return result

        self._link.handle(method, handler)

    def _start_afresh(self, _: None) -> None:
        self._machine.start_afresh()
        self._offering.forget_problems()

    def _offer(self, asked: tuple[Request, list[Handle]]) -> list[Offered]:
        request, handles = asked
        sessions = [self._offering.item(handle, Session) for handle in handles]
        known: dict[Place, bool] = {}

        def in_current_project(places: Sequence[Place]) -> list[bool]:
            if unknown := set(places) - known.keys():
                if not known:  # the kinds ask about one project at a time, and each question is a round trip
                    mains = {place.main for place in self._machine.known_projects() if place.main}
                    unknown.update(self._machine.places_of(mains).values())
                batch = list(unknown)
                known.update(zip(batch, self._link.call(methods.IN_CURRENT_PROJECT, batch), strict=True))
            return [known[place] for place in places]

        selection = selection_of(dataclasses.replace(request, ui=self._ui), sessions, in_current_project)
        offers = let_out(self._machine, selection)
        return self._offering.offer([item for offer in offers for item in offer.items], "pull")

    def _take_push(self, push: Push) -> Pushed:
        self._ui.can_ask = push.can_ask
        request, project_map = dataclasses.replace(push.request, ui=self._ui), ProjectMap(None, push.project_map)
        state = state_folder(Path(self._machine.base.config_dir))
        destination = MachineDestination(self._machine, state, NearJournal(self._link), push.presence, project_map)
        items = self._near.items(push.offers)
        offers = [Offer(kind, [item for item in items if isinstance(item, kind.item_type)]) for kind in KINDS]
        with destination.opened(request):
            self._link.raise_if_lost()  # the user may have given up while this waited for the lease
            plan, result = conclude(destination, destination.plan(self._near, offers, request))
        steps = [step for step in plan.steps if step.item.handle] if request.dry_run else []
        return Pushed(
            result,
            [PushedStep(step.item.handle, step.outcomes, step.effect, step.dest_id) for step in steps],
            plan.already_queued() if request.dry_run else set(),
            [(*key, *value) for key, value in project_map.noted.items()],
        )


def _as_set(ids: list[str] | None) -> set[str] | None:
    return None if ids is None else set(ids)
