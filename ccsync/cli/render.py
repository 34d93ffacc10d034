"""The one renderer of a transfer's result."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ccsync.cli.output import Output
from ccsync.cli.tables import Cell, Located, from_home, lined_up, shortened
from ccsync.model.names import is_id
from ccsync.model.results import NOTHING_DONE, REPOSITORY, UNFINISHED, Note, Outcome, Result
from ccsync.model.rows import Row
from ccsync.model.text import names_text, size_text

if TYPE_CHECKING:
    from ccsync.transfer.status import Standing

_MAX_LINES = 20
_MAX_FILES = 5
_WIDEST_REMARK = 24
_FIRST_ARRIVALS = ("created", "moved")  # the files of such a set take the place of nothing


def show(output: Output, result: Result, *, is_named: bool = False) -> int:
    """Prints a transfer's result, and returns its exit code. `is_named` says that the user named a session."""
    if result.items:
        output.result(result, lambda: print_result(output, result, is_named=is_named))
    else:
        output.result(result, lambda: print_notes(output, result.notes, spaced=False))
    return result.exit_code


def print_result(output: Output, result: Result, heading: str = "", *, is_named: bool = False) -> None:
    if result.exit_code == 1:
        print_failures(output, result.items, "error")
        return
    heading = heading or f"{result.source} -> {result.destination}"
    output.paragraph(f"{heading} (dry run)" if result.dry_run else heading, bold=True)
    listed = _items_to_list(result, output.verbose)
    lines = lined_up([_row(item) for item in listed], cut=[] if output.verbose else [2])
    for item, line in zip(listed, lines, strict=True):
        output.line(line)
        for detail in _details(item, output.verbose):
            output.paragraph(detail, "      ", "      ")
    if result.items or not result.notes:
        output.paragraph(_summary(result))
    print_failures(output, result.items)
    for item in result.items:
        _print_fork(output, item)
    print_notes(output, result.notes)
    if _is_resume_line_wanted(result, is_named):
        output.line()
        output.line("To go on:" if os.path.isabs(result.destination) else f"To go on, on {result.destination}:")
        output.command(result.resume, colour="green")


def _is_resume_line_wanted(result: Result, is_named: bool) -> bool:
    if not result.resume or result.dry_run:
        return False
    if any(branch.resume == result.resume for item in result.items for branch in item.fork):
        return False  # it stands under that branch already
    arrived = [item for item in result.items if item.action not in (*NOTHING_DONE, "queued", "removed", "purged")]
    if is_named or any(item.kind == "session" for item in arrived):
        return True
    # If the session that has news did not arrive, the line would lead to another.
    is_held_up = any(item.kind == "session" and item.action in (*UNFINISHED, "queued") for item in result.items)
    return any(item.kind == "code" for item in arrived) and not is_held_up


def print_notes(output: Output, notes: Sequence[Note], *, spaced: bool = True) -> None:
    for note in notes:
        if note.is_warning and output.quiet:
            output.warn(f"warning: {note.text}")
        if spaced:
            output.line()
        output.paragraph(note.text)
        for detail in note.details:
            output.paragraph(detail, "  ", "      ")
        for command in note.commands:
            output.command(command)


def print_where_open(output: Output, sessions: "Sequence[Row | Standing]") -> None:
    """Prints a line for each session that is open on another machine."""
    for session_id, windows in {session.id: session.open_on for session in sessions}.items():
        for window in windows:
            output.paragraph(f"{session_id[:8]} is {window.text}.")


def print_failures(output: Output, items: Sequence[Outcome], heading: str = "") -> None:
    """Names what was skipped or failed. Items with one reason share it."""
    by_reason = defaultdict(list)
    for item in items:
        if item.action in UNFINISHED:
            by_reason[item.action, item.reason, item.hint].append(item)
    for (action, reason, hint), group in by_reason.items():
        names = list(filter(None, map(_name, group)))
        subject = f" {names[0]}" if len(names) == 1 and heading != "error" else ""
        details = names if len(names) > 1 else []
        output.warn(f"{heading or action}{subject}: {reason}", hint, details, "red" if action == "failed" else "yellow")


