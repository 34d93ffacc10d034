"""The steps of the self-test, and its report."""

import contextlib
import logging
import secrets
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.folder_store import LOCAL, url_of_folder
from ccsync.errors import CcsyncError, to_user_error
from ccsync.files.interface import remove_tree
from ccsync.files.local import LocalFiles
from ccsync.files.private import own_folders_in, private_folder
from ccsync.health.scratch_home import ScratchHome
from ccsync.model.results import NOTHING_DONE, UNFINISHED, Result
from ccsync.model.text import with_hint
from ccsync.requesting import request_for, scope_of
from ccsync.self_test.privacy import private_words, without_private
from ccsync.self_test.sample import Differs, Sample
from ccsync.self_test.scratch import ScratchMachine, ScratchStore
from ccsync.self_test.versions import versions

log = logging.getLogger(__name__)

# The second has its accent as a character of its own, which the client on macOS composes.
_PROJECTS = {"first": "code/app", "second": "My Work/Cafe\u0301"}


class Step(Struct, frozen=True):
    """How one step went."""

    name: str
    result: Literal["ok", "warning", "failed"]
    seconds: float
    message: str = ""
    hint: str = ""


class Report(Struct, frozen=True):
    """The result of the self-test. Its fields are the JSON output."""

    passed: bool
    remote: str  # of which sort it is
    versions: dict[str, str]
    steps: list[Step]


def self_test(remote: Endpoint, timeout: float, on_step: Callable[[Step], None]) -> Report:
    """Runs the steps until one fails, and cleans up however it ends."""
    name = f"ccsync-self-test-{secrets.token_hex(4)}"
    root = Path(tempfile.gettempdir(), name).resolve()
    test = _SelfTest(remote, root, timeout, on_step)
    with own_folders_in(root):
        found = test.run()
    return Report(all(step.result != "failed" for step in test.steps), test.description, found, test.steps)


class _SelfTest:
    def __init__(self, remote: Endpoint, root: Path, timeout: float, on_step: Callable[[Step], None]) -> None:
        self._private = private_words(remote)
        self._remote = remote
        self._url = url_of_folder(root) if remote.name == LOCAL else remote.url
        self._root, self._timeout, self._on_step = root, timeout, on_step
        self._sample, self._connection = Sample(), contextlib.ExitStack()
        self._far: ScratchMachine | ScratchStore | None = None
        self.steps: list[Step] = []
        self.description = f"{'a store' if remote.is_store else 'a machine'} ({remote.url.partition('://')[0]})"

    def run(self) -> dict[str, str]:
        """Returns the versions."""
        steps = {
            "connect": self._connect,
            "push a new session": self._push_new,
            "pull it into another home, and compare": lambda: self._pull("second"),
            "push one more turn from there": self._push_turn,
            "pull that back, and compare": lambda: self._pull("first"),
            "push with nothing new": self._push_nothing,
        }
        try:
            found = versions(private_folder(self._root))
            for name, action in steps.items():
                if not self._step(name, action):
                    break
        except KeyboardInterrupt:
            log.warning("Removing %s first. Another Ctrl-C leaves it on the remote.", self._root.name)
            raise
        finally:
            self._step("clean up", self._clean_up)
        return found

    def _step(self, name: str, action: Callable[[], CcsyncError | None]) -> bool:
        """Runs a step, which may return a warning. Returns whether the next one can follow."""
        started = time.monotonic()
        result: Literal["ok", "warning", "failed"]
        try:
            cause: Exception | None = action()
            result = "warning" if cause else "ok"
        except Exception as error:
            log.debug("the self-test's step failed: %s", error, exc_info=True)
            cause, result = error, "failed"
        if isinstance(cause, CcsyncError):
            log.debug("%s: %s", name, with_hint(cause.message, cause.hint))
        message, hint = self._shareable(cause) if cause else ("", "")
        if name == "clean up" and cause:
            hint = f"Delete {self._root.name} by hand: on the remote, and in the temporary folder here if it is there."
        self.steps.append(Step(name, result, round(time.monotonic() - started, 1), message, hint))
        self._on_step(self.steps[-1])
        return result != "failed"

    def _shareable(self, error: Exception) -> tuple[str, str]:
        if isinstance(error, Differs):
            return error.message, error.hint
        if isinstance(error, CcsyncError | OSError):
            cause = to_user_error(error)
            return without_private(cause.message, self._private), without_private(cause.hint, self._private)
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(frame.filename).name}, line {frame.lineno}"
        return f"unexpected {type(error).__name__} in {where}", "That is a fault in ccsync. Send us this report."

    def _home(self, name: str) -> ScratchHome:
        return ScratchHome(self._root / name, _PROJECTS[name], self._timeout)

    def _connect(self) -> CcsyncError | None:
        home = self._connection.enter_context(self._home("first"))
        if self._remote.is_store:
            self._far = ScratchStore(home, self._url, self._remote.settings, self._root.name)
        else:
            self._far = ScratchMachine(home, self._url, self._remote.name, self._root.name)
        self.description = self._far.description
        return self._far.doubt

    def _push_new(self) -> None:
        with self._home("first") as home:
            self._sample.begin(home.place)
            self._push(home)

    def _push_turn(self) -> None:
        with self._home("second") as home:
            self._sample.add_turn(home.place, "And back again?")
            self._push(home)

    def _push_nothing(self) -> None:
        with self._home("first") as home:
            if any(item.action not in NOTHING_DONE for item in self._push(home).items):
                raise Differs("it sent something again")

    def _push(self, home: ScratchHome) -> Result:
        assert self._far
        profile, here = home.profile, home.here.scan()
        request = request_for(profile, scope_of(profile, here), self._far.project)
        with profile.journal("push") as journal:
            return _finished(home.here.send(here, self._far.endpoint(home), request, journal).result)

    def _pull(self, name: str) -> None:
        assert self._far
        with self._home(name) as home:
            scope = scope_of(home.profile, home.here.scan(), [self._sample.id])
            request = request_for(home.profile, scope, home.place.project)
            with home.profile.journal("pull") as journal:
                _finished(home.here.receive(self._far.endpoint(home).scan(), request, journal).result)
            self._sample.check(home.place)

    def _clean_up(self) -> None:
        try:
            with self._connection:
                try:
                    if self._far:
                        self._far.remove()
                except CcsyncError:  # Ctrl-C ends `ssh` too
                    self._connect()
                    assert self._far
                    self._far.remove()
        finally:
            remove_tree(LocalFiles(), str(self._root))


def _finished(result: Result) -> Result:
    for item in result.items:
        if item.action in UNFINISHED:
            raise CcsyncError(f"{item.kind} {item.action}: {item.reason}", item.hint)
    return result
