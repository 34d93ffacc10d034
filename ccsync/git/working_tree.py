"""Takes a checkout's work as git objects. The checkout, its index and its `.git` stay as they are."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from ccsync.errors import Busy
from ccsync.files.interface import Append, Stat, raise_first
from ccsync.git.objects import EXECUTABLE, LINK, PLAIN, Edit, Entry, Objects, covering
from ccsync.git.repository import encoded
from ccsync.git.status import Status, read_status
from ccsync.model import limits
from ccsync.model.snapshots import Snapshot, Work

_IN_PROGRESS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}
_SETTINGS_OF_INTEREST = r"^(core\.(filemode|symlinks|autocrlf|ignorecase|sparsecheckout)|lfs\.storage)$"
_OFF = ("false", "no", "off", "0")


@dataclass(frozen=True)
class Look:
    """What a checkout held at one moment."""

    work: Work
    on_disk: str  # the tree of the files. `work.tree` also has what this checkout cannot show
    status: Status
    too_large: tuple[str, ...] = ()
    unseen: tuple[str, ...] = ()

    @property
    def outside(self) -> list[str]:
        """The files and folders that are in the checkout and in no snapshot."""
        return [*self.status.ignored, *self.status.repositories, *self.too_large]


class WorkingTree(Objects):
    """A checkout whose work can be taken."""

    with_untracked = True
    change_file = ""  # exists while a run is changing the checkout

    @cached_property
    def settings(self) -> dict[str, str]:
        """Those of git's settings that limit what the checkout can show."""
        found = self.answer("config", "-z", "--get-regexp", _SETTINGS_OF_INTEREST) or ""
        return {name: value for name, _, value in (line.partition("\n") for line in found.split("\0"))}

    def is_on(self, setting: str, *, default: bool = False) -> bool:
        return self.settings[setting].lower() not in _OFF if setting in self.settings else default

    def stat(self, names: Collection[str]) -> dict[str, Stat | None]:
        return dict(zip(names, self.files.stat([self.below(self.path, name) for name in names]), strict=True))

    def look(self, last: Mapping[str, Snapshot], hidden: Collection[str] = (), *, index: str = "") -> Look:
        """Returns the checkout's present state.

        `last` has each branch's previous snapshot, and `hidden` those of its changes that lie outside the sparse cone.
        `index` is for the run that changes the checkout: there it gets an index that describes the files on disk.
        """
        self._refuse_if_busy(is_changing=bool(index))
        # The LFS filter keeps a copy of each file that it reads. Only one that `undo` may need belongs in `.git`.
        settings = () if index else ("-c", f"lfs.storage={self.below(self.own[0], 'lfs')}")
        status = read_status(self, settings, with_untracked=self.with_untracked)
        sizes = {name: found.size for name, found in self.stat(status.untracked).items() if found}
        too_large = tuple(name for name, size in sizes.items() if size > limits.UNTRACKED_FILE)
        changed = [*status.modified, *(name for name in sizes if name not in too_large)]

        staged = on_disk = self.tree_of(status.head)
        if index or status.staged or changed or status.deleted:
            in_copy = self.copy_index(index or self.temporary_path())
            if status.staged:
                staged = on_disk = self.git("write-tree", environment=in_copy)
            if changed or status.deleted:
                on_disk = self.add_files(changed, status.deleted, in_copy, settings)
        if not index and self.files.stat([self.change_file])[0]:
            raise self._being_changed()
        look = Look(Work(status.branch, status.head, staged, on_disk), on_disk, status, too_large)
        return self._with_what_it_cannot_show(look, last.get(look.work.key), hidden)

    def unstaged_if_sparse(self, work: Work) -> list[str]:
        """Returns the files with unstaged changes, of which a sparse checkout may not show all."""
        if work.staged == work.tree or not self.is_on("core.sparsecheckout"):
            return []
        return [path for path, edit in self.diff(work.staged, work.tree).items() if edit.new.exists]

    def copy_index(self, path: str) -> dict[str, str]:
        """Copies the index, and returns the environment in which git uses the copy."""
        index = self.below(self.folders.own, "index")
        (found,) = self.files.stat([index])
        if found:  # git judges cached file times by the index's own, so the copy keeps it
            raise_first(self.files.append([Append(index, found.size, path, found.mtime)]))
        return {"GIT_INDEX_FILE": path}

    def add_files(
        self,
        present: Collection[str],
        absent: Collection[str],
        index: Mapping[str, str],
        settings: tuple[str, ...] = (),
    ) -> str:
        """Brings these paths up to date in an index, and returns its tree."""
        if absent:
            self.git("update-index", "-z", "--force-remove", "--stdin", environment=index, feed=encoded(absent))
        if present:
            arguments = (*settings, "update-index", "-z", "--add", "--remove", "--replace", "--stdin")
            self.git(*arguments, environment=index, feed=encoded(present))
        return self.git("write-tree", environment=index)

    def _refuse_if_busy(self, *, is_changing: bool) -> None:
        paths = [self.below(self.folders.own, name) for name in _IN_PROGRESS]
        change, *marks = self.files.stat([self.change_file, *paths])
        if change and not is_changing:
            raise self._being_changed()
        for operation, mark in zip(_IN_PROGRESS.values(), marks, strict=True):
            if mark:
                hint = "Finish or abort it, then run the command again."
                raise Busy(f"a {operation} is in progress in {self.path} on {self.machine}", hint)

    def _being_changed(self) -> Busy:
        return Busy(
            f"another run is changing {self.path} on {self.machine}, or was stopped while it did",
            f"The next push or pull on {self.machine} finishes that.",
        )

    def _with_what_it_cannot_show(self, look: Look, last: Snapshot | None, hidden: Collection[str]) -> Look:
        """Takes from the last snapshot what would otherwise pass for a change that the user made."""
        work, since = look.work, dict[str, Edit]()
        if last and last.work.tree != work.tree and self.is_whole(last.work.staged, last.work.tree):
            since = dict(self.diff(last.work.tree, work.tree))
        outside = {name.rstrip("/") for name in look.outside}
        gone = [path for path, edit in since.items() if not edit.new.exists]
        candidates = [*gone, *look.status.staged, *(last.unseen if last else ())]
        unseen = sorted({covering(outside, path) for path in candidates} - {""})

        entries = {}
        if last and since:
            # For a staged or committed version the index itself remembers the mode and the line ends.
            unstaged = self.diff(last.work.staged, last.work.tree)
            entries = self._as_they_were({path: since[path] for path in since if path in unstaged})
        if last and since and hidden:
            touched = {*look.status.modified, *look.status.deleted, *look.status.untracked}
            touched.update(self.diff(last.work.staged, work.staged))
            entries |= {path: since[path].old for path in hidden if path in since and path not in touched}
        work = Work(work.branch, work.head, work.staged, self.with_entries(work.tree, entries))
        return Look(work, look.on_disk, look.status, look.too_large, tuple(unseen))

    def _as_they_were(self, edits: Mapping[str, Edit]) -> dict[str, Entry]:
        """Returns the edited files with the modes and line ends that they had, where this checkout has none."""
        if not edits:
            return {}
        lost_modes = [] if self.is_on("core.filemode", default=True) else [PLAIN, EXECUTABLE]
        texts: dict[str, bytes] = {}
        if self.is_on("core.autocrlf"):
            texts = self.contents({entry.id for edit in edits.values() for entry in edit}, limits.DOCUMENT)
        entries = {}
        for path, (old, new) in edits.items():
            mode, content = new
            if old.mode in lost_modes and new.mode in lost_modes:
                mode = old.mode
            if (old.mode, new.mode) == (LINK, PLAIN) and not self.is_on("core.symlinks", default=True):
                mode = LINK
            if old.id in texts and texts[old.id].replace(b"\r\n", b"\n") == texts.get(new.id):
                content = old.id
            if (mode, content) != new:
                entries[path] = Entry(mode, content)
        return entries
