"""What a machine knows of its repositories that they do not tell: other names, and the worktrees that have gone."""

import contextlib
import logging
import re
from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccsync.errors import CcsyncError, ItemError
from ccsync.files.interface import Files
from ccsync.git.identity import Checkout, identify, without_credentials
from ccsync.machine.sync_state import SyncState
from ccsync.model.place import Place, join, repository_at, ssh_host

if TYPE_CHECKING:
    from ccsync.git.repository import Repository

log = logging.getLogger(__name__)

_FILE = "repositories.json"
_SSH_SECONDS = 5


class Known(Struct, omit_defaults=True):
    aliases: dict[str, list[str]] = {}  # by a project's identity here: those that it has on other machines
    worktrees: dict[str, str] = {}  # the main checkout of each worktree that has had a session
    mains: dict[str, str] = {}  # the main checkout of each git folder that lies apart from it. git does not keep that
    moved_from: dict[str, list[str]] = {}  # the earlier paths of each main checkout
    travelled: dict[str, tuple[str, str]] = {}  # by main checkout: the identity that it last had, and a commit of it

    def updated(self, new: "Known") -> "Known":
        """Returns it with what is new. An empty value there takes an entry out."""
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(new), strict=True)
        fields: list[Any] = [{key: value for key, value in (old | more).items() if value} for old, more in pairs]
        return Known(*fields)


class SshAliases:
    """Tells which host a name in the user's SSH config stands for."""

    def __init__(self, files: Files, base: Place) -> None:
        self._files, self._base = files, base
        self._ssh = cache(self._find_ssh)
        self.real_host = cache(self._ask_ssh)

    def _find_ssh(self) -> list[str]:
        """Returns the `ssh` that knows the user's hosts. Empty if they have configured none."""
        from ccsync.files.connect import configured_ssh

        config, command = join(self._base.style, self._base.home, ".ssh/config"), []
        with contextlib.suppress(CcsyncError):  # whatever connects with it says what is wrong
            command = [] if self._files.remote else configured_ssh()
        return ["ssh", "-F", config] if self._files.stat([config], follow=True)[0] else command

    def _ask_ssh(self, host: str) -> str:
        done = self._files.run([*self._ssh(), "-G", "--", host], seconds=_SSH_SECONDS) if self._ssh() else None
        found = re.search(r"(?m)^hostname (\S+)", done.output.decode("utf-8", "replace")) if done else None
        return found[1] if found else ""


