"""Made-up sessions in the client's form, for tests that need no real client."""

import itertools
import json
import os
import random
import re
import time
import uuid
from datetime import UTC, datetime

from ccsync.claude.folders import folder_name

_ticks = itertools.count()
_START = time.time() - 3600


def new_id():
    """From `random`, which hypothesis seeds, so that a history that fails can be played again."""
    return str(uuid.UUID(int=random.getrandbits(128), version=4))


def line(**fields):
    return json.dumps(fields, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def records(data):
    return [json.loads(each) for each in data.split(b"\n") if each]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def memory(computer, name="MEMORY.md"):
    return computer.claude / "projects" / folder_name(str(computer.cwd)) / "memory" / name


class MadeUpSession:
    def __init__(self, claude_dir, project, session_id=None, folder=None, age_days=0):
        self.claude, self.project, self.id = claude_dir, str(project), session_id or new_id()
        self.path = claude_dir / "projects" / (folder or folder_name(self.project)) / f"{self.id}.jsonl"
        self.folder = self.path.with_suffix("")
        self.age = age_days * 86_400

    @classmethod
    def at(cls, path):
        cwds = (each.partition(b'"cwd":')[2] for each in path.read_bytes().split(b"\n"))
        project = json.JSONDecoder().raw_decode(next(filter(None, cwds), b'""').decode("utf-8", "replace"))[0]
        return cls(path.parents[2], project, path.stem, path.parent.name)

    @property
    def data(self):
        return self.path.read_bytes()

    @property
    def prompts(self):
        users = [each for each in records(self.data) if each["type"] == "user" and not each.get("isMeta")]
        contents = [each["message"]["content"] for each in users]
        return [text for text in contents if isinstance(text, str) and not text.startswith("<")]

    @property
    def name(self):
        return next((each["customTitle"] for each in reversed(records(self.data)) if "customTitle" in each), "")

    def append(self, data):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(data)
        if self.age:
            os.utime(self.path, (time.time() - self.age,) * 2)
        return self

    def record(self, kind, content, **more):
        when = datetime.fromtimestamp(_START - self.age + next(_ticks) / 100, UTC).isoformat()
        message = {"role": kind, "content": content}
        common = {"cwd": self.project, "sessionId": self.id, "gitBranch": "main"}
        first = {"parentUuid": more.pop("parentUuid")} if "parentUuid" in more else {}
        return line(**first, type=kind, message=message, uuid=new_id(), timestamp=when, **common | more)

    def say(self, prompt, answer=None, **more):
        return self.append(self.turn(prompt, answer, **more))

    def turn(self, prompt, answer=None, **more):
        """The lines that a client would add which has loaded the transcript as it is now."""
        reply = [{"type": "text", "text": answer or f"Done, in {self.project}."}]
        asked = self.record("user", prompt, parentUuid=self._last_uuid(), **more)
        answered = self.record("assistant", reply, parentUuid=json.loads(asked)["uuid"])
        return asked + answered + line(type="last-prompt", lastPrompt=str(prompt)[:50], sessionId=self.id)

    def _last_uuid(self):
        if not self.path.exists():
            return None
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - 20_000, 0))
            found = re.findall(rb'"uuid":"([^"]+)".*\n', file.read())
        return found[-1].decode() if found else None

    @property
    def is_one_conversation(self):
        """Whether each turn follows the record before it, so that the client would hide none."""
        linked = [each for each in records(self.data) if "uuid" in each]
        return all(later.get("parentUuid") in (None, first["uuid"]) for first, later in itertools.pairwise(linked))

    def stop_in_mid_turn(self, prompt):
        asked = self.append(self.record("user", prompt, parentUuid=self._last_uuid()))
        call = [{"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "make"}}]
        return asked.append(self.record("assistant", call, parentUuid=self._last_uuid()))

    def use(self, tool, output="ok", **arguments):
        """Adds a tool call and its result."""
        call = {"type": "tool_use", "id": new_id(), "name": tool, "input": arguments}
        self.append(self.record("assistant", [call], parentUuid=self._last_uuid()))
        result = {"type": "tool_result", "content": output, "tool_use_id": call["id"]}
        return self.append(self.record("user", [result], parentUuid=self._last_uuid(), toolUseResult=output))

    def fill(self):
        """Adds what the client does when it loads a session that has stopped at a tool call."""
        unknown = "[Tool call interrupted: the session ended before this call's result was recorded.]"
        result = [{"type": "tool_result", "content": unknown, "tool_use_id": "toolu_1"}]
        self.append(self.record("user", result, parentUuid=self._last_uuid(), toolUseResult=unknown))
        answer = json.loads(self.record("assistant", [{"type": "text", "text": "No response requested."}]))
        answer["message"]["model"] = "<synthetic>"
        return self.append(line(**answer, parentUuid=self._last_uuid()))

    def open_and_quit(self):
        return self.append(self.record("user", "Caveat", isMeta=True) + self.record("user", "<command-name>/exit"))

    def rename(self, name):
        return self.append(line(type="custom-title", customTitle=name, sessionId=self.id))

    def with_sidecars(self):
        output = write(self.folder / "tool-results/out.txt", f"saved in {self.project}\n")
        write(self.folder / "subagents/agent-a1.jsonl", self.record("user", "look around"))
        write(self.claude / "file-history" / self.id / "0123abcd@v1", "print('v1')\n")
        write(self.claude / "tasks" / self.id / "1.json", '{"subject": "test it"}')
        write(self.claude / "todos" / f"{self.id}-agent-{self.id}.json", "[]")
        write(self.claude / "plans" / f"plan-{self.id[:8]}.md", "# Plan\n")
        return self.say("use a tool", slug=f"plan-{self.id[:8]}", toolUseResult={"persistedOutputPath": str(output)})

    def typed(self, prompt):
        entry = line(display=prompt, timestamp=next(_ticks), project=self.project, sessionId=self.id)
        self.claude.mkdir(exist_ok=True)
        with (self.claude / "history.jsonl").open("ab") as file:
            file.write(entry)
        return self.say(prompt)

    def running(self, pid=None, **more):
        """Registers it as open in a process, by default this one."""
        entry = {"pid": pid or os.getpid(), "sessionId": self.id, "startedAt": time.time() * 1000} | more
        return write(self.claude / "sessions" / f"{entry['pid']}.json", json.dumps(entry))
