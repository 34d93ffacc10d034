"""Asks another machine's shell for its system, and for the variables that move Claude Code's files."""

import re
import shlex
from typing import TYPE_CHECKING, NamedTuple

from ccsync.files.interface import TIMED_OUT

if TYPE_CHECKING:
    from ccsync.files.sftp import SftpFiles

CONFIG_DIR, PROJECT_DIR_NAME = "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_PROJECT_DIR_NAME"
SECONDS = 15

_ANSWERED = "CCSYNC_PROBE"
# Any shell takes this line. The variable that is set for it shows that it has run.
_REPORT = f"echo; env | env grep -e {CONFIG_DIR}= -e {PROJECT_DIR_NAME}= -e {_ANSWERED}="
_WITHOUT_START_UP_FILES = f'echo; echo "SYSTEM=$(uname)"; {_REPORT}'
# People set the variable in .zshrc or .bashrc, which only an interactive shell reads. Where such a file ends by
# starting another shell, that one reads the line from its input. tcsh refuses -l beside another option.
_INTERACTIVE = (
    f'export {_ANSWERED}=1; r="{_REPORT}"; ask() {{ echo "$r" | "$SHELL" "$@"; }}; '
    'ask -lic "$r" || { ask -l; ask -ic "$r"; }'
)
_ON_WINDOWS = "cmd /c set CLAUDE_"


class Answer(NamedTuple):
    """What a machine has told of itself."""

    system: str  # as `uname` has it. Empty without a POSIX shell
    variables: dict[str, str]
    silence: str = ""  # why the variables may be incomplete
    why_no_programs: str = ""


def probe(files: "SftpFiles", *, interactive: bool = True) -> Answer:
    """Runs one command there. Without `interactive`, it does not see what only start-up files set."""
    script = f"{_WITHOUT_START_UP_FILES}; {_INTERACTIVE}" if interactive else _WITHOUT_START_UP_FILES
    done = files.connection.execute(_ON_WINDOWS if files.windows else shlex.join(["sh", "-c", script]), seconds=SECONDS)
    said = done.output.decode("utf-8", "replace") if done else ""
    found = dict(re.findall(rf"(?m)^(SYSTEM|{CONFIG_DIR}|{PROJECT_DIR_NAME}|{_ANSWERED})=([^\r\n]+)", said))
    system, has_answered = found.pop("SYSTEM", ""), bool(found.pop(_ANSWERED, ""))

    silence = no_programs = ""
    if done is None and not files.connection.shares_login:
        silence = "a second login was refused"
        no_programs = "Windows' ssh logs in anew for each command. Log in with a key, or go through a store."
    elif done and done.code == TIMED_OUT and not has_answered:
        silence = f"its shell took more than {SECONDS} seconds to start"
    elif files.windows and done and "CLAUDE_" in said + done.errors:  # where none is set, the error names it
        no_programs = "Over SSH, ccsync runs no program on Windows. Run ccsync there, or go through a store."
    elif not system:
        silence = "that account runs no commands"
    elif not has_answered:
        silence = "its shell, or a start-up file, did not let a command run"
    if not (system or no_programs):
        no_programs = f"ccsync has only SFTP there, since {silence}. Go through a store."
    return Answer(system, found, silence, no_programs)
