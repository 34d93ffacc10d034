import contextlib
import json
import shlex

import psutil
import pytest

from tests.rigs.sessions import write
from tests.rigs.waiting import until


class Box:
    """The desktop, with a `claude` in ~/.local/bin. What that needs is set only for a login shell."""

    def __init__(self, computer, client):
        self.computer, self.program = computer, computer.home / ".local/bin/claude"
        self.variables = {name: value for name, value in client.prepare(computer).items() if name != "PATH"}
        (computer.home / "bin/claude").unlink()
        self.program.parent.mkdir(parents=True, exist_ok=True)
        self.program.symlink_to(client.command[-1])
        self.write_profile()
        self.trust(computer.cwd)

    def write_profile(self, without=""):
        lines = [f"export {name}={shlex.quote(value)}\n" for name, value in self.variables.items() if name != without]
        for name in (".profile", ".zprofile"):
            write(self.computer.home / name, "echo Welcome\n" + "".join(lines))

    def trust(self, *folders):
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [self.variables["ANTHROPIC_API_KEY"][-20:]], "rejected": []},
            "projects": {str(each): {"hasTrustDialogAccepted": True} for each in folders},
        }
        write(self.computer.home / ".claude.json", json.dumps(state))

    def running(self):
        return [json.loads(path.read_bytes())["sessionId"] for path in self.computer.claude.glob("sessions/*.json")]

    def close(self):
        """The client leaves a daemon and spare processes, and may start another while those are ended."""
        until(lambda: not self._end_processes())

    def _end_processes(self):
        ended = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.computer.home):
                    process.kill()
                    ended.append(process)
        return ended


@pytest.fixture
def box(tmp_path, laptop, desktop, client):
    """Each computer is in a clone of one repository."""
    origin = tmp_path / "origin.git"
    laptop.git("init", "--bare", origin)
    laptop.git("clone", origin, laptop.project("code/app"))
    write(laptop.cwd / "main.py", "start\n")
    for command in ("add .", "commit -m start", "push -u origin main"):
        laptop.git(*command.split())
    desktop.git("clone", origin, desktop.project("code/app"))
    with contextlib.closing(Box(desktop, client)) as made:
        yield made
