"""Where a passphrase comes from: the environment, a command, or the user."""

import os

from ccsync.cli.output import Output
from ccsync.errors import CcsyncError

_ENOUGH_GUESSES = 1e10  # zxcvbn's own bar for a secret behind a slow hash that can be attacked offline
_LONGEST_JUDGED = 72  # its limit


def passphrase(output: Output, subject: str, command: str, *, is_new: bool, variable: str = "CCSYNC_PASSPHRASE") -> str:
    given = os.environ.get(variable) or (command and _printed_by(command))
    if not given and not output.can_ask:
        raise CcsyncError(
            f"{subject} needs a {'new ' * is_new}passphrase, and there is no terminal to ask on",
            f"Run this once in a terminal, or set {variable}.",
        )
    if is_new:
        output.message("Keep the passphrase safe. If it is lost, it cannot be recovered, and neither can the data.")
    given = given or output.secret(f"{'New passphrase' if is_new else 'Passphrase'} for {subject}", twice=is_new)
    if is_new and _is_weak(given):
        output.warn(
            "warning: that passphrase is weak. Whoever gets the encrypted data can try guesses without limit.",
            "Four or more random words make a strong one. For a store, `ccsync store passwd` changes it.",
        )
    return given


def _is_weak(phrase: str) -> bool:
    from zxcvbn import zxcvbn

    return bool(zxcvbn(phrase[:_LONGEST_JUDGED], user_inputs=["ccsync", "claude"])["guesses"] < _ENOUGH_GUESSES)


def _printed_by(command: str) -> str:
    import subprocess

    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE)  # the user's own line, from the config file
    # Password managers print the password first, and notes after it.
    first = done.stdout.decode("utf-8-sig", "replace").partition("\n")[0].removesuffix("\r")
    if done.returncode or not first:
        what = f"failed with exit code {done.returncode}" if done.returncode else "printed nothing"
        raise CcsyncError(f"passphrase_command {what}", f"Try it in a shell: {command}")
    return first
