"""Changes that another machine has discarded. The background leaves them on disk, and they travel no more."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from ccsync.git.objects import Entry, covering, folders_above
from ccsync.git.working_tree import WorkingTree
from ccsync.model.snapshots import Work

LeftOver = dict[str, tuple[str, str]]  # each file's mode and id, by its path


def without_left_over(tree: WorkingTree, work: Work, known: Mapping[str, tuple[str, str]]) -> tuple[Work, LeftOver]:
    """Returns the work as it travels, and the files that are still left over. One that was edited or staged is not."""
    unstaged = tree.diff(work.staged, work.tree) if known else {}
    still = {path: entry for path, entry in known.items() if path in unstaged and unstaged[path].new == Entry(*entry)}
    return replace(work, tree=tree.with_paths_of(work.tree, work.staged, still)), still


def with_left_over(tree: WorkingTree, before: Work, after: Work, paths: Collection[str]) -> tuple[Work, LeftOver]:
    """Returns `after` with these files as `before` has them, unless it has a newer version of one, and those files."""
    newer = {*tree.uncommitted(after), *tree.diff(tree.tree_of(before.head), tree.tree_of(after.head))}
    edits = tree.diff(after.tree, before.tree)
    arriving = [path for path in newer if path in edits and edits[path].old.exists]
    folders = {folder for path in arriving for folder in folders_above(path)}
    staying = {
        path: edits[path].new
        for path in paths
        if path in edits and edits[path].new.exists and path not in newer | folders and not covering(arriving, path)
    }
    work = replace(after, tree=tree.with_entries(after.tree, staying))
    return work, {path: (entry.mode, entry.id) for path, entry in staying.items()}
