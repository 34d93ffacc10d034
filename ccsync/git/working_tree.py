"""A checkout's files, index and settings."""

from collections.abc import Collection, Mapping
from functools import cached_property

from ccsync.files.interface import Append, Stat, raise_first
from ccsync.git.objects import Objects
from ccsync.git.repository import encoded

_SETTINGS_OF_INTEREST = (
    r"^(core\.(filemode|hookspath|symlinks|autocrlf|ignorecase|ignorestat|sparsecheckout)"
    r"|extensions\.refstorage|filter\..*\.(clean|process)|lfs\.storage|user\.email)$"
)
_OFF = ("false", "no", "off", "0")


class WorkingTree(Objects):
    """A checkout whose work can be taken."""

    with_untracked = True
    change_file = ""  # exists while a run is changing the checkout

    @cached_property
    def settings(self) -> dict[str, str]:
        """Those of git's settings that ccsync goes by."""
        found = self.repository.answer("config", "-z", "--get-regexp", _SETTINGS_OF_INTEREST) or ""
        return {name: value for name, _, value in (line.partition("\n") for line in found.split("\0"))}

    def is_on(self, setting: str, *, default: bool = False) -> bool:
        return self.settings[setting].lower() not in _OFF if setting in self.settings else default

    @property
    def has_reftable(self) -> bool:
        """Whether its refs are kept in a database, and so are no files."""
        return self.settings.get("extensions.refstorage") == "reftable"

    @property
    def has_filters(self) -> bool:
        """Whether a filter other than that of Git LFS is set up."""
        return any(name.startswith("filter.") and not name.startswith("filter.lfs.") for name in self.settings)

    @property
    def without_lfs_copies(self) -> tuple[str, ...]:
        """git's options that keep the LFS filter from leaving a copy of each file that it reads in `.git`."""
        return "-c", f"lfs.storage={self.below(self.own[0], 'lfs')}"

    @property
    def despite_filters(self) -> tuple[str, ...]:
        """git's options under which a file whose filter fails counts as changed, and stops nothing."""
        filters = {name.rpartition(".")[0] for name in self.settings if name.startswith("filter.")} - {"filter.lfs"}
        return tuple(word for name in sorted(filters) for word in ("-c", f"{name}.required=false"))

    def refresh_index(self, index: Mapping[str, str]) -> None:
        self.git(*self.despite_filters, "update-index", "-q", "--ignore-submodules", "--refresh", environment=index)

    def in_worktree(self, path: str) -> "WorkingTree":
        """Returns another checkout of the repository, to read files in. Its index is not known."""
        return WorkingTree(self.files, path, self.machine, self.folders, self.own, self._temporary_folder)

    def stat(self, names: Collection[str]) -> dict[str, Stat | None]:
        return dict(zip(names, self.files.stat([self.below(self.path, name) for name in names]), strict=True))

    def plain_files(self, names: Collection[str]) -> list[str]:
        """Returns those of the paths at which there is a file, and no link or folder."""
        return [name for name, found in self.stat(names).items() if found and found.kind == "file"]

    def copy_index(self, path: str) -> dict[str, str]:
        """Copies the index, and returns the environment in which git uses the copy."""
        index = self.below(self.folders.own, "index")
        (found,) = self.files.stat([index])
        if found:  # git judges cached file times by the index's own, so the copy keeps it
            raise_first(self.files.append([Append(index, found.size, path, found.mtime)]))
        return {"GIT_INDEX_FILE": path}

    def update_index(
        self,
        present: Collection[str],
        absent: Collection[str],
        index: Mapping[str, str],
        settings: tuple[str, ...] = (),
    ) -> list[str]:
        """Brings these paths up to date in an index. If one of them fails, none is.

        Returns those whose names git will not have, such as `git~1`.
        """
        if absent:
            self.git("update-index", "-z", "--force-remove", "--stdin", environment=index, feed=encoded(absent))
        if not present:
            return []
        arguments = (*settings, "update-index", "-z", "--add", "--remove", "--replace", "--stdin")
        done = self.attempt(*arguments, environment=index, feed=encoded(present))
        if done.code:
            raise self.failure(arguments, done)
        return [path for path in present if f"Ignoring path {path}\n" in done.errors] if done.errors else []

    def unstaged_if_sparse(self, staged: str, tree: str) -> list[str]:
        """Returns the files with unstaged changes, of which a sparse checkout may not show all."""
        if staged == tree or not self.is_on("core.sparsecheckout"):
            return []
        return [path for path, edit in self.diff(staged, tree).items() if edit.new.exists]
