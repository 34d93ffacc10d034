"""What a kind is, and the values that pass between it and a transfer."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Generic, Literal, NamedTuple, Self, TypeVar

from msgspec import Struct, structs
from msgspec.structs import replace

from ccsync.bundle.format import BadBundle
from ccsync.errors import ITEM_ERRORS, Busy, ItemError
from ccsync.machine.consent import Consent, Run
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.writer import Writer
from ccsync.model.heads import split_superseded
from ccsync.model.inventory import Content, Inventory, ItemT, Location, Want
from ccsync.model.items import File, Item, Session
from ccsync.model.lineage import is_news
from ccsync.model.names import is_relative_name
from ccsync.model.naming import naming_of
from ccsync.model.place import Place, join, style_of_path
from ccsync.model.removals import Removals, Traces
from ccsync.model.request import Command, Maps, Match, Request, Rerun, Selection
from ccsync.model.results import UNFINISHED, Action, Note, Outcome, failure, outcome

Effect = Literal["none", "creates", "changes", "conflicts", "forgotten"]
"""What an item would do to the destination, even if it is held back. `status` goes by this."""


class Obstacle(Struct, frozen=True):
    """What holds an item back until the user has done something."""

    reason: str
    hint: str = ""

    def outcome(self, item: Item, action: Action, project: str) -> Outcome:
        return outcome(item, action, project, reason=self.reason, hint=self.hint)


class NeedsConsent(Obstacle, frozen=True):
    """Something of it would run by itself."""

    reason: str = "needs your consent"


class MissingProject(Obstacle, frozen=True):
    """Its project is not there, and --clone would make it."""

    reason: str = "clone, then pull again"
    hint: str = "Clone it, by hand or with --clone, and run the command again."


def missing_project(item: Item) -> Obstacle:
    """Returns the obstacle for an item that needs its project's folder, which is not there."""
    if item.place.origin:
        return MissingProject()
    if item.is_whole_repository:
        return MissingProject(hint="Add --clone, which makes it from its snapshot.")
    return Obstacle("the project is not there", "It has no origin to clone. Copy it there, then run the command again.")


class Step(Struct, frozen=True, kw_only=True):
    """What happens to one item. A kind's subclass adds what it takes to carry that out."""

    item: Item
    outcomes: tuple[Outcome, ...]  # one, except that a set of files may partly fail, and a silent step has none
    effect: Effect = "none"
    match: Match | None = None  # where it goes on a machine
    dest_id: str = ""  # the id of its counterpart there
    results: tuple[Item, ...] = ()  # what the destination then has in place of its own
    removes: tuple[Session, ...] = ()  # the destination's copies that go
    notes: tuple[Note, ...] = ()
    runs: tuple[Run, ...] = ()  # what would run by itself once it has arrived. That waits for the user's consent
    settings: tuple[tuple[str, bytes], ...] = ()  # the settings files that it writes, by path. Later steps go by them
    obstacle: Obstacle | None = None
    queued: tuple[Session, ...] = ()  # what goes into the machine's inbox instead, for a window that is open

    @property
    def is_unfinished(self) -> bool:
        return any(each.action in UNFINISHED for each in self.outcomes)

    def failed(self, error: Exception) -> Self:
        """Returns the step as it turned out, if carrying it out went wrong."""
        project = self.outcomes[0].project if self.outcomes else ""
        return replace(self, outcomes=(failure(self.item, error, project),), results=(), notes=(), queued=())

    def held_back(self, obstacle: Obstacle, action: Action, project: str) -> Self:
        return replace(self, outcomes=(obstacle.outcome(self.item, action, project),), obstacle=obstacle)


def as_skip(error: Exception) -> Exception:
    """Returns the error as one that skips its item, because the cause is for the user to settle."""
    return Busy(error.message, error.hint) if isinstance(error, ItemError) else error


def removals_in(steps: Sequence[Step]) -> Removals:
    """Returns those that hold at the destination, once these steps have been taken."""
    return Removals(item for step in steps for item in step.results)


def lines_of(runs: Sequence[Run]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(run.text for run in runs))


StepT = TypeVar("StepT", bound=Step)


