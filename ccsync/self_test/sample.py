"""A made-up session with one of everything that travels, and the check that a copy of it is right."""

import json
import random
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ccsync.claude.folders import folder_name
from ccsync.errors import CcsyncError
from ccsync.files.interface import Range, Write, raise_first
from ccsync.files.local import LocalFiles, read_range
from ccsync.files.streams import from_bytes
from ccsync.model.place import Place, join

_CHECKPOINTS = 300  # more files than some SFTP servers can have open
_LARGE_OUTPUT = 600_000  # more than one SFTP request carries


class Sample:
    """Writes the session, and remembers what any copy must hold."""

    def __init__(self) -> None:
        self.id = str(uuid.uuid4())
        self._records: list[dict[str, Any]] = []
        self._files: dict[str, bytes] = {}  # by their paths in a config directory, with {folder} for the project's

    def begin(self, place: Place) -> None:
        own = f"projects/{{folder}}/{self.id}"
        self._add(place, f"{own}/tool-results/large.txt", random.randbytes(_LARGE_OUTPUT))
        self._add(place, f"{own}/tool-results/r\u00e9sum\u00e9 1.txt", b"line ends\r\nof both kinds\n")
        self._add(place, f"{own}/subagents/agent-a1.meta.json", b'{"agentType":"self-test"}')
        self._add(place, f"tasks/{self.id}/1.json", b'{"subject":"come back whole"}')
        self._add(place, "projects/{folder}/memory/MEMORY.md", b"- This project is made up.\n")
        for number in range(_CHECKPOINTS):
            self._add(place, f"file-history/{self.id}/{number:016x}@v1", b"version %d\n" % number)
        self.add_turn(place, "Does this survive? \u00e9 \u65e5\u672c\u8a9e \U0001f680")

    def add_turn(self, place: Place, prompt: str) -> None:
        answer = [{"type": "text", "text": f"I am in {place.project}, and this path must never be rewritten."}]
        for role, content in (("user", prompt), ("assistant", answer)):
            record = {
                "parentUuid": self._records[-1]["uuid"] if self._records else None,
                "type": role,
                "message": {"role": role, "content": content},
                "uuid": str(uuid.uuid4()),
                "timestamp": datetime.now(UTC).isoformat(),
                "cwd": place.project,
                "sessionId": self.id,
            }
            self._records.append(record)
            _append(place, self._transcript, _line(record))

    def check(self, place: Place) -> None:
        """Raises unless the session is where the client looks for it, with nothing changed but its folder."""
        transcript = b"".join(_line(record | {"cwd": place.project}) for record in self._records)
        for name, expected in ({self._transcript: transcript} | self._files).items():
            what = "the transcript" if name == self._transcript else f"the file {ascii(Path(name).name)[1:-1]}"
            try:
                found = b"".join(read_range(Range(_path(place, name), 0, len(expected) + 1)))
            except FileNotFoundError:
                raise Differs(f"{what} is not where Claude Code looks for it") from None
            if found != expected:
                raise Differs(f"{what} has changed on the way")

    @property
    def _transcript(self) -> str:
        return f"projects/{{folder}}/{self.id}.jsonl"

    def _add(self, place: Place, name: str, data: bytes) -> None:
        self._files[name] = data
        _append(place, name, data)


class Differs(CcsyncError):
    """A copy is wrong. The message has nothing private in it."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "Do not rely on this remote yet, and send us this report.")


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def _path(place: Place, name: str) -> str:
    return join(place.style, place.config_dir, name.replace("{folder}", folder_name(place.project)))


def _append(place: Place, name: str, data: bytes) -> None:
    files, path = LocalFiles(), _path(place, name)
    files.make_folders([str(Path(path).parent)])
    raise_first(files.write([Write(path, from_bytes(data), append=True)]))
