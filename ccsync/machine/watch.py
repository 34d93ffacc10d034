"""Notices what changes in a config directory, on this machine or another.

It polls, since events do not cross SFTP or NFS, and inotify's watches are scarce. A look is one batch of `stat` for the
few paths where work shows first. All the rest is listed when one of those has changed, and otherwise now and then.
"""

import heapq
import time

from ccsync.claude.contents import SETUP_FOLDERS, is_generated, is_installed, is_reserved
from ccsync.files.interface import Files, Stat
from ccsync.machine.listing import Listing
from ccsync.machine.settings import MachineSettings
from ccsync.machine.trash import TRASH
from ccsync.model.names import HISTORY
from ccsync.model.place import Place
from ccsync.model.stamps import Stamp, Stamps

_NEWEST = 4  # so many transcripts are looked at each time
_SIGNS = ("projects", "sessions", "ccsync", HISTORY)  # one of them changes with a client, a prompt or a transfer
# A listing is repeated after so many times the processor time that it took, within these seconds.
_RARITY, _SOONEST, _LATEST = 1500, 5, 120
_SETTLING_SECONDS = 1.1  # SFTP has whole seconds, and a transcript comes a moment after its first prompt


class MachineWatch:
    def __init__(self, files: Files, base: Place) -> None:
        self._files, self._base = files, base
        self._stamps = Stamps()
        self._seen: dict[str, Stat | None] = {}
        self._transcripts: dict[str, str] = {}  # the session of each path in `_seen` that is one
        self._registry: list[str] = []
        self._due = 0.0
        self._client_state: tuple[str, Stat | None] = ("", None)
        self._servers = 0

    def look(self) -> Stamps:
        """Returns the same object for as long as nothing has changed, not even the status of a client."""
        now = dict(zip(self._seen, self._files.stat(list(self._seen), follow=True), strict=True))
        changed = {path: stat for path, stat in now.items() if stat != self._seen[path]}
        self._seen = now
        grown = {path: stat for path, stat in changed.items() if stat and path in self._transcripts}
        if changed.keys() - grown.keys() - set(self._registry):
            self._list_all(is_news=True)
            self._due = min(self._due, time.monotonic() + _SETTLING_SECONDS)
        elif time.monotonic() >= self._due:
            self._list_all(is_news=bool(changed))
        elif changed:
            stamps = {self._transcripts[path]: Stamp(stat.mtime, stat.size) for path, stat in grown.items()}
            self._stamps = self._stamps._replace(sessions={**self._stamps.sessions, **stamps})
        return self._stamps

    def _list_all(self, *, is_news: bool) -> None:
        began, listing = time.thread_time(), Listing(self._files, self._base, is_lazy=True)
        newest = {
            session_id: max(copies.items(), key=lambda pair: pair[1].stat.mtime)
            for session_id, copies in listing.transcripts.items()
        }
        sessions = {session_id: Stamp(found.stat.mtime, found.stat.size) for session_id, (_, found) in newest.items()}
        stamps = Stamps(sessions, self._other(listing))
        if is_news or stamps != self._stamps:
            self._stamps = stamps
        recent = heapq.nlargest(_NEWEST, sessions, key=sessions.__getitem__)
        self._transcripts = {newest[each][1].path: each for each in recent}
        self._registry = [
            listing.path("sessions", name) for name in listing.areas["sessions"] if name.endswith(".json")
        ]
        folders = [listing.path("projects", newest[each][0]) for each in recent]
        paths = [*map(listing.path, _SIGNS), *folders, *self._registry, *self._transcripts]
        self._seen = dict(zip(paths, self._files.stat(paths, follow=True), strict=True))
        self._seen.update((newest[each][1].path, newest[each][1].stat) for each in recent)  # as in the stamps
        self._due = time.monotonic() + min(max((time.thread_time() - began) * _RARITY, _SOONEST), _LATEST)

    def _other(self, listing: Listing) -> int:
        top = listing.entries([listing.path()])[0]
        roots = [*listing.memory_folders().values(), *(listing.path(name) for name in SETUP_FOLDERS if name in top)]
        trees = listing.walk(roots, skip=lambda name: is_generated(name) or is_installed(name))
        files = [tuple(found) for tree in trees.values() for found in tree.files.values()]
        files += [(name, stat) for name, stat in top.items() if stat.kind == "file" and not is_reserved(name)]
        trash = self._files.stat([listing.path("ccsync", TRASH)])[0] if TRASH in listing.areas["ccsync"] else None
        return hash((frozenset(files), trash, self._servers_now()))

    def _servers_now(self) -> int:
        """The client writes the file with the MCP servers all the time, so only they count."""
        path, stat = self._client_state
        if not path or self._files.stat([path], follow=True) != [stat]:
            state = MachineSettings(self._files, self._base).client_state
            self._client_state = (state.path, self._files.stat([state.path], follow=True)[0])
            servers = {project: state.servers(project) for project in ("", *state.projects)}
            self._servers = hash(repr([pair for pair in servers.items() if pair[1]]))
        return self._servers
