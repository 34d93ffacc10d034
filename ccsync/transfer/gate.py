"""The two gates for `exclude`. All that a source offers passes the first, and all that a machine takes the second."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from ccsync.errors import ItemError
from ccsync.kinds import KINDS
from ccsync.kinds.base import Kind
from ccsync.machine.inventory import MachineInventory
from ccsync.model.exclude import is_excluded
from ccsync.model.inventory import Inventory, ItemT, Location, excluded_among
from ccsync.model.items import Item, count_sessions
from ccsync.model.place import Place, join
from ccsync.model.request import Command, Match, Request, Selection
from ccsync.model.results import Note
from ccsync.model.text import count_text, names_text
from ccsync.transfer.select import selection_of


class Offer(NamedTuple):
    """The source's items of one kind."""

    kind: Kind[Any, Any]
    items: list[Item]


def items_of(offers: Iterable[Offer]) -> list[Item]:
    return [item for offer in offers for item in offer.items]


def let_out(source: Inventory, selection: Selection) -> list[Offer]:
    """Returns the items of every kind that go with a selection, other than those of excluded projects."""
    request = selection.request
    gate = _Gate(request, selection.sessions)

    def excluded(items: Sequence[Item]) -> list[bool]:
        places = {place for item in items for place in _places_of(item)}
        covered = excluded_among(places, source, request.scope)
        return [not covered.isdisjoint(_places_of(item)) or _has_worked_in_excluded(item, source) for item in items]

    sessions = gate.passing(selection.sessions, excluded)
    allowed = selection_of(request, sessions, selection.in_current_project)
    offers = []
    for kind in KINDS:
        items = gate.passing(source.offer(kind, allowed), excluded)
        offers.append(Offer(kind, gate.trimmed(kind, items, lambda item: source.exclusions.inside(item.place.root))))
    source.notes += gate.notes(
        f" on {source.label}" if source.url and not request.scope.exclude else "",
        Command.PUSH if source.is_here else Command.PULL,
    )
    return offers


def let_in(
    offers: Sequence[Offer],
    inventory: MachineInventory,
    request: Request,
    match: Callable[[Sequence[Location]], list[Match | ItemError]],
) -> tuple[list[Offer], list[Note]]:
    """Returns the offers without what would go to a project that the machine excludes, and the notes that say so."""
    exclusions = inventory.exclusions
    if not exclusions.patterns():
        return list(offers), []
    gate = _Gate(request, [item for item in items_of(offers) if item.is_primary])

    def places_there(items: Sequence[Item]) -> list[Place | None]:
        matches = match([Location(item.id if item.is_primary else "", item.place) for item in items])
        return [each.place if isinstance(each, Match) else None for each in matches]

    def excluded(items: Sequence[Item]) -> list[bool]:
        places = places_there(items)
        covered, verdicts = exclusions.among(filter(None, places)), []
        for item, there in zip(items, places, strict=True):
            # A repository that has only an excluded checkout here must not arrive beside it.
            is_its_repository = not (there and there.origin) and bool(item.place.names & exclusions.identities())
            verdicts.append(there in covered or is_its_repository or is_excluded(item.place, exclusions.patterns()))
        return verdicts

    def inside(item: Item) -> list[str]:
        (there,) = places_there([item])
        return exclusions.inside(there.root) if there else []

    passed = [Offer(kind, gate.trimmed(kind, gate.passing(items, excluded), inside)) for kind, items in offers]
    return passed, gate.notes(
        f" on {inventory.label}" if inventory.url else "", Command.PUSH if inventory.url else Command.PULL
    )


def _places_of(item: Item) -> list[Place]:
    """Returns its place, and those of the projects that it has been in before."""
    left = item.earlier_projects()
    return [item.place, *(replace(item.place, project=path, root=path, main=path) for path in left)]


def _has_worked_in_excluded(item: Item, source: Inventory) -> bool:
    """Whether it began above an excluded folder, and has gone into it or used a file there."""
    place = item.place
    if not (item.is_primary and place.project):
        return False
    folders = [join(place.style, place.project, name) for name in source.exclusions.inside(place.project)]
    if not folders:
        return False
    paths = item.paths_used()
    return any(place.naming.parts_below(path, folder) is not None for path in paths for folder in folders)


class _Gate:
    """Stops what is excluded, unless a session of its project is named. It keeps what it has stopped, to tell of it."""

    def __init__(self, request: Request, sessions: Iterable[Item]) -> None:
        self._request, self._named = request, list(filter(request.scope.is_named, sessions))
        self._stopped: list[Item] = []
        self._trimmed: list[Note] = []

    def passing(self, items: Sequence[ItemT], excluded: Callable[[Sequence[Item]], list[bool]]) -> list[ItemT]:
        verdicts = zip(items, excluded(items) if items else [], strict=True)
        stopped = [item for item, is_covered in verdicts if is_covered and not self._is_asked_for(item)]
        self._stopped += stopped
        ids = {item.id for item in stopped if item.is_primary}  # its other copies have the same turns
        others = set(map(id, stopped))
        return [item for item in items if item.id not in ids and id(item) not in others]

    def _is_asked_for(self, item: Item) -> bool:
        if item.is_primary:
            return self._request.scope.is_named(item)
        place = item.place
        its_own = (each.place for each in self._named if each.place.names & place.names)
        return any(each.main == place.main or each.machine != place.machine for each in its_own)

    def trimmed(self, kind: Kind[Any, Any], items: list[Item], inside: Callable[[Item], list[str]]) -> list[Item]:
        """Returns the items without what they have of excluded folders in their checkouts."""
        kept = []
        for item in items:
            folders = self._not_asked_for(inside(item)) if item.is_of_checkout else []
            rest = kind.without_folders(item, folders) if folders else item
            if rest is not item:
                text = f"`exclude` covers {names_text(folders)} in {item.place.root}, and so leaves out"
                self._trimmed.append(Note(f"{text} {'some of its' if rest else 'its'} {item.label}."))
            kept += [rest] if rest else []
        return kept

    def _not_asked_for(self, folders: Collection[str]) -> list[str]:
        named = [f"{'/'.join(session.place.inside)}/" for session in self._named]
        return [folder for folder in folders if not any(each.startswith(f"{folder}/") for each in named)]

    def notes(self, where: str, command: Command) -> list[Note]:
        """`command` is the half of a `sync` that this is."""
        sessions = [item for item in self._stopped if item.is_primary]
        if self._request.in_background:
            return self._trimmed
        if unknown := {item.place.folder for item in self._stopped if item.files and not item.place.project}:
            text = f"What is left in {names_text(unknown)} stays: by its name, that may be of a project that `exclude`"
            self._trimmed.append(Note(f"{text}{where} covers."))
        if not sessions:
            return self._trimmed
        projects = names_text({each.place.main or each.place.folder for each in sessions})
        text = f"`exclude`{where} leaves out {count_text(count_sessions(sessions), 'session')} of {projects}."
        rerun, newest = self._request.rerun.one_way(command), max(sessions, key=lambda each: each.active)
        if not rerun.can_name_sessions:
            return [Note(text), *self._trimmed]
        by_name = rerun.for_session(newest.id[:8])
        return [Note(f"{text} One that is named travels all the same:", (by_name,)), *self._trimmed]
