"""What happens to the files of a set, as values."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ccsync.kinds.base import Effect, NeedsConsent, Step
from ccsync.kinds.file_sets.item import FileSet
from ccsync.kinds.file_sets.links import LinkMove
from ccsync.machine.consent import Run
from ccsync.machine.edits import Stamp
from ccsync.machine.merge_bases import Exchanged
from ccsync.model.inventory import Want
from ccsync.model.records import FileRecord
from ccsync.model.results import Action, Note, Outcome, failure, outcome

_ACTIONS: tuple[Action, ...] = ("kept-both", "merged", "updated", "created")  # a set is reported by the first it has


class FileWrite(Struct, frozen=True):
    """A file that is to be written or removed."""

    name: str
    path: str
    content: bytes | Want | None  # None removes it
    expected: Stamp | None
    executable: bool = False
    top: str = ""  # for a deletion, which is kept in the trash: the folder that stays even if it is left empty


class FileDecision(Struct, frozen=True):
    """What happens to one incoming file. It stands or falls alone."""

    name: str
    action: Action = "unchanged"
    writes: tuple[FileWrite, ...] = ()
    path: str = ""  # by which the machine remembers it
    record: FileRecord | None = None  # None leaves it as it is
    on_undo: FileRecord | None = None
    versions: tuple[Exchanged, ...] = ()  # to merge from later
    notes: tuple[Note, ...] = ()
    runs: tuple[Run, ...] = ()  # what would run by itself once it is there
    waits: bool = False  # all or some of it, for consent
    collides: bool = False
    error: Exception | None = None


class FileSetStep(Step, frozen=True, kw_only=True):
    item: FileSet
    decisions: tuple[FileDecision, ...] = ()
    project: str = ""
    dest: FileSet | None = None  # as it was found
    is_move: bool = False
    removes_source: bool = False
    links: tuple[LinkMove, ...] = ()
    wants_hooks: bool = False  # the source has ccsync's hooks, and the destination has not


def is_held_back(decisions: Sequence[FileDecision]) -> bool:
    """Whether no file goes through, and one waits for consent."""
    goes_through = any(each.writes and not each.error for each in decisions)
    return not goes_through and any(each.waits for each in decisions)


def outcomes_of(item: FileSet, decisions: tuple[FileDecision, ...], project: str, is_move: bool) -> tuple[Outcome, ...]:
    """Returns an outcome for each distinct failure, and one for the files that went through."""
    errors = {str(each.error): each.error for each in decisions if each.error}
    outcomes = [failure(item, error, project) for error in errors.values()]
    done = [each for each in decisions if each.writes and not each.error]
    actions = {each.action for each in done}
    action: Action = next((each for each in _ACTIONS if each in actions), "unchanged")
    if is_move and action == "created":
        action = "moved"
    if is_held_back(decisions):
        outcomes.append(replace(NeedsConsent().outcome(item, "left-out", project), waits_for_consent=True))
    elif done or not errors:
        arrived = outcome(item, action, project, sum(item.files[each.name].size for each in done))
        writes = [write for each in done for write in each.writes]
        written = tuple(sorted({write.name for write in writes if write.content is not None}))
        removed = tuple(sorted({write.name for write in writes if write.content is None}))
        waits = any(each.waits for each in decisions)
        outcomes.append(replace(arrived, files=written, removed=removed, waits_for_consent=waits))
    return tuple(outcomes)


def effect_of(decisions: list[FileDecision]) -> Effect:
    actions = {decision.action for decision in decisions}
    if "merged" in actions or any(each.collides for each in decisions):
        return "conflicts"
    if "created" in actions:
        return "creates"
    return "changes" if "updated" in actions or any(each.error or each.waits for each in decisions) else "none"


def copy_mark(machine: str, sha256: str) -> str:
    """Returns what goes into the name of a version that is kept beside the file itself."""
    return f"from-{re.sub(r'[^A-Za-z0-9-]+', '-', machine)[:40]}-{re.sub('[^0-9a-f]', '', sha256)[:6]}"


def is_copy(name: str) -> bool:
    return bool(re.search(r"\.from-[A-Za-z0-9-]+-[0-9a-f]{6}$", name))
