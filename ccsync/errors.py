"""Failures that a user can act on: one line that names the cause, and a hint that names the fix."""

import errno


class CcsyncError(Exception):
    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class UsageError(CcsyncError):
    """The command line asks for something that makes no sense."""


class ItemError(CcsyncError):
    """One session or file cannot travel. The others go on."""


ITEM_ERRORS = (ItemError, OSError)

_HINTS = {
    errno.ENOSPC: "Free some space there, then run the command again.",
    errno.EDQUOT: "Free some space there, then run the command again.",
    errno.ENOENT: "Check the path.",
    errno.EACCES: "Check the permissions, and that no other program has the file open.",
}


def to_user_error(error: Exception) -> CcsyncError:
    if isinstance(error, CcsyncError):
        return error
    if isinstance(error, OSError) and error.strerror:
        where = f"{error.filename}: " if error.filename else ""
        return ItemError(where + error.strerror, _HINTS.get(error.errno or 0, ""))
    return ItemError(str(error))
