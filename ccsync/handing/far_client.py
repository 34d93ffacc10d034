"""Another machine's `claude`, run as its user would run it there."""

import contextlib
import posixpath
import re
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath

import msgspec

from ccsync.errors import CcsyncError, Unreachable, UsageError
from ccsync.files.connect import configured_ssh
from ccsync.files.interface import TIMED_OUT, Completed, read_small
from ccsync.files.ssh import Address
from ccsync.handing.arguments import values_by_option
from ccsync.machine.guests import Guests
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.liveness import Client
from ccsync.machine.machine import Machine
from ccsync.model.names import is_id
from ccsync.model.place import Place, Style, join
from ccsync.model.text import shell_line

OLDEST = (2, 1, 358)  # that is known to keep the id and the checkout
_SECONDS = 90
_MARK = "<<ccsync-client>>"
_NOT_FOUND = 127
_UNKNOWN_OPTION = "--only-checking"
_LARGEST_STATE = 1 << 28
# A key, a proxy or the PATH is often set only for an interactive shell. The command reaches it in a variable, so that
# no shell but `sh` ever parses the prompt.
_PLAIN = """sh -c 'eval "$CCSYNC_RUN"'"""
_AS_AT_LOGIN = f"""case ${{SHELL##*/}} in
bash|zsh|ksh|fish) exec "$SHELL" -l -i -c {shlex.quote(_PLAIN)} </dev/null;;
csh|tcsh) exec "$SHELL" -i -c {shlex.quote(_PLAIN)} </dev/null;;
esac"""


class _Job(msgspec.Struct):
    resumeSessionId: str = ""


