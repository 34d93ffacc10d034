"""Learns the home, the path style and the config directory of this machine, or of one over SSH."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from ccsync.cache import Cache
from ccsync.errors import CcsyncError
from ccsync.files.local import LocalFiles
from ccsync.machine.machine import Machine
from ccsync.machine.probe import CONFIG_DIR, PROJECT_DIR_NAME, Answer, probe
from ccsync.model.inventory import Progress
from ccsync.model.naming import naming_of
from ccsync.model.place import Place, join, style_of

if TYPE_CHECKING:
    from ccsync.files.shared_login import SharedLogin
    from ccsync.files.ssh import Address, Connection

log = logging.getLogger(__name__)


class _Remembered(Struct):
    """What a machine's shell said when it last answered."""

    variables: dict[str, str] = {}
    was_silent: bool = False  # the last time that it was asked


def this_base(home: Path, config_dir: Path, name: str) -> Place:
    """Returns this machine's place with no project."""
    files = LocalFiles()
    real_home = naming_of(windows=files.windows, macos=files.macos).composed(files.resolve([str(home)])[0])
    return Place(style_of(files.windows), real_home, str(config_dir), name, macos=files.macos)


class Login(NamedTuple):
    """A machine over SFTP, with what it takes to start its own ccsync."""

    machine: Machine
    connection: "Connection"
    answer: Answer


def log_in(
    url: str, name: str, cache: Cache, stall_seconds: float, progress: Progress, shared: "SharedLogin | None" = None
) -> Login:
    """Opens another machine over SFTP. The caller closes its files."""
    from ccsync.files.connect import connect_sftp
    from ccsync.files.ssh import Address

    address = Address.parse(url)
    files, shell = connect_sftp(address, stall_seconds, shared), ShellMemory(address, cache)
    answer = shell.completed(probe(files, interactive=shell.is_worth_starting))
    files.system, files.why_no_programs, files.may_compress = answer.system, answer.why_no_programs, True
    style, label = style_of(files.windows), name or address.host
    config_dir = files.native(address.path or answer.variables.get(CONFIG_DIR) or join(style, files.home, ".claude"))
    log.debug("%s: system %s, config directory %s", address.host, files.system or "unknown", config_dir)
    base = Place(style, files.home, config_dir, label, macos=files.macos)
    machine = Machine(files, base, url, cache, progress, fixed_folder(answer.variables))
    if answer.silence and not address.path:
        machine.doubt = doubt_about(url, name, base, answer.silence)
    return Login(machine, files.connection, answer)


class ShellMemory:
    """What another machine's shell has said before."""

    def __init__(self, address: "Address", cache: Cache) -> None:
        self._table = cache.table("shell", _Remembered)
        self._saved = self._table.get()
        self._before = self._saved or _Remembered()
        self.has_answered = self._saved is not None
        # An interactive shell that hangs is not waited for again once the URL names the config directory.
        self.is_worth_starting = not (address.path and self._before.was_silent)

    def completed(self, answer: Answer) -> Answer:
        """Remembers an answer. If the shell is silent this time, what it said before still counts."""
        variables = self._before.variables | answer.variables if answer.silence else answer.variables
        if (now := _Remembered(variables, bool(answer.silence))) != self._saved:
            self._table.put(now)
        return answer._replace(variables=variables)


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
