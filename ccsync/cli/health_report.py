"""Prints the assessment. Every command that tells of the backup uses these words."""

from collections.abc import Sequence
from datetime import datetime

from ccsync.cli.output import Output
from ccsync.cli.tables import table
from ccsync.endpoints.folder_store import LOCAL
from ccsync.health.assessment import Finding
from ccsync.health.drill_record import Drill
from ccsync.health.machines import MachineRow
from ccsync.health.work import Backup
from ccsync.model.text import ago_text, count_text, size_text


def print_answer(output: Output, backup: Backup, findings: Sequence[Finding], *, is_fresh: bool) -> None:
    """Prints whether everything is safe. Unless it `is_fresh`, that is what was last known."""
    text = _answer(backup)
    if backup.last_contact and not backup.is_usable:
        text = f"{backup.remote} cannot be used now. As of {ago(backup.last_contact)}: {text}"
    elif backup.last_contact and not is_fresh:
        text += f" (last contact {ago(backup.last_contact)})"
    text += f". {count_text(len(findings), 'problem')} below." if findings else "."
    is_well = backup.is_complete and backup.is_usable and not findings
    output.paragraph(text, colour="green" if is_well else "yellow", bold=True)


def _answer(backup: Backup) -> str:
    remote = f"{LOCAL}, the store on this disk" if backup.remote == LOCAL else backup.remote
    sessions, parts = count_text(backup.sessions, "session"), []
    if backup.is_complete is None:
        parts.append(f"Whether this machine's work is in {remote} is not known: the two have not been compared yet")
    elif backup.is_complete:
        parts.append(f"All of this machine's work is in {remote}: {sessions}")
    elif backup.since:
        what = [f"work in {backup.missing:,} of {sessions}"] if backup.missing else []
        what += ["memory or set-up"] if backup.missing_items else []
        parts.append(f"Not in {remote}: {', and '.join(what)}, since {ago(backup.since)}")
    if backup.unreadable:
        parts.append(f"{'some' if parts else 'Some'} of this machine's work cannot be read, and may have no backup")
    if backup.elsewhere:
        parts.append(f"another store or machine has {count_text(backup.elsewhere, 'session')} of those")
    if backup.left_out:
        parts.append(f"{count_text(backup.left_out, 'session')} left out on purpose")
    return "; ".join(parts)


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
    result = "failed" if drill.problems else "found something missing" if drill.lost else "passed"
    return f"{ago(drill.time)}, {result}; {did}"


def print_findings(output: Output, findings: Sequence[Finding]) -> None:
    for finding in findings:
        output.warn(f"problem: {finding.text}", finding.fix)


def ago(then: datetime | None) -> str:
    return ago_text(then) if then else "never"