class Repositories:
    """Finds the checkout of each project, and the aliases of its repository."""

    def __init__(self, files: Files, base: Place, state: SyncState, ssh_aliases: SshAliases) -> None:
        self._files, self._base, self._state = files, base, state
        self._ssh_aliases = ssh_aliases
        self._new = Known()
        # Python 3.11's `cached_property` would hold one lock for all machines while these read.
        self._loaded = cache(self._load)
        self._real_origin = cache(self._ask_git)
        self.has_commit = cache(self._look_for_commit)

    def open(self, checkout: str) -> "Repository":
        from ccsync.git.repository import Repository  # most commands run no git, and start sooner without it

        return Repository(self._files, checkout, self._base.machine)

    def earlier_origin(self, key: str, place: Place) -> str:
        """Returns the origin that a session or file has travelled with, if its folder now holds another repository.

        Containers that share a config directory mount one repository after another at the same path.
        """
        if not place.origin:
            return ""
        origin, commit = self._state.recorded_origin(key)
        if not origin or replace(place, origin=origin).repository == place.repository:
            return ""
        was_renamed = self.has_commit(place.root, commit)
        return "" if was_renamed else origin

    @property
    def _known(self) -> Known:
        return self._loaded()

    def _load(self) -> Known:
        return self._read() if self._state.may_have(_FILE) else Known()

    def _read(self) -> Known:
        try:
            return msgspec.json.decode(self._state.read(_FILE) or b"{}", type=Known)
        except ValueError:
            log.warning("%s is damaged. A project may need --to once more.", self._state.path(_FILE))
            return Known()

    def checkouts(self, projects: Collection[str]) -> dict[str, Checkout]:
        """Returns the checkout of each project. A worktree that has been removed still belongs to its repository."""
        base, known = self._base, self._known
        found = identify(self._files, base.style, base.home, projects)
        for checkout in found.values():
            if checkout.separate_git_folder:
                self._note("mains", checkout.separate_git_folder, checkout.root)
        earlier: dict[str, str] = {}
        for project, checkout in found.items():
            if main := known.mains.get(checkout.client_root):
                checkout = found[project] = checkout._replace(main=main)
            # The top of a bare layout is no worktree, though it is what is found above one that has gone.
            if checkout.root not in (checkout.main, checkout.client_root):
                self.note_worktree(checkout.root, checkout.main)
            elif roots := [root for root, main in known.worktrees.items() if main and _lies_in(base, project, root)]:
                earlier[project] = max(roots, key=len)
        roots = list(set(earlier.values()))
        gone = {root for root, stat in zip(roots, self._files.stat(roots), strict=True) if stat is None}
        for project, root in earlier.items():
            if root in gone:
                (main_checkout,) = identify(self._files, base.style, base.home, [known.worktrees[root]]).values()
                found[project] = main_checkout._replace(root=root)
            elif found[project].main == root and found[project].origin:
                self._note("worktrees", root, "")  # another repository has that path now
        return found

    def aliases(self, place: Place) -> tuple[str, ...]:
        """Returns the other identities of a project: those it was given, had before, or has behind an SSH alias."""
        earlier, commit = self._known.travelled.get(place.main, (place.identity, ""))
        if earlier != place.identity and self.has_commit(place.main, commit):
            self.note_aliases(place.identity, [earlier, *self._known.aliases.get(earlier, ())])
            self._note("travelled", place.main, (place.identity, commit))
        found = set(self._known.aliases.get(place.identity, ()))
        origin, host = place.origin, ssh_host(place.origin)
        if host and "." not in host:  # it may be short for another address, by `url.*.insteadOf`
            origin = self._real_origin(place.main, origin)
            found.add(repository_at(origin))
        if (host := ssh_host(origin)) and (real := self._ssh_aliases.real_host(host)):
            found.add(repository_at(origin).replace(host.lower(), real.lower(), 1))
        return tuple(sorted(found - {place.identity}))

    def _ask_git(self, checkout: str, origin: str) -> str:
        with contextlib.suppress(ItemError):
            return without_credentials(self.open(checkout).git("ls-remote", "--get-url", "--", origin)) or origin
        return origin

    def _look_for_commit(self, checkout: str, commit: str) -> bool:
        try:
            return bool(commit and self.open(checkout).commit_of(commit))
        except ItemError:
            return False

    def _note(self, table: str, key: str, value: object) -> None:
        if getattr(self._known, table).get(key) != value and _is_unicode([key, value]):
            getattr(self._known, table)[key] = getattr(self._new, table)[key] = value

    def note_worktree(self, root: str, main: str) -> None:
        self._note("worktrees", root, main)

    def worktrees_of(self, mains: Collection[str]) -> list[str]:
        """Returns the worktrees that these checkouts have been seen to have."""
        return [root for root, main in self._known.worktrees.items() if main in mains]

    def note_aliases(self, identity: str, others: Iterable[str], *, remove: bool = False) -> None:
        known = set(self._known.aliases.get(identity, ()))
        now = known - set(others) if remove else known | set(others) - {identity}
        if now != known:
            self._note("aliases", identity, sorted(now))

    def note_travelled(self, place: Place, commit: str) -> None:
        """Lets a repository that gets an origin, or another, be known for the same one."""
        if commit and self._known.travelled.get(place.main, ("", ""))[0] != place.identity:
            self._note("travelled", place.main, (place.identity, commit))

    def earlier_paths(self, main: str) -> tuple[str, ...]:
        return tuple(self._known.moved_from.get(main, ()))

    def note_move(self, before: Place, main: str) -> None:
        """Takes note that a main checkout has a new path. One that has no origin was known by the old one."""
        self._note("moved_from", main, sorted({*self.earlier_paths(before.main), before.main}))
        self.note_aliases(replace(before, main=main).identity, [before.identity])

    def follow_move(self, moved: Callable[[str], str]) -> None:
        """Takes note that some folders have new paths."""
        for root, main in list(self._known.worktrees.items()):
            self.note_worktree(moved(root), moved(main))
        for git_folder, main in list(self._known.mains.items()):
            self._note("mains", moved(git_folder), moved(main))

    def save(self) -> None:
        """Adds what has been noted to what is there now: a run that only reads has no lease."""
        if self._new != Known():
            self._state.replace(_FILE, msgspec.json.encode(self._read().updated(self._new)))
            self._new = Known()


def _lies_in(base: Place, path: str, folder: str) -> bool:
    return base.naming.parts_below(path, folder) is not None


def _is_unicode(value: object) -> bool:
    """Whether JSON can hold it. A path need not be UTF-8."""
    try:
        return bool(msgspec.json.encode(value))
    except UnicodeEncodeError:
        return False
