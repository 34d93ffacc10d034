"""Where a passphrase comes from: the environment, a command, or the user."""

import logging
import os

from ccsync.errors import CcsyncError
from ccsync.model.request import UserInterface

log = logging.getLogger(__name__)

_ENOUGH_GUESSES = 1e10  # zxcvbn's own bar for a secret behind a slow hash that can be attacked offline
_LONGEST_JUDGED = 72  # its limit


def get_passphrase(
    ui: UserInterface, subject: str, command: str = "", *, is_new: bool, variable: str = "CCSYNC_PASSPHRASE"
) -> str:
    """Returns the passphrase of a store or bundle. A new one comes with the warnings that it needs."""
    require_passphrase(ui, subject, command, is_new=is_new, variable=variable)
    given = os.environ.get(variable) or (command and _printed_by(command))
    if is_new and (given or not ui.can_make_passphrase):
        log.info("Keep the passphrase safe. If it is lost, it cannot be recovered, and neither can the data.")
    given = given or ui.secret(f"{'New passphrase' if is_new else 'Passphrase'} for {subject}", twice=is_new)
    if is_new and _is_weak(given):
        hint = "Four or more random words make a strong one. For a store, `ccsync store passwd REMOTE` changes it."
        log.warning(
            "that passphrase is weak. Whoever gets the encrypted data can guess without limit.", extra={"hint": hint}
        )
    return given


def require_passphrase(
    ui: UserInterface, subject: str, command: str = "", *, is_new: bool, variable: str = "CCSYNC_PASSPHRASE"
) -> None:
    """Raises if there is no way to get a passphrase. It asks for none, so a dry run can call it."""
    if not (os.environ.get(variable) or command or ui.can_ask or (is_new and ui.can_make_passphrase)):
        raise CcsyncError(
            f"{subject} needs a {'new passphrase' if is_new else 'passphrase'}, and there is no terminal to ask on",
            f"Run this once in a terminal, or set {variable}.",
        )


def generated_passphrase() -> str:
    """Returns one of 99 bits, without the characters that are easy to mistake for each other."""
    import secrets

    return "-".join("".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(4)) for _ in range(5))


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
        raise CcsyncError(f"passphrase_command {what}", f"Try it in a shell: `{command}`")
    return first
