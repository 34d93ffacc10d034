"""Opens this machine, or one over SSH, and learns its home, path style and config directory."""

import logging
import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from ccsync.files.local import LocalFiles
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Progress
from ccsync.model.place import Place, join, style_of

if TYPE_CHECKING:
    from ccsync.files.sftp import SftpFiles

log = logging.getLogger(__name__)

_PROBE_SECONDS = 8
_VARIABLES = ("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_PROJECT_DIR_NAME")
_REPORT = "; ".join(f'echo; echo "{name}=${name}"' for name in _VARIABLES)
# People set the variable in .zshrc or .bashrc, which only an interactive shell reads.
_POSIX_PROBE = "sh -c " + shlex.quote(
    f'echo "SYSTEM=$(uname)"; {_REPORT}; "$SHELL" -lic {shlex.quote(_REPORT)} </dev/null 2>/dev/null'
)


def this_machine(config_dir: Path, name: str, progress: Progress) -> Machine:
    files = LocalFiles()
    style = style_of(files.windows)
    (home,) = files.resolve([str(Path.home())])
    return Machine(files, Place(style, home, str(config_dir), name), "", progress, _fixed_folder(dict(os.environ)))


def ssh_machine(url: str, name: str, stall_seconds: float, progress: Progress) -> Machine:
    from ccsync.files.connect import connect_sftp
    from ccsync.files.ssh import Address

    address = Address.parse(url)
    files = connect_sftp(address, stall_seconds)
    variables = _probe(files)
    files.system = variables.get("SYSTEM", "")
    style = style_of(files.windows)
    config_dir = files.native(address.path or variables.get("CLAUDE_CONFIG_DIR") or join(style, files.home, ".claude"))
    log.debug("%s: system %s, config directory %s", address.host, files.system or "unknown", config_dir)
    base = Place(style, files.home, config_dir, name or address.host)
    return Machine(files, base, url, progress, _fixed_folder(variables))


def _probe(files: "SftpFiles") -> dict[str, str]:
    """Returns the other side's system and variables. Empty for an account that is limited to SFTP."""
    done = files.connection.execute("cmd /c set CLAUDE_" if files.windows else _POSIX_PROBE, seconds=_PROBE_SECONDS)
    said = done.output.decode("utf-8", "replace") if done else ""
    return dict(re.findall(rf"^({'|'.join(('SYSTEM', *_VARIABLES))})=([^\r\n]+)", said, re.MULTILINE))


def _fixed_folder(variables: dict[str, str]) -> str:
    return variables.get("CLAUDE_CODE_PROJECT_DIR_NAME", "") if variables.get("CLAUDE_CONFIG_DIR") else ""
