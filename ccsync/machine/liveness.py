"""Which sessions a client has open. Its registry outlives a crash, so each entry is checked against its process."""

import contextlib
import re
import time
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from ccsync.claude.folders import folder_name
from ccsync.claude.scanner import time_of_clear
from ccsync.errors import Busy, to_user_error
from ccsync.files.interface import Files, Range, Stat, read_small
from ccsync.files.spool import Spool
from ccsync.machine.listing import Listing
from ccsync.machine.sync_state import SyncState
from ccsync.model.place import Place, join
from ccsync.model.presence import Presence
from ccsync.model.times import DAY

_START_SLACK = 60  # the clock may be stepped between a process's start and its registration
_STATUS_SLACK = 60  # between a /clear and the entry's last change of status
_WRITE_SLACK = 2  # the client writes to the old transcript once more just after /clear
_LARGEST_ENTRY = 1 << 16


class OpenElsewhere(Busy):
    """A session may be open where this machine cannot see a window for it."""


class Client(NamedTuple):
    """A Claude Code that is running."""

    pid: int
    session_id: str
    status: str  # idle, busy, waiting, dialog, or shell while only a background command runs
    is_attended: bool  # unlike `claude -p` and a program that uses the SDK
    is_background: bool = False  # started by `claude --bg`
    was_prompted: bool = False
    job: str = ""  # of a background one: the first 8 characters of the id that it was started with

    def goes_on_from(self, session_id: str) -> bool:
        """A background job keeps its name when /clear or /resume gives it another session."""
        return session_id == self.session_id or session_id[:8] == self.job


class Reload(NamedTuple):
    """A client that is about to read its session again, or just has. Only then may turns be added under it."""

    pid: int
    session_id: str
    is_done: bool


class _Entry(Struct):
    pid: int
    sessionId: str
    cwd: Any = None
    status: Any = None
    startedAt: float | None = None
    updatedAt: Any = None
    procStart: Any = None
    pidDomain: Any = None
    entrypoint: Any = None
    waitingFor: Any = None
    kind: Any = None
    jobId: Any = None
    promptedAt: Any = None
    statusUpdatedAt: Any = None


class Registry:
    """The `sessions` folder of a config directory. It is read anew for each question."""

    def __init__(self, files: Files, base: Place) -> None:
        self._files, self._base = files, base
        self._folder = join(base.style, base.config_dir, "sessions")
        self._cleared_at: dict[str, float] = {}
        self.waiting_pid = 0  # of a client that does nothing until this run has ended, whatever its entry says

    def open_sessions(self, listing: Listing, state: SyncState, reload: Reload | None) -> dict[str, Busy]:
        """Returns the id of each session that is open now, with the reason that it must wait."""
        machine = self._base.machine
        found: dict[str, Busy] = {}
        try:
            entries = self._entries()
        except OSError as error:
            told = to_user_error(error)
            unknown = OpenElsewhere(f"it may be running on {machine}: {told.message}", told.hint)
            return dict.fromkeys(listing.transcripts, unknown)
        for path, stat, entry in entries:
            if reload and entry.pid == reload.pid and (reload.is_done or entry.status == "idle"):
                continue
            reason = self._reason(path, stat, entry)
            if reason:
                hint = "Quit Claude Code in that project there, then run the command again."
                cleared = Busy(f"it may be running on {machine}: it began with /clear in a window that is open", hint)
                unclaimed = set(self._begun_by_clear(entry, listing, state))
                unclaimed -= {other.sessionId for _, _, other in entries}
                found = dict.fromkeys(unclaimed, cleared) | found
                found[entry.sessionId] = reason
        return found

    def clients(self) -> list[Client]:
        """Returns the clients that are running on this host."""
        found = []
        for path, stat, entry in self._entries():
            reason = self._reason(path, stat, entry)
            if reason and not isinstance(reason, OpenElsewhere):
                is_attended = not str(entry.entrypoint).startswith("sdk-")
                status = "dialog" if entry.waitingFor == "dialog open" else str(entry.status or "idle")
                is_background, was_prompted, job = entry.kind == "bg", _has_taken_prompt(entry), str(entry.jobId or "")
                found.append(Client(entry.pid, entry.sessionId, status, is_attended, is_background, was_prompted, job))
        return found

    def presence(self, machine_id: str = "") -> Presence:
        """Returns what is open now. A registry that cannot be read is named wherever it holds something up."""
        clients = []
        with contextlib.suppress(OSError):
            clients = self.clients()
        return Presence(machine_id, self._base.machine, time.time(), {each.session_id: each.status for each in clients})

    def is_in_mid_turn(self, checkout: str, others: Collection[str]) -> bool:
        """Whether a client is working in a checkout. `others` are the repository's other ones, which may lie in it."""
        naming = self._base.naming
        inner = [other for other in others if naming.parts_below(other, checkout)]
        for folder in self._files.resolve(self._folders_in_mid_turn()):
            if naming.parts_below(folder, checkout) is not None:
                if all(naming.parts_below(folder, other) is None for other in inner):
                    return True
        return False

    def _folders_in_mid_turn(self) -> list[str]:
        """Returns the folder of each client that is working on a turn, or waiting for an answer in one."""
        working = [found for found in self._entries() if found[2].status in ("busy", "waiting")]
        working = [found for found in working if found[2].pid != self.waiting_pid]
        return [str(entry.cwd) for path, stat, entry in working if entry.cwd and self._reason(path, stat, entry)]

    def _entries(self) -> list[tuple[str, Stat, _Entry]]:
        """Returns the entries, with their files. Raises if one that may be a live client's cannot be read."""
        (listing,) = self._files.list_folders([self._folder])
        if isinstance(listing, OSError):
            raise listing
        names = [name for name, stat in listing.items() if name.endswith(".json") and stat.kind != "dir"]
        paths = [join(self._base.style, self._folder, name) for name in names]
        entries = []
        with Spool() as spool:
            contents = self._files.fetch([Range(path, 0, _LARGEST_ENTRY) for path in paths], spool)
            for name, path, content in zip(names, paths, contents, strict=True):
                try:
                    entries.append((path, listing[name], msgspec.json.decode(b"".join(content()), type=_Entry)))
                except (ValueError, FileNotFoundError):
                    continue
                except OSError:
                    pid = name.removesuffix(".json")
                    if pid.isdecimal() and self._reason(path, listing[name], _Entry(int(pid), "")):
                        raise
        return entries

    def _reason(self, path: str, stat: Stat, entry: _Entry) -> Busy | None:
        """Returns why the entry's session must wait, or None if its client has ended."""
        machine = self._base.machine
        if not 0 < entry.pid < 1 << 32:
            return None
        if _is_of_another_host(self._files, entry):
            return OpenElsewhere(
                f"it is running on another host that shares the home of {machine}",
                f"Quit Claude Code on that host. If it has crashed, or the home was copied from there, delete {path}",
            )
        alive = _is_alive(self._files, entry)
        # Where no process can be seen, a day without a sign of life has to count as a crash.
        if alive or (alive is None and time.time() - stat.mtime < DAY):
            return running_error(machine)
        return None

    def _begun_by_clear(self, entry: _Entry, listing: Listing, state: SyncState) -> list[str]:
        """Returns the sessions that this client may have gone on to with /clear, which its entry can fail to show."""
        registered = listing.transcripts_of(entry.sessionId)
        key = self._base.naming.key
        folders = set(map(key, [*registered, folder_name(str(entry.cwd))]))
        earliest = max([(entry.startedAt or 0) / 1000, *(found.stat.mtime for found in registered.values())])
        earliest -= _WRITE_SLACK
        latest = entry.updatedAt / 1000 + _STATUS_SLACK if isinstance(entry.updatedAt, int | float) else float("inf")
        candidates = {
            found.path: session_id
            for folder in listing.folder_names
            if key(folder) in folders
            for session_id, found in listing.transcripts_in(folder).items()
            if found.stat.mtime >= earliest and session_id != entry.sessionId
        }
        unread = [path for path in candidates if path not in self._cleared_at]
        for path, start in zip(unread, read_small(self._files, unread), strict=True):
            when = time_of_clear(start or b"")
            self._cleared_at[path] = 0 if not when or candidates[path] in state.arrivals() else when
        times = {session_id: self._cleared_at[path] for path, session_id in candidates.items()}
        return [session_id for session_id, when in times.items() if when and earliest <= when <= latest]


