"""The interactive Claude Code, in a tmux server of its own."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time

import psutil

from tests.rigs.needs import need_program
from tests.rigs.real_client import shown, text
from tests.rigs.waiting import until


class Terminal:
    def __init__(self, client, computer, *arguments, command=None, client_command=None, env=None, size=(100, 60)):
        """`client_command` is another release of the client. With `command`, that runs, and nothing is waited for."""
        self.client, self.computer, self._program = client, computer, need_program("tmux")
        variables = computer.env | client.prepare(computer) | {"TERM": "xterm-256color"} | (env or {})
        _skip_the_dialogs(computer, variables["ANTHROPIC_API_KEY"])
        self._folder = tempfile.mkdtemp(prefix="tmux-", dir="/tmp")  # a socket's path must be short
        words = ["env", "-i", *(f"{name}={value}" for name, value in variables.items())]
        words += [*(command or client_command or client.command), *arguments]
        shell = ["sh", "-c", '"$@"; echo "ENDED $?"; exec cat', "sh"]
        self._tmux("new-session", "-d", "-x", size[0], "-y", size[1], "-c", computer.cwd, *shell, *words)
        self._shell = psutil.Process(int(self._tmux("display-message", "-p", "#{pane_pid}")))
        self._is_current = not client_command
        if client_command:
            self.wait_for("for shortcuts")
        elif command is None:
            self.wait_for("❯")  # noqa: RUF001
            until(lambda: self.entry)

    def close(self):
        with contextlib.suppress(psutil.Error):
            for process in self._shell.children():
                process.kill()
        self._tmux("kill-server")
        shutil.rmtree(self._folder)

    @property
    def process(self):
        return self._shell.children()[0]

    @property
    def entry(self):
        """What the client says of itself in its registry."""
        with contextlib.suppress(OSError, ValueError):
            return json.loads((self.computer.claude / f"sessions/{self.process.pid}.json").read_bytes())
        return {}

    @property
    def session_id(self):
        return until(lambda: self.entry)["sessionId"]

    @property
    def screen(self):
        """On one line, so that wrapping does not matter."""
        return " ".join(self._tmux("capture-pane", "-p").split())

    @property
    def lines(self):
        return self._tmux("capture-pane", "-p").splitlines()

    @property
    def history(self):
        """With what has scrolled away."""
        return self._tmux("capture-pane", "-p", "-S", "-")

    def wait_for(self, words, seconds=60):
        until(lambda: words in self.screen, seconds, lambda: f"{words!r} is not in: {self.screen}")

    def wait_until(self, status):
        until(lambda: self.entry.get("status") == status, what=lambda: self.screen)

    def press(self, key):
        self._tmux("send-keys", key)

    def type(self, words):
        self._tmux("send-keys", "-l", words)
        self.wait_for(words)
        time.sleep(0.3 if self._is_current else 2)  # an Enter that follows at once counts as part of a paste

    def send(self, words):
        self.type(words)
        self.press("Enter")

    def say(self, prompt, answer):
        """Takes a turn, and returns all that the model was shown. With no prompt, it sends what is in the box."""
        self.client.script([[text(answer)]] * 5)  # older clients spend some on warming up
        if prompt:
            self.type(prompt)
        self.press("Enter")
        self.wait_for(answer)
        if self._is_current:
            self.wait_until("idle")
        return shown(self.client.requests[-1])

    def quit(self):
        self.press("C-u")
        self.send("/exit")
        self.wait_for("ENDED")

    def _tmux(self, *words):
        command = [self._program, "-u", "-f", os.devnull, "-S", f"{self._folder}/s", *map(str, words)]
        variables = {"PATH": os.defpath, "LANG": "C.UTF-8", "HOME": self._folder}
        return subprocess.run(command, env=variables, capture_output=True, text=True).stdout


def _skip_the_dialogs(computer, key):
    path = computer.home / ".claude.json"
    state = json.loads(path.read_bytes()) if path.exists() else {}
    state |= {"hasCompletedOnboarding": True, "theme": "dark"}
    state["customApiKeyResponses"] = {"approved": [key[-20:]], "rejected": []}
    state.setdefault("projects", {}).setdefault(str(computer.cwd), {})["hasTrustDialogAccepted"] = True
    path.write_text(json.dumps(state))
