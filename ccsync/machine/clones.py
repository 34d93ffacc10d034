"""What ccsync keeps beside each git clone of a machine, in `ccsync/git/` in the config directory.

That is the last snapshot of each branch, and the objects of recent snapshots. The objects are a cache: without them a
merge starts from the common commit, and a store gets a snapshot whole.
"""

import contextlib
import logging
import secrets
import socket
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, cached_property

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS
from ccsync.files.interface import Files, Move, Stat, Write, raise_first, read_whole
from ccsync.files.locks import locked
from ccsync.files.private import data_folder, name_for, private_folder
from ccsync.files.streams import from_bytes
from ccsync.git.change import Pending, finish, read_pending
from ccsync.git.packs import compact, keep_only
from ccsync.git.repository import GitFolders, NoCheckout, Repository
from ccsync.git.working_tree import WorkingTree
from ccsync.machine.sync_state import CHANGING
from ccsync.machine.walker import temporary_name
from ccsync.model.limits import GIB
from ccsync.model.place import Place, join
from ccsync.model.snapshots import Snapshot, Stamps, is_foreign
from ccsync.model.times import DAY

log = logging.getLogger(__name__)

_STATE = "state.json"
_KEPT_DAYS = 30
_KEPT_BYTES = 2 * GIB


class CheckoutState(Struct, frozen=True, omit_defaults=True):
    """What is known of one checkout."""

    key: str = ""  # of the branch that it was last seen on
    worked: int = -1  # of its own newest snapshot
    followed: int = -1  # of the newest snapshot from elsewhere that it has taken or declined
    hidden: tuple[str, ...] = ()  # the unstaged changes that came from elsewhere and lie outside its sparse cone
    restored: tuple[str, ...] = ()  # the changes that `undo` has brought back, which are not to be dropped again
    left_over: dict[str, tuple[str, str]] = {}  # what was discarded elsewhere, and is still on disk: mode and id
    read_whole: tuple[str, ...] = ()  # the ids of files' bytes that their filters are known to lose nothing of
    times: dict[str, float] = {}  # of some of its files and folders, at its last snapshot. A restore sets them back


class CloneState(Struct, omit_defaults=True):
    git_folder: str = ""
    token: str = ""
    snapshots: dict[str, Snapshot] = {}  # by the key of the branch
    passed: dict[str, Stamps] = {}  # the snapshots that were not taken, and are not to be offered again
    checkouts: dict[str, CheckoutState] = {}  # the main one is "", and a linked worktree goes by its path
    told_of_ignored: bool = False
    tidied: float = 0
    written: float = 0  # when the repository came to this disk. A copy or a restore changes that
    has_moved_refs: bool = False  # those of releases before format 4


