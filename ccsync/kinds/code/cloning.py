"""`--clone`: makes the checkouts that a machine lacks, before anything is planned for them."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, Busy, to_user_error
from ccsync.files.interface import remove_tree
from ccsync.git.bundles import copy_into_repository
from ccsync.git.change import writing_to
from ccsync.git.clone import clone, has_ordinary_transport, init
from ccsync.kinds.base import Transfer
from ccsync.kinds.code.apply import store_lfs_content
from ccsync.kinds.code.item import Code
from ccsync.kinds.code.opening import open_clone
from ccsync.kinds.code.receive import check_terms, receive
from ccsync.kinds.code.runs import CodeRuns
from ccsync.kinds.code.sender import Expired
from ccsync.model.inventory import Location
from ccsync.model.items import Item, item_id
from ccsync.model.request import Match
from ccsync.model.results import REPOSITORY, Outcome
from ccsync.model.text import names_text

log = logging.getLogger(__name__)

_SHA256_LENGTH = 64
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
    inventory, request = transfer.dest, transfer.request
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
                may_prompt = request.ui.can_ask and not inventory.url
                clone(inventory.files, inventory.label, wanted.origin, path, request.timeout, may_prompt=may_prompt)
                if request.is_from_bundle:
                    _remove_unless_allowed(wanted.match, transfer)
            elif not request.dry_run:
                _make_repository(wanted.match, wanted.snapshots, transfer)
            outcomes[path] = replace(_outcome(wanted.source, path), reason=wanted.extent)
        except ITEM_ERRORS as error:
            outcomes[path] = _outcome(wanted.source, path, error)
    return list(outcomes.values())


def _remove_unless_allowed(match: Match, transfer: Transfer) -> None:
    """Asks about what a new clone would run. Its address comes from a bundle, so it is not the user's own origin."""
    tree = open_clone(transfer.dest, match.root, dry_run=False).tree(match.root)
    nothing, files = tree.clean("", ""), tree.tree_of(tree.commit_of("HEAD"))
    runs = CodeRuns(tree, match.root, match.place, nothing, transfer).of([(nothing.tree, files)], (), "", ())
    transfer.ask_consent(runs)
    if not transfer.consent.allows(runs):
        remove_tree(transfer.dest.files, match.root)
        lines = names_text({run.text for run in runs}, 3)
        raise Busy(f"it needs your consent for {lines}", f"To consent: `{transfer.rerun.adding('--yes')}`")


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
    for path, entries in zip(paths, transfer.dest.files.list_folders(paths), strict=True):
        # With no origin to wait for, an earlier pull has put the project's local set-up there.
        if not isinstance(entries, OSError) and entries.keys() <= (set() if wanted[path].origin else _LOCAL_SETUP):
            missing[path] = wanted[path]
    return missing


def _check(url: str, match: Match, transfer: Transfer) -> None:
    base = transfer.dest.base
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


def _make_repository(match: Match, codes: Sequence[Code], transfer: Transfer) -> None:
    """Makes a repository that has no origin out of its snapshots, which then hold all of its history.

    It gets an empty checkout on the newest branch, which the transfer then fills, and the other branches.
    """
    inventory, oldest_first = transfer.dest, sorted(codes, key=lambda code: code.snapshot.time)
    checkouts, path = {each.place.checkout for each in transfer.incoming}, match.root
    # --to puts the only checkout that it is given into that folder, also if it is a worktree at the source.
    wanted = checkouts if match.ordered and len(checkouts) == 1 else {code.place.main for code in codes}
    main = max(oldest_first, key=lambda code: (code.place.checkout in wanted, not code.parked, code.worked))
    check_terms(main)
    init(inventory.files, inventory.label, path, main.work.branch, is_sha256=len(main.work.tree) == _SHA256_LENGTH)
    tree = open_clone(inventory, path, dry_run=False).tree(path)
    for branch, code in {code.work.branch: code for code in oldest_first if code.work.head}.items():
        if branch and branch != main.work.branch:
            try:
                received, _ = receive(code, tree, (), transfer)
            except Expired:
                continue
            with writing_to(tree, [f"refs/heads/{branch}"]):
                store_lfs_content(received, tree, transfer)
                copy_into_repository(tree, [code.work.head])
                tree.repository.git("update-ref", "-m", "ccsync", f"refs/heads/{branch}", code.work.head, "")
