"""`ccsync doctor`."""

import os
import signal
from functools import partial
from typing import TYPE_CHECKING

import click

from ccsync.cli import options
from ccsync.cli.health_report import drill_text, print_answer
from ccsync.cli.output import Output
from ccsync.cli.tables import from_home, print_facts
from ccsync.doctor import Diagnosis, diagnose
from ccsync.errors import UsageError
from ccsync.model.text import count_text

if TYPE_CHECKING:
    from ccsync.self_test.run import Report, Step

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command("doctor", epilog=options.REMOTE_HELP)
@click.option("--self-test", is_flag=True, help="Move a made-up session to REMOTE and back instead.")
@options.remote
@options.common()
def command(call: options.Call, self_test: bool, remote: str | None) -> int:
    """Check why a session is not in the picker, and whether the backup works. Exits 1 if it finds something.

    The self-test touches no real session, removes what it makes, and prints a report with nothing private in it.
    """
    if self_test:
        return _self_test(call, remote)
    if remote is not None:
        raise UsageError("only the self-test takes a remote", "Add --self-test, or leave it out to check them all.")
    call.output.can_ask = False  # a backup that needs someone to type is not working
    diagnosis = diagnose(call.endpoints)
    call.output.result(diagnosis, lambda: _print(call.output, diagnosis))
    return 1 if diagnosis.findings else 0


def _self_test(call: options.Call, remote: str | None) -> int:
    from ccsync.self_test.run import self_test

    output = call.output
    call.leave_ctrl_c_alone()  # cleaning up may take a new login
    call.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
    report = self_test(call.endpoints.find(remote), call.profile.config.timeout, partial(_print_step, output))
    output.result(report, lambda: _print_report(output, report))
    return 0 if report.passed else 1


def _print_step(output: Output, step: "Step") -> None:
    if output.as_json:
        return
    line = f"{step.result:8} {step.name} ({step.seconds} s)"
    if step.message and output.quiet:
        output.warn(line, step.hint, [step.message], _COLOURS[step.result])
    output.line(line, colour=_COLOURS[step.result])
    for text in filter(None, [step.message, step.hint and f"hint: {step.hint}"]):
        output.paragraph(text)


def _print_report(output: Output, report: "Report") -> None:
    output.line()
    print_facts(output, [("remote", report.remote), *report.versions.items()])
    output.line()
    if report.passed:
        output.line("The self-test passed.")
    else:
        output.line("The self-test failed.")
    if any(step.message for step in report.steps):
        output.line("Names and paths are left out above; --debug shows them.")


def _print(output: Output, diagnosis: Diagnosis) -> None:
    is_fresh = diagnosis.remotes.get(diagnosis.backup.remote, False)
    print_answer(output, diagnosis.backup, (), is_fresh=is_fresh)
    facts = [
        ("Claude Code", f"{from_home(diagnosis.claude_dir)} ({count_text(diagnosis.sessions, 'session')})"),
        ("Config file", _file_text(diagnosis.config_file)),
        ("Background log", _file_text(diagnosis.log_file)),
    ]
    for name, is_reachable in diagnosis.remotes.items():
        reached = f"reachable {diagnosis.ways.get(name, '')}".strip()
        facts.append((f"Remote {name}", reached if is_reachable else "cannot be used"))
    if diagnosis.last_drill:
        facts.append(("Last drill", drill_text(diagnosis.last_drill)))
    print_facts(output, facts)
    output.line()
    if diagnosis.left_behind:
        output.line("These are left behind, also by --setup:")
        for name in diagnosis.left_behind:
            output.paragraph(name, "  ", "    ")
        output.line()
    for finding in diagnosis.findings:
        output.paragraph(finding.text, colour="yellow")
        if finding.fix.endswith("."):
            output.paragraph(finding.fix, "  ", "  ")
        else:
            output.command(finding.fix)
    output.line(f"{count_text(len(diagnosis.findings), 'finding')}." if diagnosis.findings else "No problems found.")


def _file_text(path: str) -> str:
    # Resolved, since the Microsoft Store's Python keeps its files where no other program would look.
    return from_home(os.path.realpath(path)) if os.path.exists(path) else f"{from_home(path)} (none yet)"
