"""Move Claude Code sessions between machines, and back them up.

The names here are the Python API. Each is imported when it is first used, because `--help` and the hook come through
this file too, and must start at once.
"""

TYPE_CHECKING = False  # importing `typing` for it would take longer than the hook itself

if TYPE_CHECKING:
    from ccsync.api import (
        SessionList,
        Status,
        SyncResult,
        list_sessions,
        move,
        pack,
        pull,
        push,
        rm,
        status,
        sync,
        unpack,
    )
    from ccsync.errors import CcsyncError, NothingFound, UsageError
    from ccsync.model.presence import OpenOn
    from ccsync.model.request import UserInterface
    from ccsync.model.results import Branch, Note, Outcome, Result
    from ccsync.model.rows import Row
    from ccsync.service.outbox import LastPush
    from ccsync.transfer.status import Standing

__all__ = [
    "Branch", "CcsyncError", "LastPush", "Note", "NothingFound", "OpenOn", "Outcome", "Result", "Row", "SessionList",
    "Standing", "Status", "SyncResult", "UsageError", "UserInterface",
    "list_sessions", "move", "pack", "pull", "push", "rm", "status", "sync", "unpack",
]  # fmt: skip

if not TYPE_CHECKING:  # a type checker would take any name for valid

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'ccsync' has no attribute {name!r}")
        from ccsync import api, errors
        from ccsync.model import presence, results

        return next(getattr(module, name) for module in (api, errors, results, presence) if hasattr(module, name))

    def __dir__():
        return sorted({*globals(), *__all__})
