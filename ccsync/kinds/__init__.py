"""The kinds of things that travel. A new one is a module here, and a line in this list."""

from typing import Any

from ccsync.kinds.base import Kind
from ccsync.kinds.code import CodeKind
from ccsync.kinds.file_sets import FileSetKind
from ccsync.kinds.mcp import McpKind
from ccsync.kinds.prompts import PromptKind
from ccsync.kinds.removals import RemovalKind
from ccsync.kinds.sessions import SessionKind

# They are planned and applied in this order. Removals say which sessions may come. Code goes before the sessions, so
# that the model can be told whether it came.
# Settings say where a plan is kept, and older prompts belong above a session's, so both go before the sessions.
KINDS: list[Kind[Any, Any]] = [
    RemovalKind(),
    CodeKind(),
    FileSetKind(),
    PromptKind(),
    SessionKind(),
    McpKind(),
]


def kinds_by_name() -> dict[str, Kind[Any, Any]]:
    """Returns the kinds by the names that they have in bundles, stores and journals."""
    return {kind.item_type.kind: kind for kind in KINDS}
