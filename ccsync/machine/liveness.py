"""Which sessions a client has open. Its registry outlives a crash, so each entry is checked against its process."""

import time
from typing import Any

import msgspec
from msgspec import Struct

from ccsync.files.interface import Files, read_small
from ccsync.model.place import Place, join
from ccsync.model.times import DAY

_START_SLACK = 60  # the clock may be stepped between a process's start and its registration


class _Entry(Struct):
    pid: int
    sessionId: str
    startedAt: float | None = None
    procStart: Any = None
    pidDomain: Any = None


def running_sessions(files: Files, base: Place) -> set[str]:
    folder = join(base.style, base.config_dir, "sessions")
    (listing,) = files.list_folders([folder])
    if isinstance(listing, OSError):
        raise listing
    names = [name for name in listing if name.endswith(".json")]
    running = set()
    for name, data in zip(names, read_small(files, [join(base.style, folder, name) for name in names]), strict=True):
        try:
            entry = msgspec.json.decode(data or b"", type=_Entry)
        except ValueError:
            continue
        alive = _is_alive(files, entry) if 0 < entry.pid < 1 << 32 else False
        # Where no process can be seen, a day without a sign of life has to count as a crash.
        if alive or (alive is None and time.time() - listing[name].mtime < DAY):
            running.add(entry.sessionId)
    return running


def _is_alive(files: Files, entry: _Entry) -> bool | None:
    """None where it cannot be told."""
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
    """A process that began after the entry was written has only inherited the pid."""
    return entry.startedAt is None or started <= entry.startedAt / 1000 + _START_SLACK
