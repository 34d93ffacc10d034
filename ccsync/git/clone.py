"""Makes a repository: as a clone of an address that comes from another machine, or empty."""

import re

from ccsync.errors import ItemError
from ccsync.files.interface import Files
from ccsync.git.repository import Repository

_ORDINARY = re.compile(
    r"(https?|ssh|git)://([^-/@][^/@]*@)?[\w\[][^/@]*/.*"  # a host or user that starts with - would be ssh's option
    r"|file://.+|/.*|[A-Za-z]:[/\\].*"
    r"|(\w[\w.-]*@)?\w[\w.-]+:(?![:-]|//).+"
)
_UNATTENDED_SECONDS = 3600


def has_ordinary_transport(url: str) -> bool:
    """Whether git would reach it without a helper program, such as the one that `ext::` runs."""
    return bool(_ORDINARY.fullmatch(url)) and url.isprintable()


def clone(files: Files, machine: str, url: str, path: str, stall_seconds: float, *, may_prompt: bool) -> None:
    """Clones without submodules, whose addresses the user has not seen."""
    environment = {"GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh", "LC_ALL": "C"}
    environment |= {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": str(max(int(stall_seconds), 1))}
    if not may_prompt:
        environment |= {"GIT_TERMINAL_PROMPT": "0", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
    command = ["git", "clone", "--quiet", "--no-recurse-submodules", "--", url, path]
    done = files.run(command, environment, seconds=None if may_prompt else _UNATTENDED_SECONDS)
    if done is None:
        hint = f"{files.why_no_programs} Clone it there by hand, then run the command again.".strip()
        raise ItemError(f"git cannot be run on {machine}", hint)
    if done.code:
        cause = next(iter(done.errors.strip().splitlines()), "it took too long").removeprefix("fatal: ")
        raise ItemError(
            f"{'it' if url.removeprefix('file://') in cause else url} could not be cloned: {cause}",
            "Clone it by hand, then run the command again.",
        )


def init(files: Files, machine: str, path: str, branch: str, *, is_sha256: bool) -> None:
    """Makes an empty repository. git makes the folders, so that they get the user's usual permissions."""
    options = [
        *([f"--initial-branch={branch}"] if branch else []),
        f"--object-format={'sha256' if is_sha256 else 'sha1'}",
    ]
    Repository(files, ".", machine).git("init", "--quiet", *options, "--", path)
