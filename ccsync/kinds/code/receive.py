"""Brings a snapshot's objects into ccsync's folder beside the destination's clone. `.git` stays as it is."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ccsync.errors import Busy, ItemError
from ccsync.files.streams import counted
from ccsync.git.bundles import fetch_commits, prerequisites, unbundle
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.base import Transfer
from ccsync.kinds.code.item import Code, commit_in
from ccsync.kinds.code.sender import MAX_COMMITS, Packer
from ccsync.model.inventory import Content, Want
from ccsync.model.snapshots import Work


def check_terms(code: Code) -> None:
    if not code.is_in_gits_terms:
        raise _not_in_gits_terms()


def _not_in_gits_terms() -> ItemError:
    return ItemError("the incoming code is not described in git's terms", "Push it again after the next change.")


def receive(code: Code, tree: WorkingTree, known: Sequence[Work], transfer: Transfer) -> tuple[Code, int]:
    """Returns the item with its files, and how many bytes had to travel.

    `known` are the snapshots that the destination may have, the likeliest first.
    """
    check_terms(code)
    if code.work.branch and tree.answer("check-ref-format", f"refs/heads/{code.work.branch}") is None:
        raise _not_in_gits_terms()
    if code.sender:
        code = _packed_for(code, code.sender, tree, known)
    wanted = [] if tree.has(code.work) else _lacking_bundles(code, tree)
    size, ui = sum(code.files[name].size for name in wanted), transfer.request.ui
    is_upload = tree.files.remote  # the bar follows the slow step: the write to another machine, or else the fetch
    if size:
        ui.start("Copying code", size)
    with transfer.source.fetch([Want(code, name) for name in wanted], None if is_upload else ui.advance) as contents:
        for content in contents:
            bundle = transfer.dest.spool.keep(content())
            if cause := fetch_commits(tree, prerequisites(bundle), transfer.request.timeout):
                fetch = tree.command_line("fetch", "--all")
                raise Busy(
                    f"{tree.path} on {tree.machine} lacks a commit that the incoming code builds on: {cause}",
                    f"Get it there with `{fetch}`, then run the command again. If the remote has dropped that "
                    f"commit, push it from {code.place.machine} again.",
                )
            unbundle(tree, partial(_counted, bundle, ui.advance) if is_upload else bundle)
    if wanted and not tree.has(code.work):
        raise ItemError(f"the code on {code.work.name} is not whole", "Push it again after the next change.")
    return code, size


def _counted(content: Content, advance: Callable[[int], None]) -> Iterator[bytes]:
    """Reads the content from its start, and tells `advance` the size of each chunk."""
    return counted(content(), advance)


def _lacking_bundles(code: Code, tree: WorkingTree) -> list[str]:
    """Returns the bundles after the last one whose snapshot is here."""
    names = code.bundles
    present = tree.sizes(commit_in(name) for name in names[:-1])
    for position in reversed(range(len(names) - 1)):
        if commit_in(names[position]) in present and tree.is_whole(commit_in(names[position])):
            return names[position + 1 :]
    return names


def _packed_for(code: Code, sender: Packer, tree: WorkingTree, known: Sequence[Work]) -> Code:
    """Has the other machine bundle what this one lacks. Between two machines, pushed commits may travel too."""
    newest = ("--sort=-committerdate", f"--count={MAX_COMMITS}", "--format=%(objectname)", "refs/heads", "refs/remotes")
    tips = tree.git("for-each-ref", *newest).split()
    recent = tree.git("rev-list", f"--max-count={MAX_COMMITS}", "--branches").split()
    theirs = sender.shared(code, sorted({*tips, *recent}), known)
    # The destination may be far ahead, and then only the source's own commits are known to both.
    commits = {*theirs.commits, *tree.repository.sizes(theirs.history)}
    base = next((work for work in known if work in theirs.works and tree.has(work)), None)
    if base:
        tree.commit(base)  # the bundle names it
    return sender.packed(code, base, sorted(commits))
