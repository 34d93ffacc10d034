"""What the user is told of a transcript that was changed in place."""

from msgspec.structs import replace

from ccsync.errors import Busy
from ccsync.machine.inventory import MachineInventory
from ccsync.model.items import Session
from ccsync.model.request import Command, Request
from ccsync.model.results import Note
from ccsync.model.text import shell_line


def old_text_stays(session: Session, request: Request) -> Note:
    store, short, style = request.rerun.where or "REMOTE", session.id[:8], request.rerun.style
    text = (
        f"The store keeps the text from before the edit of {short} among its earlier states, until `store prune` takes "
        "those. For a secret, delete them now:"
    )
    forget, push = ("store", "forget", store, short), ("push", store, short)
    return Note(text, (shell_line(style, "ccsync", *forget), shell_line(style, "ccsync", *push)))


def forgotten_text_error(session: Session, editor: str, request: Request) -> Busy:
    pull = replace(request.rerun, command=Command.PULL, options=()).for_session(session.id[:8])
    return Busy(
        f"it still has text that was edited out on {editor}, and that the store has forgotten",
        f"`{pull}` takes the edit, and keeps the later turns.",
    )


def damage_notes(inventory: MachineInventory, request: Request) -> list[Note]:
    """Names the changes in place that do not count as edits."""
    if request.in_background or request.is_with_bundle:
        return []
    records = inventory.session_records
    texts = [
        f"In {path} on {inventory.label}, {what}. That counts as damage, so the other copies keep their text. "
        "To blank a secret, put other text in its place."
        for path, what in records.damaged.items()
    ]
    texts += [
        f"{session_id[:8]} on {inventory.label} got back the text from before an edit, so a pull edits it again. "
        f"If you want the earlier text, `ccsync pull STORE {session_id[:8]} --at WHEN` makes it a session of its own."
        for session_id in sorted(records.gone_back)
    ]
    return [Note(text, is_warning=True) for text in texts]