def running_error(machine: str) -> Busy:
    return Busy(f"it is running on {machine}", "Quit Claude Code there, then run the command again.")


def _has_taken_prompt(entry: _Entry) -> bool:
    """The client notes a prompt a moment before it turns busy."""
    times = entry.promptedAt, entry.statusUpdatedAt
    return all(isinstance(each, int | float) for each in times) and bool(times[0] <= times[1])


def _is_of_another_host(files: Files, entry: _Entry) -> bool:
    theirs = re.match(r"linux:([0-9a-f]+):", str(entry.pidDomain))
    if theirs is None:
        return False
    (own,) = read_small(files, ["/etc/machine-id"], 64)
    return bool(own and own.strip()) and (own or b"").strip() != theirs[1].encode()


def _is_alive(files: Files, entry: _Entry) -> bool | None:
    """Whether the entry's process is still running. None where that cannot be told."""
    if not files.windows:
        status, own_status = read_small(files, [f"/proc/{entry.pid}/stat", "/proc/self/stat"], 4096)
        fields = (status or b"").rpartition(b")")[2].split()
        alive = len(fields) > 19 and fields[0] != b"Z"
        if alive and str(entry.procStart) == fields[19].decode():
            return True
        if own_status:
            domain = str(entry.pidDomain)
            if ":pid:[" in domain and not domain.endswith(files.read_link("/proc/self/ns/pid") or ""):
                return None  # a container that shares this config directory
            if not alive or entry.procStart is not None:
                return False
            if files.remote:
                return True
    if str(entry.pidDomain).startswith("linux:") and (files.windows or files.macos):
        return None  # a container here is a virtual machine, with pids of its own
    return _asked_by_shell(files, entry) if files.remote else _asked_locally(entry)


def _asked_locally(entry: _Entry) -> bool:
    import psutil

    try:
        process = psutil.Process(entry.pid)
        return process.status() != psutil.STATUS_ZOMBIE and _started_in_time(entry, process.create_time())
    except psutil.Error:  # gone, or another user's, and so not the client that registered here
        return False


def _asked_by_shell(files: Files, entry: _Entry) -> bool | None:
    done = files.run(["ps", "-o", "etime=", "-p", str(entry.pid)])
    if done is None or done.errors:
        return None
    days, _, clock = done.output.decode("ascii", "replace").strip().rpartition("-")
    if not clock.replace(":", "").isdigit():
        return False
    age = int(days or 0) * DAY + sum(int(part) * 60**power for power, part in enumerate(reversed(clock.split(":"))))
    return _started_in_time(entry, time.time() - age)


def _started_in_time(entry: _Entry, started: float) -> bool:
    """Whether a process can be the entry's. One that began after it was written has only inherited the pid."""
    return entry.startedAt is None or started <= entry.startedAt / 1000 + _START_SLACK