def print_problems(output: Output, problems: Sequence[Outcome]) -> None:
    """Names what a command that only looks could not read."""
    for problem in problems:
        skipped = f"skipped {problem.id}" if problem.id else "skipped"
        output.warn(f"{skipped}: {problem.reason}", problem.hint)


def _items_to_list(result: Result, verbose: bool) -> list[Outcome]:
    done = [item for item in result.items if item.action not in UNFINISHED]
    if verbose:
        return done
    changed = [item for item in done if item.action != "unchanged"]
    if len(changed) <= _MAX_LINES or result.dry_run:
        return changed
    return [item for item in changed if is_about_a_checkout(item) or _replaces_something(item)]


def _replaces_something(item: Outcome) -> bool:
    has_files = item.removed or (item.files and item.action not in _FIRST_ARRIVALS)
    return bool(has_files) or item.action in ("removed", "purged")


def is_about_a_checkout(item: Outcome) -> bool:
    """Whether it tells what happened to a checkout, or why nothing did. Such a line is never left out."""
    return item.kind == "code" and bool(item.reason)


def _row(item: Outcome) -> tuple[Cell, ...]:
    remark = size_text(item.bytes) if item.bytes else ""
    if _has_reason_in_its_row(item):
        remark = item.reason
    if item.kind == "session":
        return f"  {item.action}", item.id[:8], item.title, remark
    return f"  {item.action}", "", Located(item.title, item.project), remark


def _has_reason_in_its_row(item: Outcome) -> bool:
    return item.kind != "code" and not item.bytes and len(item.reason) <= _WIDEST_REMARK


def _details(item: Outcome, verbose: bool) -> list[str]:
    """Returns the lines below an item's row."""
    if item.kind == "code":
        files = f": {names_text(item.files, len(item.files) if verbose else _MAX_FILES)}" if item.files else ""
        return list(filter(None, [item.reason + files, item.hint]))
    lines = [] if _has_reason_in_its_row(item) else [item.reason, item.hint]
    if item.files and item.action not in _FIRST_ARRIVALS:
        lines.append(f"changed: {names_text(item.files, len(item.files))}")
    elif item.files and (verbose or len(item.files) <= _MAX_FILES):
        lines.append(f"new: {names_text(item.files, len(item.files))}")
    if item.removed:
        lines.append(f"removed: {names_text(item.removed, len(item.removed))}")
    if item.waits_for_consent and item.action not in NOTHING_DONE:
        lines.append("the rest needs your consent")
    return list(filter(None, lines))


def _summary(result: Result) -> str:
    counts = Counter(item.action for item in result.items if item.kind == "session" and is_id(item.id))
    sessions = ", ".join(f"{count:,} {action}" for action, count in counts.most_common())
    sentences = [f"Sessions: {sessions or 'none'}."]
    if others := sum(item.kind != "session" and item.action not in NOTHING_DONE for item in result.items):
        sentences.append(f"Other items: {others:,}.")
    if size := sum(item.bytes for item in result.items):
        sentences.append(f"{size_text(size)} in all.")
    return " ".join(sentences)


def _name(item: Outcome) -> str:
    if item.kind != "session":
        is_url_named, is_folder_named = (
            item.kind == REPOSITORY and item.title.removeprefix("file://") in item.reason,
            item.project in item.reason,
        )
        return str(Located("" if is_url_named else item.title, "" if is_folder_named else from_home(item.project)))
    return f'{item.id[:8]} "{shortened(item.title, 40)}"' if item.title else item.id


def _print_fork(output: Output, item: Outcome) -> None:
    if item.fork:
        output.line()
        output.paragraph(f"{_name(item)} went on in two places. Both are kept:", colour="yellow")
    for branch in item.fork:
        output.line(f"  {shortened(branch.title, 76)}", bold=True)
        output.line(f"    last prompt: {shortened(branch.last_prompt, 60)}")
        output.command(branch.resume, "    ")
    if item.fork:
        output.paragraph("To be rid of one, give its id to `ccsync rm`. The other stays.", "  ", "  ")
