"""`ccsync doctor`."""

import os

import click

from ccsync.cli import options
from ccsync.cli.output import Output
from ccsync.cli.tables import lined_up
from ccsync.doctor import Diagnosis, diagnose
from ccsync.model.text import count_text


@click.command("doctor")
@options.common()
def command(call: options.Call) -> int:
    """Check why a session is not in the picker, and whether the backup works. Exits 1 if it finds something."""
    call.output.can_ask = False  # a backup that needs someone to type is not working
    diagnosis = diagnose(call.context)
    call.output.result(diagnosis, lambda: _print(call.output, diagnosis))
    return 1 if diagnosis.findings else 0


def _print(output: Output, diagnosis: Diagnosis) -> None:
    facts = [
        ("Claude Code", f"{diagnosis.claude_dir} ({count_text(diagnosis.sessions, 'session')})"),
        ("Config file", _file_text(diagnosis.config_file)),
        ("Background log", _file_text(diagnosis.log_file)),
    ]
    for name, is_reachable in diagnosis.remotes.items():
        facts.append((f"Remote {name}", "reachable" if is_reachable else "not reachable"))
    for line in lined_up(facts):
        output.line(line)
    output.line()
    if diagnosis.left_behind:
        output.line("These are left behind, also by --setup:")
        for name in diagnosis.left_behind:
            output.line(f"  {name}")
        output.line()
    for finding in diagnosis.findings:
        output.paragraph(finding.text, colour="yellow")
        output.line(f"  {finding.fix}")
    output.line(f"{count_text(len(diagnosis.findings), 'finding')}." if diagnosis.findings else "No problems found.")


def _file_text(path: str) -> str:
    return path if os.path.exists(path) else f"{path} (none yet)"
