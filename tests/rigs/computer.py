"""A throwaway home, and ccsync run in it."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import psutil
from click.testing import CliRunner

from ccsync.__main__ import main
from ccsync.service.client import ask, connect_or_start
from ccsync.service.folder import ServiceFolder
from ccsync.service.status import running_service
from tests.rigs.hints import mistake_in, suggested, words_of
from tests.rigs.needs import OTHER_GIT, OUTER_ENVIRONMENT, need_program
from tests.rigs.sessions import MadeUpSession, write
from tests.rigs.waiting import until

PASSPHRASE = "correct horse"
_SCRIPT = Path(sysconfig.get_path("scripts")) / "ccsync"
INSTALLED = [str(_SCRIPT)] if _SCRIPT.exists() else [sys.executable, "-m", "ccsync"]
_FOR_WINDOWS = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "PYTHONPYCACHEPREFIX")


def bare_environment(home):
    variables = {
        "HOME": str(home),
        "PATH": os.pathsep.join([*OTHER_GIT, os.defpath]),
        "LANG": "C.UTF-8",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_SSH_COMMAND": "false",
        "CCSYNC_AT_LOGIN": "0",  # no test may reach the real service manager
        "CCSYNC_SSH": "false",  # until a test starts a server; `ssh` would read the real ~/.ssh
    }
    if "CCSYNC_TEST_REFS" in OUTER_ENVIRONMENT:
        variables["GIT_DEFAULT_REF_FORMAT"] = OUTER_ENVIRONMENT["CCSYNC_TEST_REFS"]
    if os.name == "nt":
        git = shutil.which("git", path=OUTER_ENVIRONMENT["PATH"])
        variables |= {name: OUTER_ENVIRONMENT[name] for name in _FOR_WINDOWS if name in OUTER_ENVIRONMENT}
        # Wine finds its own libraries by these.
        variables |= {name: value for name, value in OUTER_ENVIRONMENT.items() if name.startswith("WINE")}
        variables |= {
            "USERNAME": home.name,
            "USERPROFILE": str(home),
            "PATH": os.pathsep.join([sys.base_prefix, os.path.dirname(git or "")]),
        }
        # platformdirs asks Windows itself, which ignores USERPROFILE.
        variables |= {"WIN_PD_OVERRIDE_APPDATA": f"{home}\\Roaming", "WIN_PD_OVERRIDE_LOCAL_APPDATA": f"{home}\\Local"}
    return variables


@contextlib.contextmanager
def environment(variables):
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        current_test = {name: value for name, value in os.environ.items() if name == "PYTEST_CURRENT_TEST"}
        os.environ.clear()
        os.environ.update(before | current_test)


@contextlib.contextmanager
def hearing_ctrl_c():
    """A suite that was started in the background ignores SIGINT, and so would every process that it starts."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _without_privileges():
    return [need_program("setpriv"), "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def expect(self, code):
        assert "Traceback" not in self.err and "a fault in ccsync" not in self.err + self.out, self.err + self.out
        assert code is None or self.code == code, f"exit code {self.code}\n{self.out}{self.err}"
        assert not {line: mistake for line in self.hints if (mistake := mistake_in(line))}
        return self

    @property
    def hints(self):
        return suggested(f"{self.out}\n{self.err}")


class Computer:
    def __init__(self, home, name):
        self.home, self.name, self.claude = home, name, home / ".claude"
        self.config = home / "ccsync.toml"
        self.env = bare_environment(home) | {"CCSYNC_CONFIG": str(self.config), "CCSYNC_PASSPHRASE": PASSPHRASE}
        self.cwd, self.command = home, INSTALLED
        self.obeys_permissions = False  # for the installed command, even if the tests run as root
        home.mkdir(parents=True)
        self.config.write_text(f'machine_name = "{name}"\n')

    def configure(self, top_level_lines):
        self.config.write_text(f"{top_level_lines}\n{self.config.read_text()}")

    def project(self, relative="code/app", origin=None):
        """Makes the folder, and goes there. With an `origin` it looks like a checkout, without needing git."""
        self.cwd = self.home / relative
        self.cwd.mkdir(parents=True, exist_ok=True)
        if origin:
            (self.cwd / ".git").mkdir()
            (self.cwd / ".git/config").write_text(f'[remote "origin"]\n\turl = {origin}\n')
        return self.cwd

    def session(self, *prompts, project=None, **options):
        session = MadeUpSession(
            self.claude, project or (self.project() if self.cwd == self.home else self.cwd), **options
        )
        for prompt in prompts:
            session.say(prompt)
        return session

    def find(self, session_id):
        """The one copy of a session."""
        (path,) = self.claude.glob(f"projects/*/{session_id}.jsonl")
        return MadeUpSession.at(path)

    def sessions(self):
        return {path.stem: MadeUpSession.at(path) for path in self.claude.glob("projects/*/*-*-*.jsonl")}

    def files(self):
        """Every file of Claude Code's, with its bytes."""
        found = {path.relative_to(self.claude).as_posix(): path for path in self.claude.rglob("*") if path.is_file()}
        return {name: path.read_bytes() for name, path in found.items() if not name.startswith("ccsync/")}

    def install_ccsync(self, before=""):
        """Puts the command where `uv tool` and pipx do. `before` is Python code that it runs first."""
        script = f"#!{sys.executable}\n{before}\nfrom ccsync.__main__ import main\nmain()\n"
        write(self.home / ".local/bin/ccsync", script).chmod(0o755)

    def use_rclone(self, **remotes):
        """Puts rclone on the PATH, with these remotes in its config."""
        self.env["PATH"] += os.pathsep + os.path.dirname(need_program("rclone"))
        sections = [
            f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in each.items())
            for name, each in remotes.items()
        ]
        self.env["RCLONE_CONFIG"] = str(write(self.home / "rclone.conf", "".join(sections)))

    def lose_ccsync_state(self):
        for folder in (".cache", ".local/share", "Library", "Local"):
            shutil.rmtree(self.home / folder, ignore_errors=True)

    def ccsync(self, *arguments, code=0, env=None, typed=None):
        """In this process, which is quick. With `typed`, as if on a terminal."""
        runner = CliRunner()
        terminal = mock.patch("ccsync.cli.output.is_terminal", lambda stream: typed is not None)
        with (
            environment(self._environment(env)),
            contextlib.chdir(self.cwd),
            runner.isolation(typed) as streams,
            terminal,
        ):
            if typed is not None:
                sys.stdin.isatty = sys.stderr.isatty = lambda: True
            before, sys.argv = sys.argv, ["ccsync", *map(str, arguments)]
            try:
                main()
            except SystemExit as stop:
                sys.stdout.flush()
                sys.stderr.flush()
                out, err = (stream.getvalue().decode().replace("\r\n", "\n") for stream in streams[:2])
                return Done(stop.code or 0, out, err).expect(code)
            finally:
                sys.argv = before
        raise AssertionError("main() always exits")

    def follow(self, done, **options):
        """Runs the one ccsync command that a run has suggested."""
        (line,) = set(done.hints)
        return self.ccsync(*words_of(line)[1:], **options)

    def call(self, function, *arguments, **keywords):
        """Calls a function of the Python API on this computer."""
        with environment(self._environment(None)), contextlib.chdir(self.cwd):
            return function(*arguments, **keywords)

    def actions(self, *arguments, **options):
        """What a transfer did with each session."""
        items = self.ccsync(*arguments, "--json", **options).json["items"]
        return {item["id"]: item["action"] for item in items if item["kind"] == "session"}

    def refused(self, *arguments, code=1, **options):
        """Bad input gets one line and a hint, and changes nothing."""
        before = self.files()
        done = self.ccsync(*arguments, code=code, **options)
        error, hint = [line for line in done.err.splitlines() if not line.startswith("  ")]
        assert error.startswith("error: ") and hint.startswith("hint: ") and not done.out, done
        assert self.files() == before
        return done.err

    def start(self, *arguments, env=None, **options):
        """The installed command, in a process of its own."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*(_without_privileges() if self.obeys_permissions else []), *INSTALLED, *map(str, arguments)]
        with hearing_ctrl_c():
            return subprocess.Popen(command, cwd=self.cwd, env=self._environment(env), **pipes | options)

    def installed(self, *arguments, code=0, **options):
        process = self.start(*arguments, **options)
        out, err = (data.decode("utf-8", "replace") for data in process.communicate(timeout=120))
        return Done(process.returncode, out, err).expect(code)

    def background(self):
        """This computer's service, and the processes that join its windows to it."""
        lines = {}
        for each in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):  # Windows raises the second for one that is ending
                lines[each] = each.cmdline()
        return [
            each for each, line in lines.items() if str(self.claude) in line and {"service", "run-plugin"} & set(line)
        ]

    def end_background_work(self):
        for process in self.background():
            with contextlib.suppress(psutil.Error):
                for each in (*process.children(recursive=True), process):
                    each.kill()

    @property
    def service_folder(self):
        return ServiceFolder(self.claude)

    @property
    def service(self):
        return psutil.Process(until(lambda: running_service(self.service_folder)).pid)

    def start_service(self):
        connect_or_start(self.service_folder, 60).close()

    def wait_until_idle(self):
        """Until the service has seen all that has changed here, and has done all that it can."""
        ask(self.service_folder, {"ask": "settle"}, 60)
        for _ in range(2):
            time.sleep(0.1)
            until(lambda: (found := running_service(self.service_folder)) and not found.is_busy, 60)

    def wait_for_automatic_push(self, remote):
        self.wait_until_idle()
        status = self.ccsync("status", remote, "--json").json
        assert not status["waiting"] and not status["last_automatic_push"]["error"], status

    def git(self, *arguments, at=None):
        who = ["-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "init.defaultBranch=main"]
        command = [need_program("git"), *who, *map(str, arguments)]
        return subprocess.run(
            command, cwd=at or self.cwd, env=self.env, check=True, capture_output=True, text=True
        ).stdout

    def _environment(self, changes):
        return {name: str(value) for name, value in (self.env | (changes or {})).items() if value is not None}
