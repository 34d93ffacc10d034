import click

from ccsync.cli import options
from ccsync.cli.run import Run
from ccsync.cli.tables import shortened, size_text
from ccsync.cli.transfers import no_sessions
from ccsync.sync.results import count_text, of_problems
from ccsync.sync.secrets import Finding, find_secrets
from ccsync.sync.selection import select


@click.command("scan", epilog=options.SESSION_HELP)
@options.sessions
@options.everything
@options.with_run()
def command(run: Run, names: tuple[str, ...], everything: bool) -> int:
    """Find secrets in sessions, offline. It never shows a value, and exits 1 if it finds any."""
    scope = run.scope(names, everything)
    sessions = select(run.here, scope)
    if not sessions and not everything:
        raise no_sessions(scope, str(run.claude_dir))
    findings, problems = find_secrets(run.here, sessions, run.output), of_problems(run.here.problems)
    size = sum(session.size for session in sessions)

    def as_text() -> None:
        _print(run, findings)
        found = count_text(len(findings), "finding") if findings else "No secrets"
        run.output.line(f"{found} in {count_text(len(sessions), 'session')} ({size_text(size)}).")
        if findings:
            run.output.paragraph("Rotate what is real. Nothing is redacted: that would change what the model saw.")
        for problem in problems:
            run.output.warn(f"skipped {problem.id or 'a file'}: {problem.reason}", problem.hint)

    run.output.result({"sessions": len(sessions), "bytes": size, "findings": findings, "problems": problems}, as_text)
    return 1 if findings else 3 if problems else 0


def _print(run: Run, findings: list[Finding]) -> None:
    for before, finding in zip([None, *findings], findings, strict=False):
        if before is None or before.session != finding.session:
            run.output.line(f'{finding.session[:8]} "{shortened(finding.title, 60)}"', bold=True)
        if before is None or before.file != finding.file:
            run.output.line(f"  {finding.file}")
        run.output.line(f"    line {finding.line}: {finding.kind}")