class Clones:
    """Opens the clones of one machine."""

    def __init__(self, files: Files, base: Place, url: str) -> None:
        self.files, self.base, self.url = files, base, url
        self.folder = join(base.style, base.config_dir, "ccsync/git")
        self.temporary_folder: Callable[[], str] = cache(files.temporary_folder)
        self.git_folders: Callable[[str], GitFolders] = cache(self._find_git_folders)
        self._open: dict[tuple[str, bool], Clone] = {}

    def _find_git_folders(self, checkout: str) -> GitFolders:
        return Repository(self.files, checkout, self.base.machine).find_git_folders()

    def open(self, checkout: str, *, dry_run: bool) -> "Clone":
        """Returns the clone that a checkout belongs to. In a dry run, nothing that is done with it lasts."""
        common = self.git_folders(checkout).common
        if (common, dry_run) not in self._open:
            (description,) = self.files.stat([join(self.base.style, common, "description")])  # git writes it only once
            folder = self._folder_for(common, description, dry_run)
            self._open[common, dry_run] = Clone(self, common, folder, description.ctime if description else 0, dry_run)
        return self._open[common, dry_run]

    def left_over_in(self, checkout: str) -> list[str]:
        """Returns the files with changes that were discarded elsewhere, as of the last look at the checkout."""
        if checkout and self.files.stat([self.folder])[0]:
            with contextlib.suppress(*ITEM_ERRORS):
                return list(self.open(checkout, dry_run=True).checkout_state(checkout).left_over)
        return []

    @cached_property
    def host(self) -> str:
        """Tells this machine from one that was set up as a copy of its disk."""
        if not self.files.remote:
            return socket.gethostname()
        done = self.files.run(["uname", "-n"])
        return done.output.decode("utf-8", "replace").strip() if done else ""

    def _folder_for(self, git_folder: str, description: Stat | None, dry_run: bool) -> str:
        """Returns a clone's folder. It follows a renamed clone, and a new clone at the same path has its own."""
        born = f"{int(description.mtime) if description else 0}-"
        folder = join(self.base.style, self.folder, born + name_for(git_folder))
        (listing,) = self.files.list_folders([self.folder])
        if isinstance(listing, OSError) or born + name_for(git_folder) in listing or not description:
            return folder
        for name in listing:
            earlier = join(self.base.style, self.folder, name)
            if name.startswith(born) and not self.files.stat([self.read_state(earlier).git_folder or earlier])[0]:
                return earlier if dry_run or self.files.rename([Move(earlier, folder)])[0] else folder
        return folder

    def read_state(self, folder: str) -> CloneState:
        path = join(self.base.style, folder, _STATE)
        try:
            return msgspec.json.decode(read_whole(self.files, path) or b"{}", type=CloneState)
        except ValueError:
            log.warning("%s is damaged. Code is merged from the common commit, this once.", path)
            return CloneState()

    def change_file(self, checkout: str) -> str:
        return join(self.base.style, self.base.config_dir, f"ccsync/{CHANGING}{name_for(checkout)}.json")

    def finish_changes(self, names: Iterable[str]) -> list[Exception]:
        """Finishes the changes that stopped runs have begun, given the names in `ccsync/`. It needs the lease."""
        errors: list[Exception] = []
        for name in [name for name in names if name.startswith(CHANGING)]:
            path = join(self.base.style, self.base.config_dir, f"ccsync/{name}")
            try:
                pending = read_pending(read_whole(self.files, path)) if name.endswith(".json") else None
                if pending:
                    log.debug("finishing what a stopped run began in %s", pending.checkout)
                    with contextlib.suppress(NoCheckout):
                        self.open(pending.checkout, dry_run=False).finish(pending)
                self.files.remove([path])
            except ITEM_ERRORS as error:
                errors.append(error)
        return errors

    def tidy(self) -> None:
        """Removes the objects that no snapshot has used for a while. git renews the time of one that it rewrites."""
        found = _files_below(self.files, self.base, self.folder)
        size, oldest, stale = 0, time.time() - _KEPT_DAYS * DAY, []
        for path, stat in sorted(found.items(), key=lambda pair: -pair[1].mtime):
            if not path.endswith((_STATE, ".idx", ".rev")):
                size += stat.size
                if stat.mtime < oldest or (size > _KEPT_BYTES and stat.mtime < time.time() - DAY):
                    stem = path.removesuffix(".pack")
                    stale += [path] if stem == path else [f"{stem}.idx", f"{stem}.rev", path]
        self.files.remove(stale)


def _files_below(files: Files, base: Place, top: str) -> dict[str, Stat]:
    found: dict[str, Stat] = {}
    folders = [top]
    while folders:
        entries: dict[str, Stat] = {}
        for folder, listing in zip(folders, files.list_folders(folders), strict=True):
            if not isinstance(listing, OSError):
                entries |= {join(base.style, folder, name): stat for name, stat in listing.items()}
        folders = [path for path, stat in entries.items() if stat.kind == "dir"]
        found |= {path: stat for path, stat in entries.items() if stat.kind == "file"}
    return found


