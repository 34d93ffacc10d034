"""`--clone`: makes the checkouts that a machine lacks, before anything is planned for them."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, Busy, to_user_error
from ccsync.files.interface import remove_tree
from ccsync.git.clone import clone, has_ordinary_transport
from ccsync.kinds.base import NEEDS_CONSENT, Transfer
from ccsync.kinds.code.item import Code
from ccsync.kinds.code.new_repository import make_repository
from ccsync.kinds.code.opening import open_clone
from ccsync.kinds.code.runs import CodeRuns
from ccsync.model.endpoint import Location
from ccsync.model.items import Item, item_id
from ccsync.model.request import Match
from ccsync.model.results import Outcome
from ccsync.model.text import names_text
from ccsync.transfer.consent import ask_consent

log = logging.getLogger(__name__)

REPOSITORY = "repository"
_LOCAL_SETUP = {".claude", "CLAUDE.local.md"}
_BY_HAND = "If you trust it, clone it by hand, then run the command again."


class _Wanted(NamedTuple):
    """A main checkout that the machine lacks."""

    match: Match
    origin: str
    snapshots: list[Code]  # of one that has no origin, and is made from these

    @property
    def source(self) -> str:
        return self.origin or f"the snapshot from {self.snapshots[0].place.machine}"

    @property
    def extent(self) -> str:
        """Says what a repository that is made from snapshots lacks."""
        branches = {code.work.branch for code in self.snapshots if code.work.branch and code.work.head}
        return "" if self.origin or not branches else f"it has {names_text(branches)}, and no other branch or tag"


def clone_missing(items: Sequence[Item], transfer: Transfer) -> list[Outcome]:
    """Clones the repositories of these items that the machine lacks. A dry run only tells which."""
    machine, request = transfer.machine, transfer.request
    outcomes, accepted = {}, {}
    for path, wanted in _missing(items, transfer).items():
        try:
            _check(wanted.origin, wanted.match, transfer)
            accepted[path] = wanted
        except Busy as error:
            outcomes[path] = _outcome(wanted.source, path, error)
    if not request.dry_run:
        for path, wanted in accepted.items():
            log.info("Cloning %s into %s", wanted.source, path)
    for path, wanted in accepted.items():
        try:
            if wanted.origin and not request.dry_run:
                may_prompt = request.ui.can_ask and not machine.url
                clone(machine.files, machine.label, wanted.origin, path, request.timeout, may_prompt=may_prompt)
                if request.is_from_bundle:
                    _remove_unless_allowed(wanted.match, transfer)
            elif not request.dry_run:
                make_repository(wanted.match, wanted.snapshots, transfer)
            outcomes[path] = replace(_outcome(wanted.source, path), reason=wanted.extent)
        except ITEM_ERRORS as error:
            outcomes[path] = _outcome(wanted.source, path, error)
    machine.refresh_checkouts()
    return list(outcomes.values())


def _remove_unless_allowed(match: Match, transfer: Transfer) -> None:
    """Asks about what a new clone would run. Its address comes from a bundle, so it is not the user's own origin."""
    tree = open_clone(transfer.machine, match.root, dry_run=False).tree(match.root)
    nothing, files = tree.clean("", ""), tree.tree_of(tree.commit_of("HEAD"))
    runs = CodeRuns(tree, match.root, match.place, nothing, transfer).of([(nothing.tree, files)], (), "", ())
    ask_consent(runs, transfer)
    if not transfer.consent.allows(runs):
        remove_tree(transfer.machine.files, match.root)
        lines = names_text({run.text for run in runs}, 3)
        raise Busy(f"it {NEEDS_CONSENT} for {lines}", f"To consent: `{transfer.rerun.adding('--yes')}`")


def _missing(items: Sequence[Item], transfer: Transfer) -> dict[str, _Wanted]:
    """Returns the main checkouts that are not there, by their paths on the machine. Outer ones come first."""
    whole = [item for item in items if isinstance(item, Code) and item.is_whole_repository]
    places = {item.place.main: item.place for item in (*whole, *(item for item in items if item.place.origin))}
    mains = [replace(place, project=place.main, root=place.main) for place in places.values()]
    wanted: dict[str, _Wanted] = {}
    mains.sort(key=lambda place: "." in place.repository.partition("/")[0])  # a real host's name wins over an alias
    for place, match in zip(mains, transfer.match([Location("", place) for place in mains]), strict=True):
        if isinstance(match, Match) and match.root:
            snapshots = [code for code in whole if code.place.names & place.names]
            wanted[match.root] = _Wanted(match, place.origin, snapshots)
    paths, missing = sorted(wanted), {}
    for path, entries in zip(paths, transfer.machine.files.list_folders(paths), strict=True):
        # With no origin to wait for, an earlier pull has put the project's local set-up there.
        if not isinstance(entries, OSError) and entries.keys() <= (set() if wanted[path].origin else _LOCAL_SETUP):
            missing[path] = wanted[path]
    return missing


def _check(url: str, match: Match, transfer: Transfer) -> None:
    base = transfer.machine.base
    if url and not has_ordinary_transport(url):
        raise Busy(f"{url} is not an ordinary address: HTTP, SSH, git or a folder", _BY_HAND)
    # The path comes from elsewhere too, and programs run what they find in such folders.
    below_home = base.naming.parts_below(match.root, base.home) or ()
    is_hidden = any(name.startswith(".") or name in ("Library", "AppData") for name in below_home)
    if not match.ordered and (is_hidden or base.naming.parts_below(match.root, base.config_dir) is not None):
        raise Busy(f"{match.root} is where programs keep their settings", _BY_HAND)


def _outcome(url: str, path: str, error: Exception | None = None) -> Outcome:
    done = Outcome(REPOSITORY, item_id(REPOSITORY, path), url, "cloned", path)
    if error is None:
        return done
    cause = to_user_error(error)
    return replace(
        done, action="skipped" if isinstance(error, Busy) else "failed", reason=cause.message, hint=cause.hint
    )
