"""What a machine knows of its repositories that they do not tell: other names, and the worktrees that have gone."""

import contextlib
import logging
import re
from collections.abc import Callable, Collection, Iterable
from functools import cache, cached_property

import msgspec
from msgspec import Struct

from ccsync.errors import CcsyncError
from ccsync.files.interface import Files
from ccsync.git.identity import Checkout, identify
from ccsync.machine.sync_state import SyncState
from ccsync.model.place import Place, join, repository_at, ssh_host

log = logging.getLogger(__name__)

_FILE = "repositories.json"
_SSH_SECONDS = 5


class _Known(Struct, omit_defaults=True):
    aliases: dict[str, list[str]] = {}  # by a project's identity here: those that it has on other machines
    worktrees: dict[str, str] = {}  # the main checkout of each worktree that has had a session


class Repositories:
    """Finds the checkout of each project, and the aliases of its repository."""

    def __init__(self, files: Files, base: Place, state: SyncState, has_file: Callable[[str], bool]) -> None:
        """`has_file` tells whether the state's folder may have a file of some name."""
        self._files, self._base, self._state, self._has_file = files, base, state, has_file
        self._new = _Known()
        self._real_host = cache(self._ask_ssh)

    @cached_property
    def _known(self) -> _Known:
        return self._read() if self._has_file(_FILE) else _Known()

    def _read(self) -> _Known:
        try:
            return msgspec.json.decode(self._state.read(_FILE) or b"{}", type=_Known)
        except ValueError:
            log.warning("%s is damaged. A project may need --to once more.", self._state.path(_FILE))
            return _Known()

    def checkouts(self, projects: Collection[str]) -> dict[str, Checkout]:
        """Returns the checkout of each project. A worktree that has been removed still belongs to its repository."""
        base, worktrees = self._base, self._known.worktrees
        found = identify(self._files, base.style, base.home, projects)
        earlier: dict[str, str] = {}
        for project, checkout in found.items():
            # The top of a bare layout is no worktree, though it is what is found above one that has gone.
            if checkout.root not in (checkout.main, checkout.client_root):
                self.note_worktree(checkout.root, checkout.main)
            elif roots := [root for root in worktrees if base.naming.parts_below(project, root) is not None]:
                earlier[project] = max(roots, key=len)
        if earlier:
            roots = list(set(earlier.values()))
            gone = {root for root, stat in zip(roots, self._files.stat(roots), strict=True) if stat is None}
            mains = identify(self._files, base.style, base.home, {worktrees[root] for root in gone})
            found |= {
                each: mains[worktrees[root]]._replace(root=root) for each, root in earlier.items() if root in gone
            }
        return found

    def aliases(self, place: Place) -> tuple[str, ...]:
        """Returns the other identities of a project: those that the user has given it, and that behind an SSH alias."""
        found = set(self._known.aliases.get(place.identity, ()))
        if (host := ssh_host(place.origin)) and (real := self._real_host(host)):
            found.add(repository_at(place.origin).replace(host.lower(), real.lower(), 1))
        return tuple(sorted(found - {place.identity}))

    @cached_property
    def _ssh(self) -> list[str]:
        """The `ssh` that knows the user's hosts. Empty if they have configured none."""
        from ccsync.files.connect import configured_ssh

        config, command = join(self._base.style, self._base.home, ".ssh/config"), []
        with contextlib.suppress(CcsyncError):  # whatever connects with it says what is wrong
            command = [] if self._files.remote else configured_ssh()
        return ["ssh", "-F", config] if self._files.stat([config], follow=True)[0] else command

    def _ask_ssh(self, host: str) -> str:
        done = self._files.run([*self._ssh, "-G", "--", host], seconds=_SSH_SECONDS) if self._ssh else None
        found = re.search(r"(?m)^hostname (\S+)", done.output.decode("utf-8", "replace")) if done else None
        return found[1] if found else ""

    def note_worktree(self, root: str, main: str) -> None:
        if self._known.worktrees.get(root) != main and not re.search("[\ud800-\udfff]", root + main):
            self._known.worktrees[root] = self._new.worktrees[root] = main

    def note_aliases(self, identity: str, others: Iterable[str]) -> None:
        known = self._known.aliases.get(identity, [])
        if more := set(others) - {identity, *known}:
            self._known.aliases[identity] = self._new.aliases[identity] = sorted({*known, *more})

    def follow_move(self, moved: Callable[[str], str]) -> None:
        """Takes note that some folders have new paths."""
        for root, main in list(self._known.worktrees.items()):
            self.note_worktree(moved(root), moved(main))

    def save(self) -> None:
        """Adds what has been noted to what is there now: a run that only reads has no lease."""
        if self._new != _Known():
            now = self._read()
            both = _Known(now.aliases | self._new.aliases, now.worktrees | self._new.worktrees)
            self._state.replace(_FILE, msgspec.json.encode(both))
            self._new = _Known()
