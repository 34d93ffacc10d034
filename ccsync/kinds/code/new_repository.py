"""Makes a repository that has no origin out of its snapshots, which then hold all of its history."""

from collections.abc import Sequence

from ccsync.git.bundles import copy_into_repository
from ccsync.git.change import writing_to
from ccsync.git.clone import init
from ccsync.kinds.base import Transfer
from ccsync.kinds.code.apply import store_lfs_content
from ccsync.kinds.code.item import Code
from ccsync.kinds.code.opening import open_clone
from ccsync.kinds.code.receive import check_terms, receive
from ccsync.kinds.code.sender import Expired
from ccsync.model.request import Match

_SHA256_LENGTH = 64


def make_repository(match: Match, codes: Sequence[Code], transfer: Transfer) -> None:
    """Makes an empty checkout on the newest branch, which the transfer then fills, and the other branches."""
    machine, oldest_first = transfer.machine, sorted(codes, key=lambda code: code.snapshot.time)
    checkouts, path = {each.place.checkout for each in transfer.incoming}, match.root
    # --to puts the only checkout that it is given into that folder, also if it is a worktree at the source.
    wanted = checkouts if match.ordered and len(checkouts) == 1 else {code.place.main for code in codes}
    main = max(oldest_first, key=lambda code: (code.place.checkout in wanted, not code.parked, code.worked))
    check_terms(main)
    init(machine.files, machine.label, path, main.work.branch, is_sha256=len(main.work.tree) == _SHA256_LENGTH)
    tree = open_clone(machine, path, dry_run=False).tree(path)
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