class FarClient:
    def __init__(self, machine: Machine, url: str, label: str, own_style: Style) -> None:
        self._own_style = own_style
        self._machine, self._address, self._label = machine, Address.parse(url), label
        self._inventory = MachineInventory(machine, transcripts_only=True)
        self.guests = Guests(machine.files, machine.base)
        self._is_at_login = True
        self._program = ""

    def clients(self) -> list[Client]:
        return self._machine.registry.clients()

    def clients_of(self, session_id: str) -> list[Client]:
        return [each for each in self.clients() if each.goes_on_from(session_id)]

    def background_clients_of(self, session_id: str) -> list[Client]:
        """Raises if the session is open in a window there, which is not ours to close."""
        found = self.clients_of(session_id)
        if not all(each.is_background for each in found):
            hint = "Quit Claude Code there, then try again."
            raise CcsyncError(f"that session is open in a window on {self._label}", hint)
        return found

    def guests_on_other_branch(self, folder: str, branch: str) -> list[str]:
        """Returns the sessions that were handed into a folder's checkout, unless that is on this branch."""
        projects = self._inventory.projects
        root = projects.place_of(folder).root
        ids = [each for each, own in self.guests.folders().items() if own and projects.place_of(own).root == root]
        return ids if ids and projects.repository(root).branch() != branch else []

    def check(self) -> None:
        """Raises unless it is there, new enough and logged in."""
        label = self._label
        if self._machine.files.windows:
            raise CcsyncError(f"{label} runs Windows, which cannot be handed a session", "Name its WSL instead.")
        version = self._claude("--version")
        if version.code == _NOT_FOUND:
            install = self._typed("curl -fsSL https://claude.ai/install.sh | bash")
            raise CcsyncError(f"{label} has no `claude` on its PATH or in ~/.local/bin", f"Install it: {install}")
        found = re.search(rb"(\d+)\.(\d+)\.(\d+)", version.output)
        if version.code or not found:
            raise self._failure("--version", version)
        if tuple(map(int, found.groups())) < OLDEST:
            raise CcsyncError(
                f"Claude Code on {label} is {found[0].decode()}, and a handoff needs {'.'.join(map(str, OLDEST))}",
                f"Update it: {self._typed(self._line('update'))}",
            )
        if self._claude("auth", "status", "--json").code:
            log_in = self._typed(self._line("auth", "login"))
            raise CcsyncError(f"Claude Code is not logged in on {label}", f"Log in: {log_in}")

    def check_options(self, options: Sequence[str]) -> dict[str, list[str]]:
        """Raises for an option that the client refuses. Returns the values of each.

        `claude --bg` takes anything, and fails later. A plain `claude` names the first unknown option and starts
        nothing, so one is added: twice, since the last option may take the first for its value.
        """
        done = self._claude(*options, _UNKNOWN_OPTION, _UNKNOWN_OPTION)
        if done.code and _UNKNOWN_OPTION not in done.errors:
            said = _words_of(done).removeprefix("error: ")
            raise UsageError(f"Claude Code on {self._label} refuses the arguments: {said}", "Correct what follows --.")
        return values_by_option(options, self._claude("--help").output.decode("utf-8", "replace"))

    def check_trust(self, folder: str, source: Place, *, with_code: bool, on_cloning: str = "") -> None:
        """`source` is where the session is now. With its code, the push may make the checkout of `folder`.

        That is a clone if `on_cloning` has the words for it, and otherwise a worktree.
        """
        root, main = self._checkout_of(folder, source, with_code, is_clone=bool(on_cloning))
        above = [str(each) for each in PurePosixPath(folder).parents if not root or each.is_relative_to(root)]
        if {folder, main, *above}.isdisjoint(self._inventory.settings.client_state.trusted):
            raise self._untrusted(main or folder, on_cloning)

    def check_added_folder(self, typed: str, folder: str, source: Place) -> None:
        """Raises unless a value of --add-dir is trusted, or lies in the session's `folder`."""
        expanded = re.sub(r"^~(?=/|$)", lambda _: self._machine.base.home, typed)
        path = posixpath.normpath(posixpath.join(folder, expanded))
        if not PurePosixPath(path).is_relative_to(folder):
            self.check_trust(self._machine.files.resolve([path])[0], source, with_code=False)

    def _checkout_of(self, folder: str, source: Place, with_code: bool, *, is_clone: bool) -> tuple[str, str]:
        """Returns the top of the checkout, above which no trust counts, and the main one, whose trust counts for it."""
        projects = self._inventory.projects
        place = projects.place_of(folder)
        if self._machine.files.stat([join("posix", place.root, ".git")])[0]:
            return place.root, place.main
        if not with_code:
            return "", ""
        path = PurePosixPath(folder)
        root = [path, *path.parents][len(source.inside)]
        if is_clone or not source.origin:
            return str(root), str(root)
        beside = projects.places_of(projects.clones_in([str(root.parent)])).values()
        return str(root), next((each.main for each in beside if each.repository == source.repository), str(root))

    def forget_job(self, session_id: str) -> None:
        """While the client remembers a stopped job, it starts a copy of that session under another id."""
        if self._job_state(session_id) is not None:
            self._expect("rm", session_id[:8])

    def successor_of(self, session_id: str) -> str:
        """Returns the other session that its job has gone on to, as after /clear. Empty if there is none."""
        with contextlib.suppress(ValueError):
            found = msgspec.json.decode(self._job_state(session_id) or b"", type=_Job).resumeSessionId
            return found if is_id(found) and found != session_id else ""
        return ""

    def _job_state(self, session_id: str) -> bytes | None:
        base = self._machine.base
        path = join(base.style, base.config_dir, "jobs", session_id[:8], "state.json")
        return read_small(self._machine.files, [path], _LARGEST_STATE)[0]

    def start(self, session_id: str, folder: str, options: Sequence[str], prompt: str) -> CcsyncError | None:
        """Returns why it has certainly not started. If this raises, that is not known."""
        done = self._claude("--bg", "--resume", session_id, *options, *(["--", prompt] * bool(prompt)), folder=folder)
        if done.code:
            is_untrusted = "not trusted" in _words_of(done) and "Added folder" not in _words_of(done)
            return self._untrusted(folder) if is_untrusted else self._failure("--bg", done)
        started = re.search(rb"backgrounded\W+([0-9a-f]{8})\b", re.sub(rb"\x1b\[[\d;]*m", b"", done.output))
        if started and (copy := started[1].decode()) != session_id[:8]:
            self._expect("stop", copy)
            raise CcsyncError(
                f"Claude Code on {self._label} started a copy of the session, {copy}, which is now stopped",
                "Run the command again.",
            )
        return None

    def stop(self, session_id: str) -> None:
        self._expect("stop", session_id[:8])

    def attach_command(self, session_id: str) -> list[str]:
        """Returns what shows the session in this terminal."""
        if not self._program:
            self._claude("--version")
        return [*(configured_ssh() or ["ssh"]), *self._destination(), self._line("attach", session_id[:8])]

    def _untrusted(self, folder: str, note: str = "") -> CcsyncError:
        line = f"mkdir -p {shlex.quote(folder)} && cd {shlex.quote(folder)} && {self._line()}"
        hint = f"{note} Start it there once, agree, and quit: {self._typed(line)}".lstrip()
        return CcsyncError(f"Claude Code on {self._label} does not trust {folder}", hint)

    def _destination(self) -> list[str]:
        address = self._address
        port = ["-p", str(address.port)] if address.port else []
        return ["-t", *port, f"{address.user}@{address.host}" if address.user else address.host]

    def _typed(self, line: str) -> str:
        """Returns what the user types here to run a line there."""
        return shell_line(self._own_style, "ssh", *self._destination(), line)

    def _line(self, *arguments: str) -> str:
        config = [] if self._inventory.settings.has_usual_folder else ["env", self._config_assignment]
        return shlex.join([*config, self._program or "claude", *arguments])

    @property
    def _config_assignment(self) -> str:
        return f"CLAUDE_CONFIG_DIR={self._machine.base.config_dir}"

    def _expect(self, *arguments: str) -> None:
        if (done := self._claude(*arguments)).code:
            raise self._failure(arguments[0], done)

    def _failure(self, what: str, done: Completed) -> CcsyncError:
        return CcsyncError(f"`claude {what}` failed on {self._label}: {_words_of(done)}")

    def _claude(self, *arguments: str, folder: str = "") -> Completed:
        is_usual = self._inventory.settings.has_usual_folder
        steps = [
            f"unset CCSYNC_RUN; printf %s '{_MARK}'; printf %s '{_MARK}' >&2",
            "unset CLAUDE_CONFIG_DIR" if is_usual else f"export {shlex.quote(self._config_assignment)}",
            f"""PATH="$PATH:$HOME/.local/bin"; printf '%s{_MARK}' "$(command -v claude)\"""",
            f"cd {shlex.quote(folder or self._machine.base.home)} && claude {shlex.join(arguments)}",
            f"printf '{_MARK}%s{_MARK}' $?; printf %s '{_MARK}' >&2",
        ]
        lines = [f"export CCSYNC_RUN={shlex.quote('; '.join(steps))}", _AS_AT_LOGIN if self._is_at_login else ""]
        script = "\n".join([*lines, f"exec {_PLAIN} </dev/null\n"])
        done = self._machine.files.run(["sh"], feed=script.encode("utf-8", "surrogateescape"), seconds=_SECONDS)
        parts = done.output.split(_MARK.encode()) if done else []
        if done and len(parts) == 1 and self._is_at_login and not self._program:  # it has started tmux, or asks
            self._is_at_login = False
            return self._claude(*arguments, folder=folder)
        if done is None or done.code == TIMED_OUT or len(parts) != 5:
            raise Unreachable(
                f"`claude {arguments[0]}` on {self._label} gave no answer",
                "Check that `ssh` gets a shell there. Then run the command again to finish the job.",
            )
        self._program = parts[1].decode("utf-8", "replace")
        return Completed(int(parts[3]), parts[2], "".join(done.errors.split(_MARK)[1:2]))


def _words_of(done: Completed) -> str:
    return " ".join((done.errors or done.output.decode("utf-8", "replace")).split())[:400] or f"exit code {done.code}"
