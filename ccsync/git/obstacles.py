"""What would make a change to a checkout harm something, or stop halfway. It is all found out beforehand."""

from collections.abc import Collection, Mapping

from ccsync.errors import Busy, ItemError
from ccsync.git.conversion import ids_as_read
from ccsync.git.look import Look, is_placeholder, unreadable_among
from ccsync.git.objects import ABSENT, SUBMODULE, Edit, covering, folders_above
from ccsync.git.repository import as_file_name, encoded, tree_paths
from ccsync.git.working_tree import WorkingTree
from ccsync.model.text import plain


def paths_in_the_way(tree: WorkingTree, look: Look, new: str) -> dict[str, str]:
    """Returns the paths at which the files cannot become the tree `new`, since that would touch what no snapshot holds.

    Each comes with why: it is an ignored file, a nested repository, a name that this system cannot have. That is empty
    for an ignored file which is the same as the incoming one.
    """
    edits = tree.diff(look.on_disk, new)
    added = [path for path, edit in edits.items() if edit.new.exists and edit.old.mode in (ABSENT, SUBMODULE)]
    # git has tried the checkout's own disk, which may differ from its system's.
    naming = tree.naming._replace(ignores_case=tree.is_on("core.ignorecase", default=tree.files.windows))
    blocked, spellings = {}, dict[str, str]()
    for path in added:
        try:
            first = spellings.setdefault(naming.key(path), path)
            naming.check_storable([as_file_name(path)], [as_file_name(first)])
        except ItemError:
            blocked[path] = f"a name that {tree.machine} cannot have" + (f" beside {first}" if first != path else "")
    added = [path for path in added if path not in blocked]
    removed = {path for path, edit in edits.items() if not edit.new.exists and edit.old.mode != SUBMODULE}
    folders = {folder for path in edits for folder in folders_above(path)}
    found = tree.stat(sorted({*added, *folders, *(f"{folder}/.git" for folder in {*folders, *added})}))

    def untracked_file(path: str) -> str:
        stat = found[path]
        if stat and is_placeholder(stat):
            return "an empty placeholder"
        if path in look.unreadable or path in look.too_large:
            return "a file that cannot be read" if path in look.unreadable else "a file that is too large to travel"
        return "an ignored file"

    for folder in sorted(folders):
        stat = found[folder]
        if stat and stat.kind == "dir" and found[f"{folder}/.git"]:
            blocked[folder] = "a repository of its own"
        elif f"{folder}/" in look.unreadable:
            blocked[folder] = "a folder that cannot be read"
        elif stat and stat.kind != "dir" and folder not in removed and folder not in edits:
            blocked[folder] = untracked_file(folder)
    read_only = _in_read_only_folders(tree, added)
    blocked |= {path: "in a folder that cannot be written" for path in added if path in read_only}
    # Where case is ignored, a file that is only renamed to another spelling is found under its new name.
    leaving = set(map(naming.key, removed))
    for path in added:
        stat = found[path]
        if stat is None or any(folder in removed for folder in folders_above(path)):
            continue
        if stat.kind != "dir":
            if naming.key(path) not in leaving:
                is_same = stat.kind == "file" and _is_read_as(tree, path, edits[path].new.id)
                blocked[path] = "" if is_same else untracked_file(path)
        elif edits[path].new.mode == SUBMODULE:
            continue
        elif found[f"{path}/.git"]:
            blocked[path] = "a repository of its own"
        elif _files_below(tree, path) - removed or any(name.startswith(f"{path}/") for name in look.unreadable):
            blocked[path] = "a folder with ignored files"
    return blocked


def _in_read_only_folders(tree: WorkingTree, paths: Collection[str]) -> dict[str, str]:
    """Returns those of the paths that git could not write, as in a folder that a container made, with the folder."""
    folders = sorted({folder for path in paths for folder in folders_above(path) if "\n" not in folder})
    present = [folder for folder, stat in tree.stat(folders).items() if stat and stat.kind == "dir"]
    if tree.files.windows or not present:
        return {}
    script = 'cd "$0" && while IFS= read -r folder; do [ -w "./$folder" ] || printf "%s\\n" "$folder"; done'
    done = tree.files.run(["sh", "-c", script, tree.path], {}, encoded(present, "\n"))
    refused = set(tree_paths(done.output).split("\n")) if done else set()
    nearest = {path: [folder for folder in folders_above(path) if folder in present][-1:] for path in paths if refused}
    return {path: folder[0] for path, folder in nearest.items() if refused.intersection(folder)}


def _is_read_as(tree: WorkingTree, path: str, blob: str) -> bool:
    return not unreadable_among(tree, [path]) and ids_as_read(tree, [path])[path] == blob


def _files_below(tree: WorkingTree, folder: str) -> set[str]:
    """Returns all that lies in a folder. With no index, git lists the tracked files too."""
    no_index = {"GIT_INDEX_FILE": tree.temporary_path(), "GIT_LITERAL_PATHSPECS": "1"}
    return set(tree.names("ls-files", "-z", "--others", "--", folder, environment=no_index))


def refuse_if_locked(tree: WorkingTree, branches: Collection[str]) -> None:
    """Raises if git has locked the checkout or one of the branches, or would refuse a branch's name."""
    locks = [tree.below(tree.folders.own, name) for name in ("index.lock", "HEAD.lock")]
    locks += [tree.below(tree.folders.common, f"refs/heads/{branch}.lock") for branch in branches]
    locks.append(tree.below(tree.folders.common, "reftable/tables.list.lock"))
    for lock, found in zip(locks, tree.files.stat(locks), strict=True):
        if found:
            raise locked(tree, lock)
    for existing in tree.branches() if branches else ():
        for branch in branches:
            if existing.startswith(f"{branch}/") or branch.startswith(f"{existing}/"):
                rename = tree.command_line("branch", "-m", existing, f"old-{existing}")
                raise Busy(
                    f"{tree.path} has a branch {existing}, and git allows no {branch} beside it",
                    f"Rename it on {tree.machine}: `{rename}`",
                )


def locked(tree: WorkingTree, lock: str) -> Busy:
    return Busy(f"git has locked {tree.path}", f"If no git is running on {tree.machine}, delete {lock}.")


def refuse_unchangeable(tree: WorkingTree, look: Look, edits: Mapping[str, Edit]) -> None:
    """Raises if a tracked file would change that git cannot write, or whose content it has not read.

    Left as it is, it would later pass for an edit that takes the incoming change back.
    """
    unreadable = {name.rstrip("/") for name in look.unreadable}
    existing = [path for path, edit in edits.items() if edit.old.exists]
    for path, folder in _in_read_only_folders(tree, existing).items():
        hint = f"Give yourself the right to write in {plain(folder)} on {tree.machine}, then run the command again."
        raise Busy(f"{plain(path)} would change, and its folder in {tree.path} cannot be written", hint)
    for path in existing:
        if path in look.flagged:
            unmark = tree.command_line("update-index", f"--no-{look.flagged[path]}", "--", path)
            raise Busy(f"{plain(path)} has changes that git was told to pass over", f"Have git show them: `{unmark}`")
        if covering(unreadable, path):
            hint = f"See what `{tree.command_line('add', '--dry-run', '--', path)}` says, and mend that."
            raise Busy(f"{plain(path)} would change, and git cannot read it in {tree.path}", hint)
