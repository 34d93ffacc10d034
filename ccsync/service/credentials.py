"""The service's credentials. It keeps those that work, and after a refusal waits until something has changed."""

import glob
import logging
import os
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from ccsync.claude.settings import LOCAL_SETTINGS, PROJECT_SETTINGS, SETTINGS, parse_settings
from ccsync.config import config_path
from ccsync.errors import Refused
from ccsync.files.system import find_program
from ccsync.service.folder import Installed
from ccsync.service.variables import AGENT, credentials_in, is_setting

log = logging.getLogger(__name__)

_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode", "C:/Program Files/ClaudeCode")
_LOGIN_FILES = (".aws/*", ".aws/*/cache/*", ".ssh/*", ".config/rclone/*", "AppData/Roaming/rclone/*")
_FILE_VARIABLES = ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "RCLONE_CONFIG")
_MAX_OFFERS = 3
_LOOK_SECONDS = 10
_RETRY_SECONDS = 3600  # what is mended on the server does not show here. fail2ban counts within ten minutes
_NEW_WINDOW_SECONDS = 600
_FIRST_OFFER_SECONDS = 1


def managed_settings_files() -> list[Path]:
    return [Path(each, "managed-settings.json") for each in _MANAGED]


def without_the_clients(variables: Mapping[str, str], claude_dir: str, projects: Iterable[str]) -> dict[str, str]:
    """Returns the variables without those that come from the `env` of Claude Code's settings."""
    paths = [Path(claude_dir, SETTINGS), *managed_settings_files()]
    paths += [Path(each, name) for each in projects if each for name in (PROJECT_SETTINGS, LOCAL_SETTINGS)]
    theirs: set[tuple[str, str]] = set()
    for path in paths:
        try:
            theirs.update((name, str(value)) for name, value in parse_settings(path.read_bytes())["env"].items())
        except (OSError, ValueError, LookupError, AttributeError):
            continue
    return {name: value for name, value in variables.items() if (name, value) not in theirs}


def adopt_environment(installed: Installed) -> None:
    """Gives this process the variables that the user had when installing. It keeps its own credentials."""
    own = credentials_in(os.environ)
    for name in list(filter(is_setting, os.environ)):
        del os.environ[name]
    os.environ.update(installed.environment | own)


class Credentials:
    """They are variables of this process. Any thread may call this."""

    def __init__(self, expected: Iterable[str]) -> None:
        """`expected` are the names of those that the user had when installing."""
        self.generation = 0  # changes with them, and so tells that a connection is out of date
        self._expected = set(expected)
        self._lock, self._offered = threading.Lock(), threading.Event()
        self._offers: list[dict[str, str]] = []  # not tried yet, the newest last
        self._tried: list[dict[str, str]] = []
        self._refusal: Refused | None = None
        self._refused_at = self._looked_at = 0.0
        self._circumstances: object = None

    def offer(self, variables: Mapping[str, str]) -> None:
        """Takes what a window has. Working credentials stay, since a project may have others for its own use."""
        offer = credentials_in(variables)
        with self._lock:
            current = credentials_in(os.environ)
            if AGENT in offer and not os.path.exists(current.get(AGENT, "")) and offer[AGENT] != current.get(AGENT):
                self._use(current | {AGENT: offer[AGENT]})
            if self._expected - current.keys() and self._expected <= offer.keys():
                self._use(offer)
            elif offer and offer not in (credentials_in(os.environ), *self._offers, *self._tried):
                self._offers = [*self._offers, offer][-_MAX_OFFERS:]
                if self._refusal:
                    self._use(self._offers.pop())
        self._offered.set()

    def raise_if_refused(self) -> None:
        """Raises the last refusal, unless something has changed since."""
        if self._expected - os.environ.keys():  # the hook that has started the service is about to bring them
            self._offered.wait(_FIRST_OFFER_SECONDS)
            self._offered.set()
        with self._lock:
            if self._refusal and abs(time.time() - self._looked_at) >= _LOOK_SECONDS:
                self._looked_at = time.time()
                if abs(time.time() - self._refused_at) >= _RETRY_SECONDS or _circumstances() != self._circumstances:
                    self._refusal = None
            if self._refusal:
                raise Refused(self._refusal.message, self._refusal.hint)

    def try_others(self, generation: int) -> bool:
        """Goes on to other credentials than those which have failed. Returns whether there are any."""
        with self._lock:
            if generation == self.generation and self._offers:
                self._use(self._offers.pop())
            return generation != self.generation

    def note_refusal(self, error: Refused) -> None:
        with self._lock:
            self._refusal, self._circumstances = Refused(error.message, error.hint), _circumstances()
            self._refused_at = self._looked_at = time.time()

    def allow_another_try(self, *, is_asked_for: bool) -> None:
        """The user has done something, and may have mended it. Each new window must not cost a login, though."""
        with self._lock:
            if is_asked_for or abs(time.time() - self._refused_at) >= _NEW_WINDOW_SECONDS:
                self._refusal, self._tried = None, []

    def _use(self, variables: dict[str, str]) -> None:
        log.debug("taking other credentials: %s", " ".join(sorted(variables)))
        current = credentials_in(os.environ)
        self._tried = [*self._tried, current][-_MAX_OFFERS:]
        os.environ.update(variables)
        for name in current.keys() - variables.keys() - {AGENT}:
            del os.environ[name]
        self.generation += 1
        self._refusal = None


def _circumstances() -> object:
    """Returns something that changes when the user logs in, adds a key or edits a config file."""
    paths = [path for pattern in _LOGIN_FILES for path in glob.glob(f"{glob.escape(str(Path.home()))}/{pattern}")]
    paths += [str(config_path()), *(os.environ.get(name, "") for name in _FILE_VARIABLES)]
    times = {}
    for path in paths:
        try:
            times[path] = os.stat(path).st_mtime_ns
        except OSError:
            continue
    return times, _keys_in_agent()


def _keys_in_agent() -> bytes:
    program = find_program("ssh-add")
    if program is None or AGENT not in os.environ:
        return b""
    try:
        return subprocess.run([program, "-l"], input=b"", capture_output=True, timeout=2).stdout
    except (OSError, subprocess.TimeoutExpired):
        return b""
