"""`ccsync status`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import click

from ccsync.api import syncing
from ccsync.api.syncing import Status
from ccsync.cli import options
from ccsync.cli.health_report import drill_text, print_answer, print_findings, print_machines
from ccsync.cli.output import Output
from ccsync.cli.render import print_failures, print_notes, print_where_open
from ccsync.cli.tables import Cell, Located, table
from ccsync.errors import CcsyncError, UsageError
from ccsync.health.assessment import Finding, assess
from ccsync.health.holdings import note_failure
from ccsync.model.results import NOTHING_DONE
from ccsync.model.text import ago_text, count_text, shell_line
from ccsync.service.outbox import LastPush, Outbox
from ccsync.transfer.status import Standing

_COMMAND_FOR = {"ahead": "push", "only-here": "push", "behind": "pull", "only-there": "pull", "diverged": "sync"}


@click.command("status", epilog=options.REMOTE_HELP)
@options.remote
@options.everything
@options.code
@options.no_code
@options.setup
@options.no_setup
@options.common()
def command(call: options.Call, remote: str | None, **flags: Any) -> int:
    """Show whether all of this machine's work is in REMOTE, how each machine stands, and what a `sync` would do.

    It changes nothing. It exits with 3 if that `sync` would skip something.
    """
    output = call.output
    try:
        status = syncing.status(remote, **flags, **call.api_options)
    except CcsyncError as error:
        if isinstance(error, UsageError) or not _print_last_known(call, remote, error):
            raise
        return 1

    def as_text() -> None:
        print_answer(
            output, status.backup, status.findings, is_fresh=status.backup.remote == call.endpoints.find(remote).label
        )
        print_machines(output, status.machines)
        if status.last_drill or call.endpoints.find(remote).is_store:
            output.paragraph(f"Last drill: {drill_text(status.last_drill)}.")
        _print_automatic(output, status.last_automatic_push, status.waiting, status.findings)
        print_findings(output, status.findings)
        output.line()
        output.line(
            f"{status.here} compared with {status.remote}{'' if flags['all'] else ', in this project'}", bold=True
        )
        _print_standings(output, status)
        print_where_open(output, status.sessions)
        for each in status.sessions:
            if each.queued:
                output.paragraph(f"The new turns of {each.id[:8]} are queued. Its open window will take them.")
        if name := _command_to_run(status):
            words = ["ccsync", name, remote] if remote else ["ccsync", name]
            words += [f"--{flag.replace('_', '-')}" for flag, is_given in flags.items() if is_given]
            output.paragraph(f"To even them out: {shell_line(call.profile.style, *words)}")
        print_notes(output, status.notes, spaced=False)
        print_failures(output, status.problems, "sync would skip")

    output.result(status, as_text)
    return status.exit_code


def _print_last_known(call: options.Call, remote: str | None, error: CcsyncError) -> bool:
    """Being offline is when this matters most. Returns whether anything is known."""
    output, outbox = call.output, Outbox(call.profile.state)
    try:
        endpoint = call.endpoints.find(remote)
        note_failure(endpoint, error)
        found = assess(call.endpoints, remote=endpoint)
    except (CcsyncError, OSError):
        return False
    last = outbox.last_push()
    findings = [each for each in found.findings if each.check == "backup" or error.message not in each.text]
    if not output.as_json:
        print_answer(output, found.backup, findings, is_fresh=False)
        print_machines(output, found.machines)
        if found.last_drill:
            output.paragraph(f"Last drill: {drill_text(found.last_drill)}.")
        _print_automatic(
            output, None if last and last.error == error.message else last, len(outbox.waiting()), findings
        )
        print_findings(output, findings)
    fields = {"backup": found.backup, "machines": found.machines, "last_drill": found.last_drill}
    output.fail(error, fields | {"findings": found.findings})
    return True


def _command_to_run(status: Status) -> str:
    """Returns the name of the command that evens the two sides out, or nothing if none is needed."""
    skipped = {problem.id for problem in status.problems}  # their hints say what to do first
    # A collision is for the user to settle, and consent for the user to give. The notes say how.
    others = [each for each in (*status.pull.items, *status.push.items) if each.kind != "session"]
    moves = any(each.action not in NOTHING_DONE or each.kind == "code" for each in others)
    standings = [*status.sessions, *(status.items if moves else ())]
    states = {each.state for each in standings if not (each.queued or each.id in skipped)}
    if states == {"diverged"} and all(each.action in NOTHING_DONE for each in (*status.pull.items, *status.push.items)):
        return ""
    names = {_COMMAND_FOR[state] for state in states if state in _COMMAND_FOR}
    has_edit = any(each.edited and each.state == "ahead" for each in status.sessions)
    return "sync" if len(names) > 1 or (names and has_edit) else "".join(names)


def _print_standings(output: Output, status: Status) -> None:
    lines: list[tuple[Cell, ...]] = []
    for each in (*status.sessions, *status.items):
        if output.verbose or each.state != "same" or _running(each) or each.open_on:
            if each.kind == "session":
                lines.append((each.id[:8], each.title, each.state, _running(each)))
            else:
                lines.append(("", Located(each.title, each.project), each.state, ""))
    if lines:
        table(output, [("ID", "NAME", "STATE", ""), *lines], cut=[1])
    summary = f"Sessions: {_counts(status.sessions) or 'none'}."
    if status.items:
        summary += f" Other items: {_counts(status.items)}."
    output.paragraph(summary)


def _counts(standings: list[Standing]) -> str:
    counts = Counter(each.state for each in standings)
    return ", ".join(f"{count:,} {state}" for state, count in counts.most_common())


def _running(standing: Standing) -> str:
    if any(each.handoff for each in standing.open_on):  # the window that was left takes no prompt
        return "handed off"
    if standing.running_here and standing.running_there:
        return "running here and there"
    if standing.running_here:
        return "running here"
    return "running there" if standing.running_there else ""


def _print_automatic(output: Output, last: LastPush | None, waiting: int, findings: Sequence[Finding]) -> None:
    if last and last.error and not any(last.error.rstrip(".") in each.text for each in findings):
        output.warn(f"The last automatic push, to {last.remote}, failed {ago_text(last.time)}: {last.error}", last.hint)
    elif last and not last.error:
        output.line(f"Last automatic push: to {last.remote}, {ago_text(last.time)}.")
    if waiting:
        output.line(f"Waiting for the next automatic push: {count_text(waiting, 'session')}.")
