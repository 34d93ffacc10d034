"""Where a passphrase comes from: the environment, a command, or the user."""

import os

from ccsync.cli.output import Output
from ccsync.errors import CcsyncError


def passphrase(output: Output, subject: str, command: str, *, is_new: bool, variable: str = "CCSYNC_PASSPHRASE") -> str:
    if given := os.environ.get(variable):
        return given
    if command:
        return _printed_by(command)
    if not output.can_ask:
        raise CcsyncError(
            f"{subject} needs a {'new ' * is_new}passphrase, and there is no terminal to ask on",
            f"Run this once in a terminal, or set {variable}.",
        )
    if is_new:
        output.message("Keep the passphrase safe: nothing can open the data without it.")
    return output.secret(f"{'New passphrase' if is_new else 'Passphrase'} for {subject}", twice=is_new)


def _printed_by(command: str) -> str:
    import subprocess

    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE)  # the user's own line, from the config file
    # Password managers print the password first, and notes after it.
    first = done.stdout.decode("utf-8-sig", "replace").partition("\n")[0].removesuffix("\r")
    if done.returncode or not first:
        what = f"failed with exit code {done.returncode}" if done.returncode else "printed nothing"
        raise CcsyncError(f"passphrase_command {what}", f"Try it in a shell: {command}")
    return first