class Clues(Struct):
    """What a transfer's items tell about where their projects go. A checkout is named by its root at the source."""

    incoming: Sequence[Session] = ()  # the source's copies of the selected sessions
    existing: Sequence[Session] = ()  # the machine's copies of those, and its forks
    asked_for: Collection[str] = ()  # the sessions that are named or resumed, and have not gone on at the destination
    last_used: dict[str, str] = {}  # the branch that each checkout was last worked on
    can_make: dict[str, str] = {}  # the branch of each checkout that the transfer can make


class Report(Struct, frozen=True):
    """What the user should know about one kind's steps as a whole."""

    notes: Sequence[Note] = ()
    to_do: Sequence[str] = ()  # lines for the checklist. Worth finding only if the transfer `wants_checklist`
    resume: str = ""  # the shell line that goes on with what has arrived


class Transfer(Struct, frozen=True):
    """What a kind plans with: the two inventories, and what the user has asked for."""

    source: Inventory
    dest: MachineInventory
    request: Request
    consent: Consent
    match: Callable[[Sequence[Location]], list[Match | ItemError]]
    existing: Sequence[Session] = ()  # the machine's copies of the selected sessions, and its forks
    incoming: Sequence[Session] = ()  # the source's copies
    mapped_folders: Callable[[Place], Maps] = lambda source: ()  # by --map and [map], in each side's full paths
    answers: dict[str, int] = {}  # by question, for a plan that is made a second time
    _contents: dict[str, bytes] = {}  # by hash

    def after(self, steps: Sequence[Step]) -> "Transfer":
        """Returns the transfer with the settings that these steps bring in force at the destination."""
        return self.with_settings(dict(pair for step in steps for pair in step.settings))

    def with_settings(self, contents: Mapping[str, bytes]) -> "Transfer":
        return replace(self, dest=self.dest.with_settings(contents)) if contents else self

    def prefetch(self, wants: Sequence[Want]) -> None:
        """Fetches small files of the source in one batch, for `read`."""
        unread = [want for want in wants if want.item.files[want.name].sha256 not in self._contents]
        if unread:
            with self.source.fetch(unread) as contents:
                for (item, name, _), content in zip(unread, contents, strict=True):
                    with contextlib.suppress(*ITEM_ERRORS):
                        self._contents[item.files[name].sha256] = b"".join(content())

    def read(self, want: Want) -> bytes:
        """Returns a small file of the source, for a plan. Each is fetched once, however often it is read."""
        digest = want.item.files[want.name].sha256
        if digest not in self._contents:
            with self.source.fetch([want]) as (content,):
                self._contents[digest] = b"".join(content())
        return self._contents[digest]

    def choose(self, question: str, options: Sequence[str]) -> int:
        if question not in self.answers:
            self.answers[question] = self.request.ui.choose(question, options)
        return self.answers[question]

    def ask_consent(self, runs: Sequence[Run]) -> bool:
        """Asks about those that the user has not been asked about. Returns whether more is allowed now than before."""
        request = self.request
        if request.yes:
            self.consent.answer(runs, True)
            return False
        new = self.consent.unanswered(runs)
        if not new or request.dry_run or request.in_background or not request.ui.can_ask:
            return False
        question = f"From now on, Claude Code on {self.dest.label} would run or allow these by itself:"
        is_given = request.ui.confirm(question, lines_of(new))
        self.consent.answer(new, is_given)
        return is_given

    @property
    def wants_checklist(self) -> bool:
        """Whether it sets the machine up, and so ends with what is left for the user to do."""
        return self.request.sets_up and not self.request.dry_run

    def awaits_clone(self, item: Item, folder: str) -> bool:
        """Whether the item's project is missing. A dry run goes on as if --clone had made it."""
        if self.request.dry_run and self.request.clone and item.place.origin:
            return False
        return self.dest.projects.can_see(folder) and not self.dest.files.stat([folder], follow=True)[0]

    @property
    def rerun(self) -> Rerun:
        """The command that repeats this transfer, without the other half of a `sync`."""
        return self.request.rerun.one_way(Command.PUSH if self.dest.url else Command.PULL)

    def match_projects(self, items: Sequence[Item]) -> list[Match | ItemError]:
        """Returns where each item's project is on the machine."""
        return self.match([Location("", item.place) for item in items])


