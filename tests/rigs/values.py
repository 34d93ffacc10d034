"""Made-up lines, outlines and sessions that exist only in memory, for tests of the pure rules."""

import hashlib
from datetime import UTC, datetime, timedelta

from ccsync.claude.folders import folder_name
from ccsync.claude.scanner import scan
from ccsync.model.items import File, Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.place import Place
from tests.rigs.sessions import line

ID = "11111111-1111-4111-8111-111111111111"
START = datetime(2026, 1, 1, tzinfo=UTC)


def turn(uuid, second=0, text=None, **fields):
    """A prompt, typed `second` seconds after START. Unless `text` is given, it says its uuid."""
    message = {"role": "user", "content": uuid if text is None else text}
    timestamp = (START + timedelta(seconds=second)).isoformat()
    return line(type="user", uuid=uuid, timestamp=timestamp, message=message, **fields)


def idle(text, **fields):
    return line(type="system", content=text, **fields)


def named(name):
    return line(type="custom-title", customTitle=name)


def outline(*lines):
    return scan(lines, "").outline


def file(content):
    return File(size=len(content), mtime=0, sha256=hashlib.sha256(content).hexdigest())


def transcript(*lines):
    scanned = scan(lines, "")
    return File(size=scanned.size, mtime=0, sha256=scanned.sha256, outline=scanned.outline)


def place(machine="laptop", project="/home/ana/app", **fields):
    defaults = {
        "style": "posix",
        "home": "/home/ana",
        "config_dir": "/home/ana/.claude",
        "folder": folder_name(project),
        "root": project,
        "main": project,
    }
    return Place(machine=machine, project=project, **(defaults | fields))


def session(*lines, id=ID, at=None, files=None):
    """A session with these lines and other `files`. Without lines it has no transcript."""
    all_files = {}
    if lines:
        all_files[TRANSCRIPT] = transcript(*lines)
    all_files.update(files or {})
    return Session(id=id, place=at or place(), files=all_files)