class Clone:
    """A repository on one machine, with its checkouts."""

    def __init__(self, clones: Clones, git_folder: str, folder: str, written: float, dry_run: bool) -> None:
        """`written` is when the repository came to this disk, or 0 where that cannot be told."""
        self._clones, self._git_folder, self._folder, self.written = clones, git_folder, folder, written
        self._files, self._style = clones.files, clones.base.style
        self._trees: dict[str, WorkingTree] = {}
        self.state = clones.read_state(folder)
        self._token = self.state.token or secrets.token_hex(8)
        self._lasts = not dry_run and self._make_object_folder(folder)
        self._object_folders = [folder] if self._lasts or self.state.token else []
        if not self._lasts:  # a machine that is only read from may be read-only
            scratch = join(self._style, clones.temporary_folder(), secrets.token_hex(4))
            self._make_object_folder(scratch)
            self._object_folders.insert(0, scratch)

    def _make_object_folder(self, folder: str) -> bool:
        made = self._files.make_folders([join(self._style, folder, "objects/pack")])
        return not any(isinstance(result, OSError) for result in made.values())

    @property
    def id(self) -> str:
        """The name under which it stamps its snapshots."""
        return name_for(self.state.token or self._token, self._clones.host)[:12]

    def take_new_id(self) -> None:
        """From now on its stamps cannot be taken for those of the clone that it is a copy of. It needs `editing`."""
        self.state.token = secrets.token_hex(8)

    def meet(self, key: str, others: Iterable[Stamps]) -> None:
        """Takes a new id if one of a branch's snapshots from elsewhere has a stamp in its name that it did not make."""
        others = list(others)

        def has_twin() -> bool:
            last = self.state.snapshots.get(key)
            return any(is_foreign(stamps, last.stamps if last else {}, self.id) for stamps in others)

        if has_twin():
            with self.editing():
                if has_twin():  # it may have been another run here
                    self.take_new_id()

    def compact_objects(self, tree: WorkingTree) -> None:
        """Keeps a file that changes a little with each turn from costing all of its size each time."""
        if self._lasts:
            with self.locked(), contextlib.suppress(*ITEM_ERRORS):
                compact(tree, period=str(int(time.time() // (7 * DAY))))

    def drop_unused_objects(self, tree: WorkingTree) -> None:
        """Leaves in the cache only what the last snapshots need. Earlier ones have files that were deleted since."""
        with self.editing() as state:
            works = {stamp.work for each in state.snapshots.values() for stamp in each.stamps.values()}
            works.update(each.work for each in state.snapshots.values())
            if self._lasts:
                keep_only(tree, [tree.commit(work) for work in works if tree.has(work)])

    def tree(self, checkout: str) -> WorkingTree:
        if checkout not in self._trees:
            clones, base = self._clones, self._clones.base
            folders = clones.git_folders(checkout)
            tree = WorkingTree(
                self._files, checkout, base.machine, folders, self._object_folders, clones.temporary_folder
            )
            # Around the home or the config directory, the untracked files include keys and logins.
            tree.with_untracked = all(
                base.naming.parts_below(path, checkout) is None for path in (base.home, base.config_dir)
            )
            tree.change_file = clones.change_file(checkout)
            self._trees[checkout] = tree
        return self._trees[checkout]

    def finish(self, pending: Pending) -> None:
        """Finishes a stopped run's change, and takes note of it as that run would have."""
        tree = self.tree(pending.checkout)
        with self.editing() as state:
            if finish(tree, pending) and pending.change and pending.snapshots:
                state.snapshots.update(pending.snapshots)
                after = pending.change.after
                self.note_arrival(tree, after.key, tree.unstaged_if_sparse(after.staged, after.tree))

    def note_arrival(self, tree: WorkingTree, key: str, unstaged: Collection[str]) -> None:
        """Records the branch that a checkout was brought to, and which of its `unstaged` files it does not show."""
        hidden = tuple(path for path, stat in tree.stat(unstaged).items() if stat is None)
        self.set_checkout_state(tree.path, replace(self.checkout_state(tree.path), key=key, hidden=hidden))

    def checkout_state(self, checkout: str) -> CheckoutState:
        return self.state.checkouts.get(self._name_of(checkout), CheckoutState())

    def set_checkout_state(self, checkout: str, state: CheckoutState) -> None:
        self.state.checkouts[self._name_of(checkout)] = state

    def forget_removed_checkouts(self) -> list[CheckoutState]:
        """Forgets the worktrees whose folders have gone, and returns what was known of them."""
        paths = list(filter(None, self.state.checkouts))
        gone = [path for path, stat in zip(paths, self._files.stat(paths), strict=True) if stat is None]
        return [self.state.checkouts.pop(path) for path in gone]

    def _name_of(self, checkout: str) -> str:
        return "" if join(self._style, checkout, ".git") == self._git_folder else checkout

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Keeps one run here from taking a snapshot of a checkout while another changes it."""
        return locked(private_folder(data_folder() / "locks") / name_for(self._clones.url, self._git_folder))

    @contextlib.contextmanager
    def editing(self) -> Iterator[CloneState]:
        """Locks the clone and reads its state afresh. Saves what the block has changed, unless that raises."""
        with self.locked():
            if self._lasts:
                self.state = self._clones.read_state(self._folder)
            before = msgspec.json.encode(self.state)
            yield self.state
            if self._lasts and msgspec.json.encode(self.state) != before:
                self._save()

    def _save(self) -> None:
        state = self.state
        state.git_folder, state.token = self._git_folder, state.token or self._token
        if state.tidied < time.time() - DAY:
            if state.tidied:
                self._clones.tidy()
            state.tidied = time.time()
        temporary = join(self._style, self._folder, temporary_name())
        raise_first(self._files.write([Write(temporary, from_bytes(msgspec.json.encode(state)))]))
        raise_first(self._files.rename([Move(temporary, join(self._style, self._folder, _STATE))]))
