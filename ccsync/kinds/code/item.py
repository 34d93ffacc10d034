"""A checkout's work as an item, and how it is taken."""

from typing import Any

from msgspec import Struct

from ccsync.bundle.format import StoredLineage
from ccsync.files.streams import sha256_of
from ccsync.git.work import Work
from ccsync.machine.machine import Machine
from ccsync.model.items import File, Item, Lineage, item_id
from ccsync.model.lineage import advanced
from ccsync.model.names import WORK_BUNDLE
from ccsync.model.place import Place, parts_below


class _StoredWork(Struct):
    branch: str
    head: str
    staged: str
    tree: str


class _StoredDetails(Struct, omit_defaults=True):
    work: _StoredWork
    lineage: StoredLineage
    left_behind: tuple[str, ...] = ()


class Code(Item, frozen=True, kw_only=True):
    """A checkout's work, as one git bundle."""

    kind = "code"
    stored_details = _StoredDetails

    work: Work
    lineage: Lineage
    left_behind: tuple[str, ...] = ()  # small ignored files; with a slash at the end, submodules with changes
    patch: Any = None  # on a machine: the Content of the bundle as text

    @property
    def title(self) -> str:
        return f"code on {self.work.branch or self.work.head[:8]}"

    def lineages(self) -> dict[str, Lineage]:
        return {self.place.project: self.lineage}


def code_id(place: Place) -> str:
    """Returns an id that the same checkout of the same repository has on every machine."""
    worktree = parts_below(place.style, place.project, place.main)
    return item_id("code", place.identity, *(worktree if worktree is not None else [place.project]))


def snapshot(machine: Machine, place: Place) -> Code:
    """Returns the work of the checkout at `place`, which stays untouched."""
    tree = machine.scratch_tree(place.project)
    with machine.checkout_lock(place.main):
        work = tree.work()
    bundle = tree.bundle(work, machine.spool)
    return Code(
        id=code_id(place),
        place=place,
        files={WORK_BUNDLE: File(bundle.size, 0, sha256_of(bundle()), generated=bundle)},
        work=work,
        lineage=advanced(machine.sync_state.lineage(place.project), work.digest),
        left_behind=tuple(tree.left_behind()),
        patch=lambda: iter([tree.patch(work)]),
    )
