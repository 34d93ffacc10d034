"""What would make a change to a checkout harm something, or stop halfway. It is all found out beforehand."""

from collections.abc import Collection

from ccsync.errors import Busy
from ccsync.git.objects import ABSENT, SUBMODULE, folders_above
from ccsync.git.working_tree import WorkingTree
from ccsync.model.text import shell_line


def paths_in_the_way(tree: WorkingTree, old: str, new: str) -> dict[str, str]:
    """Returns the paths at which going from one tree to the other would touch what no snapshot holds.

    Each comes with what lies there: an ignored file, a submodule or a nested repository. That is empty for an ignored
    file which is the same as the incoming one.
    """
    edits = tree.diff(old, new)
    added = [path for path, edit in edits.items() if edit.new.exists and edit.old.mode in (ABSENT, SUBMODULE)]
    # git has tried the checkout's own disk, which may differ from its system's.
    naming = tree.naming._replace(ignores_case=tree.is_on("core.ignorecase", default=tree.files.windows))
    naming.check_storable(added)
    removed = {path for path, edit in edits.items() if not edit.new.exists and edit.old.mode != SUBMODULE}
    folders = {folder for path in edits for folder in folders_above(path)}
    found = tree.stat(sorted({*added, *folders, *(f"{folder}/.git" for folder in {*folders, *added})}))

    blocked = {}
    for folder in sorted(folders):
        stat = found[folder]
        if stat and stat.kind == "dir" and found[f"{folder}/.git"]:
            blocked[folder] = "a repository of its own"
        elif stat and stat.kind != "dir" and folder not in removed and folder not in edits:
            blocked[folder] = "an ignored file"
    # Where case is ignored, a file that is only renamed to another spelling is found under its new name.
    leaving = set(map(naming.key, removed))
    for path in added:
        stat = found[path]
        if stat is None or any(folder in removed for folder in folders_above(path)):
            continue
        if stat.kind != "dir":
            if naming.key(path) not in leaving:
                is_same = stat.kind == "file" and tree.git("hash-object", "--", path) == edits[path].new.id
                blocked[path] = "" if is_same else "an ignored file"
        elif edits[path].new.mode == SUBMODULE:
            continue
        elif found[f"{path}/.git"]:
            blocked[path] = "a repository of its own"
        elif _files_below(tree, path) - removed:
            blocked[path] = "a folder with ignored files"
    return blocked


def _files_below(tree: WorkingTree, folder: str) -> set[str]:
    """Returns all that lies in a folder. With no index, git lists the tracked files too."""
    no_index = {"GIT_INDEX_FILE": tree.temporary_path(), "GIT_LITERAL_PATHSPECS": "1"}
    return set(tree.names("ls-files", "-z", "--others", "--", folder, environment=no_index))


def refuse_if_locked(tree: WorkingTree, branches: Collection[str]) -> None:
    """Raises if git has locked the checkout or one of the branches, or would refuse a branch's name."""
    locks = [tree.below(tree.folders.own, name) for name in ("index.lock", "HEAD.lock")]
    locks += [tree.below(tree.folders.common, f"refs/heads/{branch}.lock") for branch in branches]
    for lock, found in zip(locks, tree.files.stat(locks), strict=True):
        if found:
            raise locked(tree, lock)
    for existing in tree.branches():
        for branch in branches:
            if existing.startswith(f"{branch}/") or branch.startswith(f"{existing}/"):
                rename = shell_line(tree.style, "git", "-C", tree.path, "branch", "-m", existing, f"old-{existing}")
                raise Busy(
                    f"{tree.path} has a branch {existing}, and git allows no {branch} beside it",
                    f"Rename it on {tree.machine}: `{rename}`",
                )


def locked(tree: WorkingTree, lock: str) -> Busy:
    return Busy(f"git has locked {tree.path}", f"If no git is running on {tree.machine}, delete {lock}.")


def refuse_hidden_edits(tree: WorkingTree, paths: Collection[str]) -> None:
    """Raises if one of the paths has changes that `git status` was told to pass over."""
    marked = {}
    for line in tree.names("ls-files", "-z", "-v", "--stage"):
        description, _, path = line.partition("\t")
        if description[0] != "H" and path in paths:
            marked[path] = description.split()
    for path, stat in tree.stat(marked).items():
        tag, _, content, _ = marked[path]
        if stat and stat.kind == "file" and tree.git("hash-object", "--", path) != content:
            option = "--no-assume-unchanged" if tag.islower() else "--no-skip-worktree"
            unmark = shell_line(tree.style, "git", "-C", tree.path, "update-index", option, "--", path)
            raise Busy(f"{path} has changes that git was told to pass over", f"Have git show them: `{unmark}`")
