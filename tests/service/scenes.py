"""What happens around a window that is left open."""

import contextlib
import json
import subprocess
import sys
import threading
from pathlib import Path

from ccsync.service.client import ask
from ccsync.service.status import Running, running_service
from tests.rigs.computer import INSTALLED
from tests.rigs.real_client import shown, text
from tests.rigs.sessions import line, new_id, records
from tests.rigs.waiting import until

CAN_HALT = {"PYTHONPATH": str(Path(__file__).parents[1] / "rigs/stopping")}


def check_now(computer, session_id):
    """Has the service look at the remote, and returns the sessions that are behind."""
    answer = ask(computer.service_folder, {"ask": "check", "session_id": session_id, "seconds": 30}, 40)
    assert answer and not answer["error"], answer
    return answer["behind"]


def windows_of(computer):
    return (running_service(computer.service_folder) or Running()).sessions


def reloading(computer):
    return computer.service_folder.reloading()


def has(computer, words):
    return any(words.encode() in session.data for session in computer.sessions().values())


def pull_until(computer, words, remote="hub"):
    until(lambda: computer.ccsync("pull", remote, code=None) and has(computer, words))


def go_on(computer, client, session_id, answer="DESKTOP-ANSWER"):
    client.say(computer, "go on", "--resume", session_id, replies=[[text(answer)]])


def judge(computer, client, session_id):
    """Returns what a later resume shows the model."""
    until(lambda: not windows_of(computer) and not reloading(computer))
    computer.wait_until_idle()
    return shown(client.say(computer, "what now?", "--resume", session_id))


def halt_at(computer, step):
    (computer.home / "halted").unlink(missing_ok=True)
    (computer.home / "halt-at").write_text(str(step))


def halted(computer):
    return (computer.home / "halted").exists()


def go_on_after_halt(computer):
    (computer.home / "halted").unlink()


def fire(computer, event, session, env=None, **fields):
    """Runs the hook as the client would, and returns its answer."""
    fields = {"hook_event_name": event, "transcript_path": str(session.path), "source": "resume"} | fields
    if event == "UserPromptSubmit":
        del fields["source"]
    command, feed = [*INSTALLED, "run-hook"], json.dumps(fields).encode()
    done = subprocess.run(command, input=feed, env=computer.env | (env or {}), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout or "{}")


class MadeUpWindow:
    """Stands in for a client and its plugin, where the real ones would take too long. All of ccsync is real."""

    def __init__(self, computer, session, *, plugin=True):
        self.computer, self.session = computer, session
        self.logged, self.status_line, self.loads, self.refusal = [], None if plugin else "", 0, ""
        self.is_rewound = False
        self.process = subprocess.Popen(
            [sys.executable, "-c", "input()"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self._env, self._child = {"CLAUDE_PID": str(self.process.pid)}, None
        self._load(session.id)
        self.set_status("idle")
        self.fire("SessionStart", source="startup")
        if plugin:
            command = [*INSTALLED, "run-plugin", "window", str(computer.claude)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self._child = subprocess.Popen(command, env=computer.env | self._env, **pipes)
            self._server = threading.Thread(target=self._serve)
            self._server.start()
            until(lambda: self.status_line is not None)
        computer.wait_until_idle()

    def close(self):
        self.process.kill()
        self.process.communicate()
        if self._child:
            with contextlib.suppress(OSError):
                self._child.stdin.close()
            self._server.join()
            self._child.wait()

    def set_status(self, status, **more):
        self.session.running(self.process.pid, status=status, **more)
        ask(self.computer.service_folder, {"ask": "try again"})

    def fire(self, event, env=None, **fields):
        return fire(self.computer, event, self.session, env=self._env | (env or {}), **fields)

    def submit(self, prompt="a prompt"):
        """Returns the guard's answer. A prompt that is stopped leaves a record, as in the client."""
        answer = self.fire("UserPromptSubmit", prompt=prompt)
        if "decision" in answer:
            self.log(answer["reason"])
        return answer

    def log(self, content):
        parent, self._leaf = self._leaf, new_id()
        self.session.append(line(type="system", uuid=self._leaf, parentUuid=parent, content=content))

    def _load(self, session_id):
        """Like the client, it goes back from the last record, and so misses any other branch."""
        self.session = self.computer.find(session_id)
        by_uuid = {each["uuid"]: each for each in records(self.session.data) if "uuid" in each}
        self._leaf, self.shown = list(by_uuid)[-1], ""
        record = by_uuid[self._leaf]
        while record:
            self.shown += json.dumps(record.get("message"))
            record = by_uuid.get(record.get("parentUuid"))

    def _serve(self):
        for order in map(json.loads, self._child.stdout):
            if "load" in order and not self.refusal:
                self._load(order["load"])
                self.set_status("idle")
                self.loads += 1
            if "log" in order:
                self.log(order["log"])
                self.logged.append(order["log"])
            self.status_line = order.get("status", self.status_line)
            answer = {
                "session_id": self.session.id,
                "is_rewound": self.is_rewound,
                "error": self.refusal if "load" in order else "",
            }
            with contextlib.suppress(OSError, ValueError):
                print(json.dumps(answer), file=self._child.stdin, flush=True)
