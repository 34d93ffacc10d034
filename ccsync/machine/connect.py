"""Opens this machine, or one over SSH, and learns its home, path style and config directory."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from ccsync.errors import CcsyncError
from ccsync.files.local import LocalFiles
from ccsync.files.private import cache_folder, load_cached, name_for, save_cached
from ccsync.machine.exclusions import OwnConfig
from ccsync.machine.machine import Machine
from ccsync.machine.probe import CONFIG_DIR, PROJECT_DIR_NAME, Answer, probe
from ccsync.model.endpoint import Progress
from ccsync.model.naming import naming_of
from ccsync.model.place import Place, join, style_of

if TYPE_CHECKING:
    from ccsync.files.ssh import Address, Connection

log = logging.getLogger(__name__)


class _Remembered(Struct):
    """What a machine's shell said when it last answered."""

    variables: dict[str, str] = {}
    was_silent: bool = False  # the last time that it was asked


def this_machine(
    home: Path,
    config_dir: Path,
    name: str,
    progress: Progress,
    variables: Mapping[str, str],
    config: OwnConfig | None = None,
) -> Machine:
    files = LocalFiles()
    real_home = naming_of(windows=files.windows, macos=files.macos).composed(files.resolve([str(home)])[0])
    base = Place(style_of(files.windows), real_home, str(config_dir), name, macos=files.macos)
    return Machine(files, base, "", progress, fixed_folder(variables), config)


def ssh_machine(url: str, name: str, stall_seconds: float, progress: Progress) -> Machine:
    """Opens another machine over SFTP."""
    return log_in(url, name, stall_seconds, progress).machine


class Login(NamedTuple):
    """A machine over SFTP, with what it takes to start its own ccsync."""

    machine: Machine
    connection: "Connection"
    answer: Answer


def log_in(url: str, name: str, stall_seconds: float, progress: Progress) -> Login:
    from ccsync.files.connect import connect_sftp
    from ccsync.files.ssh import Address

    address = Address.parse(url)
    files, shell = connect_sftp(address, stall_seconds), ShellMemory(address)
    answer = shell.completed(probe(files, interactive=shell.is_worth_starting))
    files.system, files.why_no_programs, files.may_compress = answer.system, answer.why_no_programs, True
    style, label = style_of(files.windows), name or address.host
    config_dir = files.native(address.path or answer.variables.get(CONFIG_DIR) or join(style, files.home, ".claude"))
    log.debug("%s: system %s, config directory %s", address.host, files.system or "unknown", config_dir)
    base = Place(style, files.home, config_dir, label, macos=files.macos)
    machine = Machine(files, base, url, progress, fixed_folder(answer.variables))
    if answer.silence and not address.path:
        machine.config_dir_doubt = doubt_about(url, name, base, answer.silence)
    return Login(machine, files.connection, answer)


class ShellMemory:
    """What another machine's shell has said before."""

    def __init__(self, address: "Address") -> None:
        self._path = cache_folder() / f"shell-{name_for(address.host, address.user, str(address.port))}"
        self._saved = load_cached(self._path, _Remembered)
        self._before = self._saved or _Remembered()
        self.has_answered = self._saved is not None
        # An interactive shell that hangs is not waited for again once the URL names the config directory.
        self.is_worth_starting = not (address.path and self._before.was_silent)

    def completed(self, answer: Answer) -> Answer:
        """Remembers an answer. If the shell is silent this time, what it said before still counts."""
        variables = self._before.variables | answer.variables if answer.silence else answer.variables
        if (now := _Remembered(variables, bool(answer.silence))) != self._saved:
            save_cached(self._path, now)
        return answer._replace(variables=variables)


def has_logged_in(url: str) -> bool:
    """Whether ccsync has been on that machine before."""
    from ccsync.files.ssh import Address

    return ShellMemory(Address.parse(url)).has_answered


def doubt_about(url: str, name: str, base: Place, silence: str) -> CcsyncError:
    """Returns the warning that a machine's config directory is only a guess."""
    below_home = base.naming.parts_below(base.config_dir, base.home)
    path = "/".join(("~", *below_home)) if below_home else base.config_dir.replace("\\", "/").lstrip("/")
    where = f"as the url of {name} in the config file" if name else "as the remote"
    return CcsyncError(
        f"could not learn whether {base.machine} sets {CONFIG_DIR}: {silence}. Using {base.config_dir}",
        f"To settle it, give {url}/{path} {where}, or the same with the right directory.",
    )


def fixed_folder(variables: Mapping[str, str]) -> str:
    return variables.get(PROJECT_DIR_NAME, "") if variables.get(CONFIG_DIR) else ""
