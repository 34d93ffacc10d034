"""What `ccsync show` does: read a session's conversation where it is, without restoring it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct

from ccsync.arguments import parse_until
from ccsync.claude.lines import batches_of_lines
from ccsync.claude.live_branch import live_branch
from ccsync.claude.messages import Line, Part, Role, parse_line, without_repeats
from ccsync.endpoints.base import Endpoint, NoEarlierStates
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import NothingFound, UsageError
from ccsync.model.inventory import Content, Inventory, Want
from ccsync.model.items import Session
from ccsync.model.names import TRANSCRIPT
from ccsync.model.results import Note
from ccsync.model.rows import Row, halves, latest, row_of
from ccsync.model.text import count_text
from ccsync.requesting import ids_in_current_project
from ccsync.store.states import SHORT_ID, NoStateThatEarly
from ccsync.transfer.select import named


class Message(Struct):
    """One thing that was said or done."""

    role: Role
    time: str
    text: str  # of a tool call: its arguments, the main one first
    tool: str = ""
    output: str | None = None  # of a tool call, if that was asked for
    failed: bool = False


class Conversation(NamedTuple):
    """A session as it is shown. Its messages are read as they are used, and so may be larger than memory."""

    source: str
    row: Row
    notes: list[Note]
    messages: Callable[[], Iterator[Message]]
    transcript: Content


def read(
    here: ThisMachine, origin: Endpoint, name: str | None, *, at: str | None, last: int, tools: bool
) -> Conversation:
    """With `last` other than 0, only that many prompts are kept, each with all that followed it.

    The messages can be read until `origin` is closed.
    """
    source = origin.scan(transcripts_only=True)
    session, *others = _copies(here, source, name)
    notes, until = [_about_other_half(other) for other in others], 0.0
    if at is not None:
        session, until = _as_it_was(origin, session, at)
        notes = []
    (transcript,) = origin.enter_context(source.fetch([Want(session, TRANSCRIPT)]))
    unreadable: set[int] = set()
    branch = live_branch(_lines(transcript, until, unreadable))
    if until and not branch.numbers:
        raise NothingFound(f"{session.id[:8]} had not begun by then", "Give a later time.")
    if branch.hidden_prompts:
        notes.append(Note(f"Not shown: {count_text(branch.hidden_prompts, 'prompt')} that the session went back from."))
    if unreadable:
        notes.append(Note(f"Not shown: {count_text(len(unreadable), 'line')} that cannot be read."))

    def messages() -> Iterator[Message]:
        live = (line for number, line in _lines(transcript, until, set()) if number in branch.numbers)
        exchanges = _exchanges(without_repeats(live), tools)
        for exchange in deque(exchanges, maxlen=last) if last else exchanges:
            yield from exchange

    return Conversation(source.label, row_of(session), notes, messages, transcript)


def _copies(here: ThisMachine, source: Inventory, name: str | None) -> list[Session]:
    """Returns the halves of the named session, or else of the project's latest, the newer first."""
    if name is not None:
        found = halves(named(source, [name]))
    else:
        found = halves(source.sessions(None if source.is_taken_whole else ids_in_current_project(here, source)))
    if not found:
        raise NothingFound(f"there is no such conversation in {source.label}", "Name one that `ccsync list` shows.")
    if name is None and source.is_taken_whole and len({session.id for session in found}) > 1:
        raise UsageError(f"{source.label} has several sessions", "Write `ccsync show SESSION --from FILE`.")
    chosen = latest(found).id
    return [session for session in found if session.id == chosen]


def _about_other_half(other: Session) -> Note:
    text = f"It went on in two places, and this is the newer half. The other is from {other.place.machine}"
    if len(other.version) < SHORT_ID:
        return Note(f"{text}, in {other.place.folder}.")
    return Note(f"{text}: add --at {other.version[:SHORT_ID]}.")


def _as_it_was(origin: Endpoint, session: Session, at: str) -> tuple[Session, float]:
    """Returns the state that a pull would restore. Where there is none, it returns the time to stop reading at."""
    try:
        return origin.earlier_state(session.id, at).session, 0
    except (NoEarlierStates, NoStateThatEarly):
        return session, parse_until(at)


def _lines(transcript: Content, until: float, unreadable: set[int]) -> Iterator[tuple[int, Line]]:
    """Yields the lines with their numbers, and adds those of the others to `unreadable`."""
    for number, data in enumerate(data for batch in batches_of_lines(transcript()) for data in batch):
        line = parse_line(data)
        if line is None:
            if data.strip(b"\0 \t\r\n") and data.endswith(b"\n"):
                unreadable.add(number)
        elif (
            until
            and line.type in ("user", "assistant")
            and (time := time_of(line.timestamp))
            and time.timestamp() > until
        ):
            return
        else:
            yield number, line


def time_of(timestamp: object) -> datetime | None:
    """Returns the time of a line or a message, if it has one that can be shown."""
    try:
        time = datetime.fromisoformat(str(timestamp)).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        return None
    return time if 1971 < time.year < 3000 else None


def _exchanges(parts: Iterable[Part], tools: bool) -> Iterator[list[Message]]:
    """Yields each prompt with all that followed it. A tool's output goes to its call."""
    exchange: list[Message] = []
    calls: dict[str, Message] = {}
    for part in parts:
        if part.role == "user" and exchange:
            yield exchange
            exchange = []
        if part.call_id and part.role != "tool":
            if call := calls.pop(part.call_id, None):
                call.failed, call.output = part.failed, part.text if tools else None
            continue
        if part.role != "output" or tools:
            exchange.append(Message(part.role, part.time, part.text, part.tool))
        if part.role == "tool":
            calls[part.call_id] = exchange[-1]
    if exchange:
        yield exchange
