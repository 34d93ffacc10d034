import shutil
from collections.abc import Iterator

import click

from ccsync.cli import options
from ccsync.cli.automatic.installing import installed_hook
from ccsync.cli.automatic.outbox import Outbox
from ccsync.cli.config import config_path
from ccsync.cli.remotes import LOCAL
from ccsync.cli.run import Run
from ccsync.cli.tables import ago_text, lined_up
from ccsync.errors import CcsyncError, to_user_error
from ccsync.machine.machine import Machine
from ccsync.model.items import Session
from ccsync.sync.checkup import Finding, examine
from ccsync.sync.results import count_text


@click.command("doctor")
@options.with_run()
def command(run: Run) -> int:
    """Check why a session is not in the picker, and whether the backup works. Exits 1 if it finds something."""
    run.output.can_ask = False  # a backup that needs someone to type is not working
    sessions, stored, findings = run.here.sessions(), list[Session](), list[Finding]()
    reachable = {}
    for remote in [run.remotes.local(), *run.remotes.own()]:
        try:
            other = run.open(remote)
        except (CcsyncError, OSError) as error:
            told = to_user_error(error)
            findings.append(
                Finding("remote", f"{remote.label}: {told.message}. {told.hint}", f"ccsync status {remote.name}")
            )
            reachable[remote.name] = False
            continue
        reachable[remote.name] = True
        if not remote.is_machine:
            stored += other.sessions()
            fix = f"ccsync store verify {remote.name}"
            findings += [Finding("remote", f"{remote.label}: {each.error.message}", fix) for each in other.problems]
        if not isinstance(other, Machine) and other.key_loss:
            findings.append(Finding("remote", other.key_loss.message, f"ccsync store passwd {remote.name}"))
    stores = [remote for remote in [run.remotes.default(), *run.remotes.own()] if remote and not remote.is_machine]
    findings += [*examine(run.here, sessions, stored, stores[0].name if stores else LOCAL), *_automatic(run)]
    count = len({session.id for session in sessions})

    def as_text() -> None:
        facts = [
            ("Claude Code", f"{run.claude_dir} ({count_text(count, 'session')})"),
            ("Config file", f"{config_path()}" + " (none yet)" * (not config_path().exists())),
            *((f"Remote {name}", "reachable" if works else "not reachable") for name, works in reachable.items()),
        ]
        for line in lined_up(facts):
            run.output.line(line)
        run.output.line()
        for finding in findings:
            run.output.paragraph(finding.text, colour="yellow")
            run.output.line(f"  {finding.fix}")
        run.output.line(f"{count_text(len(findings), 'finding')}." if findings else "No problems found.")

    about = {"claude_dir": str(run.claude_dir), "config_file": str(config_path()), "sessions": count}
    run.output.result(about | {"remotes": reachable, "findings": findings}, as_text)
    return 1 if findings else 0


def _automatic(run: Run) -> Iterator[Finding]:
    hook = installed_hook(run.claude_dir)
    if hook is None:
        return
    if not shutil.which(hook.program):
        yield Finding("hooks", f"the hooks run {hook.program}, which does not exist", "ccsync hooks install")
    last = Outbox(run.state).last_push()
    if last and last.error:
        text = f"the last automatic push failed {ago_text(last.time)}: {last.error}"
        yield Finding("hooks", text, f"ccsync push {last.remote} --all")