class StoreContents(NamedTuple):
    """What a store has, for planning a push."""

    heads: Mapping[str, Sequence[Item]]  # by id
    forgotten: Mapping[str, bytes]  # the turn ids of the sessions that are to be left out
    vanished: Collection[str]  # the ids of the items that may have been forgotten, by an entry that is on its way
    # A head's versions, the whole one first, each with only its own files. Empty if it must not be built on.
    chain_of: Callable[[Item], Sequence[Item]] = lambda head: ()
    has_tainted_base: Callable[[Item], bool] = lambda head: False  # then it is to be stored anew
    removals: Removals = Removals(())  # those of the store, and those that are being pushed
    left_out: Traces = Traces()  # of the sessions of which nothing is to be stored


class Renaming(Struct, frozen=True):
    """A project's folder has a new path on one machine."""

    base: Place  # the machine
    old: str
    new: str

    def covers(self, path: str) -> bool:
        """Whether a path moves along. After a move into its own subfolder, what is already there stays."""
        goes_deeper = bool(self.base.naming.parts_below(self.new, self.old))
        if goes_deeper and self.base.naming.parts_below(path, self.new) is not None:
            return False
        return self._below_old(path) is not None

    def moved(self, path: str) -> str:
        if not self.covers(path):
            return path
        return join(self.base.style, self.new, *(self._below_old(path) or ()))

    def reversed(self) -> "Renaming":
        return Renaming(self.base, self.new, self.old)

    def _below_old(self, path: str) -> tuple[str, ...] | None:
        is_windows = style_of_path(self.old, self.base.style) == "windows"
        return naming_of(windows=is_windows, macos=self.base.macos).parts_below(path, self.old)


class Undoing(NamedTuple):
    """What a kind needs to take back a change of its own."""

    inventory: MachineInventory
    writer: Writer | None  # for the reverse change; None in a dry run
    changed_since: ItemError  # what to raise if it is too late


