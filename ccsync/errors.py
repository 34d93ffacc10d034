"""Failures that a user can act on: one line that names the cause, and a hint that names the fix.

Errors travel one way. What ends a run is raised, up to the API's caller. What concerns one item is a value: a batch
returns it in that item's place, and it ends as the item's outcome in the result.
"""

import errno
import sys


class CcsyncError(Exception):
    """The base of every error that ccsync raises."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __reduce__(self) -> tuple[object, ...]:
        """Lets it cross to another process, whatever arguments a subclass takes."""
        return Exception.__new__, (type(self), self.message), vars(self)


class UsageError(CcsyncError):
    """The arguments ask for something that makes no sense."""


class NothingFound(CcsyncError):
    """No session answers to the name, or the project has none."""


class Unreachable(CcsyncError):
    """The network, or the machine at its other end, is not there. That may pass by itself."""


class Refused(CcsyncError):
    """The remote does not let this machine in. The same credentials would be refused again."""


class ItemError(CcsyncError):
    """One session or file cannot travel. The others go on."""


class Busy(ItemError):
    """An item has to wait: its destination is in use, or needs the user's decision. It is skipped, not failed."""


class Changed(Busy):
    """Someone else has written to a file since the plan saw it. A new plan may go through."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} changed in the meantime", "Run the command again.")


ITEM_ERRORS = (ItemError, OSError)

MACOS_PRIVACY_HINT = (
    "If macOS hides it, give Full Disk Access to the terminal (Privacy & Security), or over SSH to remote users "
    "(Sharing, Remote Login)."
)
_MACOS_HINTS = {
    errno.EPERM: MACOS_PRIVACY_HINT,
    errno.EDEADLK: "It is only in the cloud. In Finder, choose Keep Downloaded for its folder.",
}
_HINTS = {
    errno.ENOSPC: "Free some space there, then run the command again.",
    errno.EDQUOT: "Free some space there, then run the command again.",
    errno.ENOENT: "Check the path.",
    errno.ENOTDIR: "A file is in the place of a folder on that path. Move it away, then run the command again.",
    errno.EACCES: "Check the permissions, and that no other program has the file open.",
}


def to_user_error(error: Exception) -> CcsyncError:
    """Returns any error as a message and a hint."""
    if isinstance(error, CcsyncError):
        return error
    if isinstance(error, OSError) and error.strerror:
        where = f"{error.filename}: " if error.filename else ""
        hints = _HINTS | _MACOS_HINTS if sys.platform == "darwin" else _HINTS
        return ItemError(where + error.strerror, hints.get(error.errno or 0, ""))
    return ItemError(str(error))


def to_background_error(error: Exception) -> CcsyncError:
    """Returns the error of a run that nobody watches. The text of an unexpected one might quote a transcript."""
    if isinstance(error, CcsyncError | OSError):
        return to_user_error(error)
    return CcsyncError(f"unexpected {type(error).__name__}", "`ccsync doctor` names the log that has more.")
