"""Prints the assessment. Every command that tells of the backup uses these words."""

from collections.abc import Sequence
from datetime import datetime

from ccsync.cli.output import Output
from ccsync.cli.tables import table
from ccsync.endpoints.folder_store import LOCAL
from ccsync.health.assessment import Backup, Finding
from ccsync.health.drill_record import Drill
from ccsync.health.machines import MachineRow
from ccsync.model.text import ago_text, count_text, size_text


def print_answer(output: Output, backup: Backup, findings: Sequence[Finding], *, is_fresh: bool) -> None:
    """Prints whether everything is safe. Unless it `is_fresh`, that is what was last known."""
    remote = f"{LOCAL}, on this disk" if backup.remote == LOCAL else backup.remote
    if backup.is_complete is None:
        text = f"Whether {remote} has this machine's work is not known: the two have not been compared yet"
    elif backup.is_complete:
        text = f"All of this machine's work is in {remote}: {count_text(backup.sessions, 'session')}"
    else:
        parts = [f"{backup.missing:,} of {count_text(backup.sessions, 'session')}"] if backup.missing else []
        parts += [count_text(backup.missing_items, "other item")] if backup.missing_items else []
        text = f"Not in {remote}: work in {' and '.join(parts)}, the oldest of {ago(backup.since)}"
    text += f"; {backup.left_out:,} left out on purpose" if backup.left_out else ""
    text += f" (last contact {ago(backup.last_contact)})" if backup.last_contact and not is_fresh else ""
    text += f". {count_text(len(findings), 'problem')} below." if findings else "."
    output.paragraph(text, colour="green" if backup.is_complete and not findings else "yellow", bold=True)


def print_machines(output: Output, machines: Sequence[MachineRow]) -> None:
    rows = [("MACHINE", "VERSION", "LAST PUSH", "LAST HEARD", "")]
    for each in machines:
        name, heard = (f"{each.name} (here)", "now") if each.is_here else (each.name, ago(each.last_heard))
        state = "failing" if each.is_here else f"failing: {each.failing}"  # its own problems follow in full
        state = state if each.failing else each.waiting
        rows.append((name, each.version or "-", ago(each.last_push) if each.last_push else "-", heard, state))
    table(output, rows, cut=[4])


def drill_text(drill: Drill | None) -> str:
    if drill is None:
        return "none yet"
    did = f"read {size_text(drill.read)} of {size_text(drill.size)}, restored {count_text(drill.restored, 'session')}"
    did += f", mended {count_text(len(drill.mended), 'item')}" if drill.mended else ""
    result = (
        "failed" if drill.problems else f"found {count_text(len(drill.lost), 'item')} lost" if drill.lost else "passed"
    )
    return f"{ago(drill.time)}, {result}; {did}"


def print_findings(output: Output, findings: Sequence[Finding]) -> None:
    for finding in findings:
        output.warn(f"problem: {finding.text}", finding.fix)


def ago(then: datetime | None) -> str:
    return ago_text(then) if then else "never"