class Kind(ABC, Generic[ItemT, StepT]):
    """Knows how to collect, compare, plan, apply and undo one kind of item.

    A subclass sets `item_type`, and writes `collect`, `plan` and `apply`. The rest has defaults that suit plain files.
    Planning may read, and never writes. Whatever goes wrong with one item becomes that item's outcome.

    A transfer to a machine has these stages, and takes every kind through one before the next:
    `collect` or `pick`, `add_clues`, `before_planning`, `plan`, `apply`, `finish`, `report`.
    All else that it knows of a kind is in the properties of `Item` and the fields of `Step`.
    """

    item_type: type[ItemT]
    names_its_base = False  # if so, a store looks for no other base than the item's `builds_on`
    may_have_traces = False  # of a session, which `without_traces` then takes out

    # Finding its items

    @abstractmethod
    def collect(self, inventory: MachineInventory, selection: Selection) -> list[ItemT]:
        """Returns a machine's items that go with the selected sessions."""

    def pick(self, stored: list[ItemT], selection: Selection) -> list[ItemT]:
        """Returns those of a store's or a bundle's items that go with the selected sessions."""
        return [item for item in stored if selection.wants_project(item.place)]

    def unpicked_note(self, stored: list[ItemT], request: Request) -> Note | None:
        """Says which option would take the items that a bundle holds beyond what was asked for."""
        return None

    def without_folders(self, item: ItemT, folders: Sequence[str]) -> ItemT | None:
        """Returns an item that `is_of_checkout` without what it has in these folders. None if nothing can go."""
        files = {
            name: file
            for name, file in item.files.items()
            if not name.startswith(tuple(f"{each}/" for each in folders))
        }
        if len(files) == len(item.files):
            return item
        return structs.replace(item, files=files) if files else None

    # To a machine

    def add_clues(self, items: list[ItemT], clues: Clues, inventory: MachineInventory, request: Request) -> None:
        """Adds what the items tell about where their projects go."""

    def before_planning(self, offered: Sequence[Item], transfer: Transfer) -> list[Outcome]:
        """Makes what must be there before anything is planned, given the items of all kinds. A dry run only tells."""
        return []

    @abstractmethod
    def plan(self, items: list[ItemT], transfer: Transfer, earlier: Sequence[Step]) -> list[StepT]:
        """Decides what happens to each item. `earlier` are the steps of the kinds before this one."""

    def plan_move(self, renaming: Renaming, transfer: Transfer) -> list[StepT]:
        """Decides what follows a project that was renamed."""
        return []

    @abstractmethod
    def apply(self, steps: Sequence[StepT], transfer: Transfer, writer: Writer, earlier: Sequence[Step]) -> list[StepT]:
        """Carries the steps out, and returns them as they turned out. Files change through `writer.commit`."""

    def finish(self, steps: Sequence[StepT], transfer: Transfer, writer: Writer, applied: Sequence[Step]) -> None:
        """Does what has to wait for the kinds after this one. `applied` are the steps of all, as they turned out."""

    def report(self, steps: Sequence[StepT], transfer: Transfer, earlier: Sequence[Step]) -> Report:
        return Report()

    def title_of_entry(self, entry: bytes) -> str:
        """Returns what `undo` calls the change in a journal entry that this kind wrote."""
        return self.item_type.kind

    def undo(self, entry: bytes, undoing: Undoing) -> bool:
        """Takes back a journal entry that this kind wrote. Changes to files need none: those are taken back for it.

        Returns False if the change was never made.
        """
        raise ItemError("this ccsync cannot take that back")

    # To a store or a bundle file

    def plan_storing(self, items: list[ItemT], contents: StoreContents, request: Request) -> list[Step]:
        """Decides which items a store gets a new version of."""
        steps = []
        for item in items:
            if self.adds_to(item, contents.heads):
                steps.append(self.storing(item, contents.heads.get(item.id, ())))
            else:
                steps.append(Step(item=item, outcomes=(outcome(item, "unchanged"),)))
        return steps

    def storing(self, item: ItemT, heads: Sequence[Item]) -> Step:
        """Returns the step that stores an item. Its size is an estimate, before compression."""
        known = {file.sha256 for head in heads for file in head.files.values()}
        size = sum(file.size for file in item.files.values() if file.sha256 not in known)
        return Step(item=item, outcomes=(outcome(item, "stored", size=size),), effect="changes" if heads else "creates")

    def packing(self, item: ItemT) -> Step:
        """Returns the step that writes an item into a bundle file."""
        return Step(item=item, outcomes=(outcome(item, "packed", size=item.size),), effect="creates")

    def for_manifest(self, items: list[ItemT], source: Inventory) -> list[ItemT]:
        """Returns the items with what is worth finding out only for those that are stored."""
        return items

    def notes_on_leaving(self, items: list[ItemT], source: Inventory) -> list[Note]:
        """Returns what the user should know about items that were stored."""
        return []

    def text_of(self, item: ItemT, name: str) -> Content | None:
        """Returns what the scan for secrets reads in place of a file that is not text."""
        return None

    # In a store

    def check(self, item: ItemT) -> None:
        """Raises BadBundle for a stored item that no ccsync would have written."""
        for name in item.files:
            if not is_relative_name(name):
                raise BadBundle(f"has a file that does not belong to a session: {name[:200]}")

    def adds_to(self, item: ItemT, heads: Mapping[str, Sequence[Item]]) -> bool:
        """Whether the item has something that a store with these heads lacks.

        A file that can change needs a lineage. Without one, no version of it ever takes the place of another.
        """

        def is_in(file: File, stored: File) -> bool:
            if file.lineage is None:
                return file.sha256 == stored.sha256
            return not is_news(file.lineage, stored.lineage)

        for name, file in item.files.items():
            if not any(is_in(file, head.files[name]) for head in heads.get(item.id, ()) if name in head.files):
                return True
        return False

    def superseded(self, heads: Sequence[ItemT]) -> set[str]:
        """Returns the versions of the heads that have nothing which another lacks."""

        def yields(head: ItemT, other: ItemT) -> bool:
            return not self.adds_to(head, {head.id: [other]}) and self.adds_to(other, {head.id: [head]})

        return split_superseded(heads, yields)[0]

    def without_traces(self, item: ItemT, traces: Traces, source: Inventory | None) -> ItemT:
        """Returns the item without what it has of these sessions, or the same object if that is nothing.

        `source` is the store that has it. With None it is a machine's own.
        """
        return item

    def can_build_on(self, item: ItemT, base: ItemT, continues: Callable[[str], bool]) -> bool:
        """Whether the item may be stored as a delta on `base`. `continues` tells whether a file has only grown."""
        return True
