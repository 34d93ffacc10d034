"""Move Claude Code sessions between machines, and back them up.

The names here are the Python API. Each is imported when it is first used, because `--help` and the hook come through
this file too, and must start at once.
"""

TYPE_CHECKING = False  # importing `typing` for it would take longer than the hook itself

if TYPE_CHECKING:
    from ccsync.api.bundles import pack, unpack
    from ccsync.api.handoffs import handoff
    from ccsync.api.sessions import SessionList, list_sessions, move, rm
    from ccsync.api.syncing import Status, SyncResult, status, sync
    from ccsync.api.transfers import pull, push
    from ccsync.errors import CcsyncError, NothingFound, UsageError
    from ccsync.handing.common import Handoff
    from ccsync.health.assessment import Finding
    from ccsync.health.drill_record import Drill
    from ccsync.health.machines import MachineRow
    from ccsync.health.work import Backup
    from ccsync.model.presence import OpenOn
    from ccsync.model.request import UserInterface
    from ccsync.model.results import Branch, Note, Outcome, Result
    from ccsync.model.rows import Row
    from ccsync.service.outbox import LastPush
    from ccsync.transfer.status import Standing

__all__ = [
    "Backup", "Branch", "CcsyncError", "Drill", "Finding", "Handoff", "LastPush", "MachineRow", "Note", "NothingFound",
    "OpenOn", "Outcome", "Result", "Row", "SessionList", "Standing", "Status", "SyncResult", "UsageError",
    "UserInterface", "handoff", "list_sessions", "move", "pack", "pull", "push", "rm", "status", "sync", "unpack",
]  # fmt: skip

if not TYPE_CHECKING:  # a type checker would take any name for valid

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'ccsync' has no attribute {name!r}")
        from importlib import import_module

        modules = map(
            import_module,
            [
                "ccsync.api.transfers",
                "ccsync.api.syncing",
                "ccsync.api.sessions",
                "ccsync.api.bundles",
                "ccsync.errors",
                "ccsync.model.results",
                "ccsync.model.presence",
                "ccsync.health.assessment",
                "ccsync.api.handoffs",
            ],
        )
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__():
        return sorted({*globals(), *__all__})
