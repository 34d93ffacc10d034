"""Opens this machine, or one over SSH, and learns its home, path style and config directory."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from ccsync.errors import CcsyncError
from ccsync.files.local import LocalFiles
from ccsync.files.private import cache_folder, load_cached, name_for, save_cached
from ccsync.machine.machine import Machine
from ccsync.machine.probe import CONFIG_DIR, PROJECT_DIR_NAME, Answer, probe
from ccsync.model.endpoint import Progress
from ccsync.model.naming import naming_of
from ccsync.model.place import Place, join, style_of

if TYPE_CHECKING:
    from ccsync.files.sftp import SftpFiles
    from ccsync.files.ssh import Address

log = logging.getLogger(__name__)


class _Remembered(Struct):
    """What a machine's shell said when it last answered."""

    variables: dict[str, str] = {}
    was_silent: bool = False  # the last time that it was asked


def this_machine(home: Path, config_dir: Path, name: str, progress: Progress, variables: Mapping[str, str]) -> Machine:
    files = LocalFiles()
    real_home = naming_of(windows=files.windows, macos=files.macos).composed(files.resolve([str(home)])[0])
    base = Place(style_of(files.windows), real_home, str(config_dir), name, macos=files.macos)
    return Machine(files, base, "", progress, _fixed_folder(variables))


def ssh_machine(url: str, name: str, stall_seconds: float, progress: Progress) -> Machine:
    from ccsync.files.connect import connect_sftp
    from ccsync.files.ssh import Address

    address = Address.parse(url)
    files = connect_sftp(address, stall_seconds)
    answer = _ask(files, address)
    files.system, files.why_no_programs = answer.system, answer.why_no_programs
    style, label = style_of(files.windows), name or address.host
    config_dir = files.native(address.path or answer.variables.get(CONFIG_DIR) or join(style, files.home, ".claude"))
    log.debug("%s: system %s, config directory %s", address.host, files.system or "unknown", config_dir)
    base = Place(style, files.home, config_dir, label, macos=files.macos)
    machine = Machine(files, base, url, progress, _fixed_folder(answer.variables))
    if answer.silence and not address.path:
        machine.config_dir_doubt = _doubt(url, name, base, answer.silence)
    return machine


def _ask(files: "SftpFiles", address: "Address") -> Answer:
    """Returns the machine's answer. If it is silent this time, what it said before still counts."""
    path = cache_folder() / f"shell-{name_for(address.host, address.user, str(address.port))}"
    before = load_cached(path, _Remembered) or _Remembered()
    answer = probe(files, interactive=not (address.path and before.was_silent))
    variables = before.variables | answer.variables if answer.silence else answer.variables
    if (now := _Remembered(variables, bool(answer.silence))) != before:
        save_cached(path, now)
    return answer._replace(variables=variables)


def _doubt(url: str, name: str, base: Place, silence: str) -> CcsyncError:
    below_home = base.naming.parts_below(base.config_dir, base.home)
    path = "/".join(("~", *below_home)) if below_home else base.config_dir.replace("\\", "/").lstrip("/")
    where = f"as the url of {name} in the config file" if name else "as the remote"
    return CcsyncError(
        f"could not learn whether {base.machine} sets {CONFIG_DIR}: {silence}. Using {base.config_dir}",
        f"To settle it, give {url}/{path} {where}, or the same with the right directory.",
    )


def _fixed_folder(variables: Mapping[str, str]) -> str:
    return variables.get(PROJECT_DIR_NAME, "") if variables.get(CONFIG_DIR) else ""
