"""Made-up transcript records, with the shapes and the key order of the real client's."""

import base64
import functools
import random
import sysconfig
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

Record = dict[str, Any]

CLIENT_VERSION = "2.1.358"
VERBS = ["Fix", "Refactor", "Test", "Document", "Speed up", "Simplify", "Review", "Rename"]
NOUNS = ["parser", "cache", "scheduler", "importer", "router", "logger", "queue", "index", "login", "report"]


@functools.cache
def _library_source() -> str:
    # Its tests are left out because not every Python ships them, and they hold sample keys.
    root = Path(sysconfig.get_path("stdlib"))
    skipped = {"site-packages", "dist-packages", "test", "tests", "idle_test", "encodings"}
    files = sorted(path for path in root.rglob("*.py") if skipped.isdisjoint(path.relative_to(root).parts))
    return "".join(path.read_text(encoding="utf-8", errors="replace") for path in files)


def source_text(rng: random.Random, length: int) -> str:
    """A stretch of real source code."""
    source = _library_source()
    start = rng.randrange(max(1, len(source) - length))
    return source[start : start + length]


def new_uuid(rng: random.Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


def new_title(rng: random.Random) -> str:
    return f"{rng.choice(VERBS)} the {rng.choice(NOUNS)} and the {rng.choice(NOUNS)}"


class Conversation:
    """Makes one transcript's records, each the child of the one before."""

    def __init__(self, rng: random.Random, session_id: str, cwd: str, clock: float, agent_id: str | None = None):
        self.rng = rng
        self.session_id = session_id
        self.cwd = cwd
        self.clock = clock
        self.agent_id = agent_id
        self.leaf: str | None = None
        self.last_prompt_text = ""

    def prompt(self) -> Record:
        self.last_prompt_text = new_title(self.rng)
        message = {"role": "user", "content": f"{self.last_prompt_text}:\n{self._text(120)}"}
        return self._chained({"promptId": new_uuid(self.rng), "type": "user", "message": message})

    def answer(self) -> Record:
        return self._assistant({"type": "text", "text": self._text(400)}, "end_turn")

    def attachment(self) -> Record:
        text = self._text(600)
        head = {"attachment": {"type": "hook_additional_context", "content": [text]}, "type": "attachment"}
        return self._chained(head, {"rendered": [{"content": text}], "renderedRole": "user"})

    def tool_call(self, saved_output: Path | None = None) -> Iterator[Record]:
        """Perhaps a thought, then a call and its result. `saved_output` is where a long result was put."""
        if self.rng.random() < 0.5:
            # Signatures do not compress, which is much of why transcripts compress only as far as they do.
            signature = base64.b64encode(self.rng.randbytes(self.rng.randint(150, 450))).decode()
            yield self._assistant({"type": "thinking", "thinking": self._text(300), "signature": signature}, None)

        call_id = f"toolu_{self.rng.randbytes(12).hex()}"
        shown = self._text(1250)
        if saved_output or self.rng.random() < 0.4:
            name, arguments = "Bash", {"command": f"grep -rn {self.rng.choice(NOUNS)} {self.cwd}/src"}
            details: Record = {"stdout": shown, "stderr": "", "interrupted": False}
            if saved_output:
                details["persistedOutputPath"] = str(saved_output)
        else:
            path = f"{self.cwd}/src/{self.rng.choice(NOUNS)}.py"
            name, arguments = "Read", {"file_path": path}
            lines = shown.split("\n")
            details = {"type": "text", "file": {"filePath": path, "content": shown, "numLines": len(lines)}}
            shown = "\n".join([f"{number}\t{line}" for number, line in enumerate(lines, 1)])
        yield self._assistant({"type": "tool_use", "id": call_id, "name": name, "input": arguments}, "tool_use")
        message = {"role": "user", "content": [{"tool_use_id": call_id, "type": "tool_result", "content": shown}]}
        yield self._chained(
            {"type": "user", "message": message}, {"toolUseResult": details, "sourceToolAssistantUUID": self.leaf}
        )

    def snapshot(self, backups: list[Path]) -> Record:
        now = self._timestamp()
        tracked = {
            f"src/module_{index}.py": {
                "backupFileName": backup.name,
                "version": 1,
                "backupTime": now,
                "realParentDir": f"{self.cwd}/src",
            }
            for index, backup in enumerate(backups)
        }
        return {
            "type": "file-history-snapshot",
            "messageId": self.leaf,
            "snapshot": {"messageId": self.leaf, "trackedFileBackups": tracked, "timestamp": now},
            "isSnapshotUpdate": False,
        }

    def title(self) -> Record:
        return {"type": "ai-title", "aiTitle": self.last_prompt_text, "sessionId": self.session_id}

    def last_prompt(self) -> Record:
        return {
            "type": "last-prompt",
            "lastPrompt": self.last_prompt_text,
            "leafUuid": self.leaf,
            "sessionId": self.session_id,
        }

    def _assistant(self, block: Record, stop_reason: str | None) -> Record:
        message = {
            "id": f"msg_{self.rng.randbytes(12).hex()}",
            "type": "message",
            "role": "assistant",
            "content": [block],
            "model": "claude-sonnet-4-5",
            "usage": {
                "input_tokens": self.rng.randrange(10),
                "cache_creation_input_tokens": self.rng.randrange(5_000),
                "cache_read_input_tokens": self.rng.randrange(150_000),
                "output_tokens": self.rng.randrange(2_000),
                "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
                "service_tier": "standard",
                "cache_creation": {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": 0},
            },
            "stop_reason": stop_reason,
        }
        return self._chained({"message": message, "type": "assistant"})

    def _chained(self, head: Record, tail: Record | None = None) -> Record:
        parent, self.leaf = self.leaf, new_uuid(self.rng)
        self.clock += self.rng.random() / 2  # Small steps, so that even 2 GB of records span only days.
        where = {
            "userType": "external",
            "entrypoint": "cli",
            "cwd": self.cwd,
            "sessionId": self.session_id,
            "version": CLIENT_VERSION,
            "gitBranch": "main",
        }
        # Clients differ in whether these come before or after a large `toolUseResult`.
        before, after = (where, {}) if int(self.session_id[0], 16) % 2 else ({}, where)
        return {
            "parentUuid": parent,
            "isSidechain": self.agent_id is not None,
            **({"agentId": self.agent_id} if self.agent_id else {}),
            **before,
            **head,
            "uuid": self.leaf,
            "timestamp": self._timestamp(),
            **(tail or {}),
            **after,
        }

    def _text(self, median_length: int) -> str:
        return source_text(self.rng, min(50_000, round(median_length * self.rng.lognormvariate(0, 1))))

    def _timestamp(self) -> str:
        return datetime.fromtimestamp(self.clock, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
