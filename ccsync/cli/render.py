"""The one renderer of a transfer's result, and the exit code that it stands for."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence

from ccsync.cli.output import Output
from ccsync.cli.tables import lined_up, shortened, size_text
from ccsync.sync.results import NOTHING_DONE, UNFINISHED, Note, Outcome, Result

_MAX_LINES = 20
_WOULD_BE_NOISE = ("unchanged", *UNFINISHED)


def show(output: Output, result: Result) -> int:
    output.result(result, lambda: print_result(output, result))
    return exit_code(result.items)


def exit_code(items: Sequence[Outcome]) -> int:
    if not any(item.action in UNFINISHED for item in items):
        return 0
    done = any(i.action not in (UNFINISHED if i.kind == "session" else NOTHING_DONE) for i in items)
    return 1 if not done and any(item.action == "failed" for item in items) else 3


def print_result(output: Output, result: Result, heading: str = "") -> None:
    if exit_code(result.items) == 1:
        _print_setbacks(output, result.items, "error")
        return
    heading = heading or f"{result.source} -> {result.destination}"
    output.line(heading + " (dry run)" * result.dry_run, bold=True)
    shown = [item for item in result.items if item.action not in (UNFINISHED if output.verbose else _WOULD_BE_NOISE)]
    if len(shown) > _MAX_LINES and not (output.verbose or result.dry_run):
        shown = []
    rows = [(f"  {i.action}", _short_id(i), _subject(i), size_text(i.bytes) if i.bytes else i.reason) for i in shown]
    for line in lined_up(rows, cut=[2]):
        output.line(line)
    if result.items:
        output.line(_summary(result))
    _print_setbacks(output, result.items)
    for item in result.items:
        _print_fork(output, item)
    print_notes(output, result.notes)
    if result.resume and not result.dry_run:
        output.line()
        output.line("To go on:" if os.path.isabs(result.destination) else f"To go on, on {result.destination}:")
        output.line(f"  {result.resume}", colour="green")


def print_notes(output: Output, notes: Sequence[Note]) -> None:
    for note in notes:
        output.line()
        output.paragraph(note.text)
        for line in (*note.details, *note.commands):
            output.line(f"  {line}")


def _short_id(item: Outcome) -> str:
    return item.id[:8] if item.kind == "session" else ""


def _subject(item: Outcome) -> str:
    project = item.project if len(item.project) <= 30 else ".." + item.project[-28:]
    return item.title if item.kind == "session" or not project else f"{item.title}, {project}"


def _summary(result: Result) -> str:
    counts = Counter(item.action for item in result.items if item.kind == "session")
    parts = [f"{count:,} {action}" for action, count in counts.most_common()]
    others = sum(item.kind != "session" and item.action not in NOTHING_DONE for item in result.items)
    size = sum(item.bytes for item in result.items)
    text = f"Sessions: {', '.join(parts) or 'none'}." + f" Other items: {others:,}." * bool(others)
    return text + f" {size_text(size)} in all." * bool(size)


def _print_setbacks(output: Output, items: Sequence[Outcome], heading: str = "") -> None:
    """Each by name. Those with one reason share it."""
    by_reason = defaultdict(list)
    for item in items:
        if item.action in UNFINISHED:
            by_reason[item.action, item.reason, item.hint].append(item)
    for (action, reason, hint), group in by_reason.items():
        names = [name for item in group if (name := _name(item))]
        subject = f" {names[0]}" if len(names) == 1 and not heading else ""
        details = names if len(names) > 1 else []
        output.warn(f"{heading or action}{subject}: {reason}", hint, details, "red" if action == "failed" else "yellow")


def _name(item: Outcome) -> str:
    if item.kind != "session":
        return _subject(item)
    return f'{item.id[:8]} "{shortened(item.title, 40)}"' if item.title else item.id


def _print_fork(output: Output, item: Outcome) -> None:
    if item.fork:
        output.line()
        output.line(f"{_name(item)} went on in two places. Both are kept:", colour="yellow")
    for half in item.fork:
        output.line(f"  {shortened(half.title, 76)}", bold=True)
        output.line(f"    last prompt: {shortened(half.last_prompt, 60)}")
        output.line(f"    {half.resume}")
