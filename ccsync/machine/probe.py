"""Asks another machine's shell for its system, its ccsync, and the variables that move Claude Code's files."""

import re
import shlex
from typing import TYPE_CHECKING, NamedTuple

from ccsync.files.interface import TIMED_OUT, Completed

if TYPE_CHECKING:
    from ccsync.files.sftp import SftpFiles

CONFIG_DIR, PROJECT_DIR_NAME = "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_PROJECT_DIR_NAME"
SECONDS = 15

_ANSWERED = "CCSYNC_PROBE"
# Any shell takes this line. The variable that is set for it shows that it has run.
_REPORT = f"echo; env which ccsync; env | env grep -e {CONFIG_DIR}= -e {PROJECT_DIR_NAME}= -e {_ANSWERED}="
_WITHOUT_START_UP_FILES = f'echo; echo "SYSTEM=$(uname)"; (PATH="$PATH:$HOME/.local/bin"; command -v ccsync); {_REPORT}'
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
    ccsync: str = ""  # the path of that program


def script(*, interactive: bool) -> str:
    """Returns the questions, for `sh -c`. Without `interactive`, they do not see what only start-up files set."""
    return f"{_WITHOUT_START_UP_FILES}; {_INTERACTIVE}" if interactive else _WITHOUT_START_UP_FILES


def probe(files: "SftpFiles", *, interactive: bool) -> Answer:
    """Runs one command there."""
    line = _ON_WINDOWS if files.windows else shlex.join(["sh", "-c", script(interactive=interactive)])
    done = files.connection.execute(line, seconds=SECONDS)
    return answer_in(done, windows=files.windows, shares_login=files.connection.shares_login)


def answer_in(done: Completed | None, *, windows: bool = False, shares_login: bool = True) -> Answer:
    """Reads what the questions have printed. `done` is None if they could not be put."""
    said = done.output.decode("utf-8", "replace") if done else ""
    found = dict(re.findall(rf"(?m)^(SYSTEM|{CONFIG_DIR}|{PROJECT_DIR_NAME}|{_ANSWERED})=([^\r\n]+)", said))
    system, has_answered = found.pop("SYSTEM", ""), bool(found.pop(_ANSWERED, ""))
    programs = re.findall(r"(?m)^/[^\0\r\n]*/ccsync$", said) if system else []

    silence = no_programs = ""
    if done is None and not shares_login:
        silence = "a second login was refused"
        no_programs = "Windows' ssh logs in anew for each command. Log in with a key, or go through a store."
    elif done and done.code == TIMED_OUT and not has_answered:
        silence = f"its shell took more than {SECONDS} seconds to start"
    elif windows and done and "CLAUDE_" in said + done.errors:  # where none is set, the error names it
        no_programs = "Over SSH, ccsync runs no program on Windows. Run ccsync there, or go through a store."
    elif not system:
        silence = "that account runs no commands"
    elif not has_answered:
        silence = "its shell, or a start-up file, did not let a command run"
    if not (system or no_programs):
        no_programs = f"ccsync has only SFTP there, since {silence}. Go through a store."
    # The last is the one that the user gets by typing its name.
    return Answer(system, found, silence, no_programs, programs[-1] if programs else "")
