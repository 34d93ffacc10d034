"""`ccsync scan`."""

import click

from ccsync.cli import options
from ccsync.cli.output import Output
from ccsync.cli.render import print_problems
from ccsync.cli.tables import shortened, size_text
from ccsync.kinds import kinds_by_name
from ccsync.model.items import Session
from ccsync.model.results import outcomes_of_problems
from ccsync.model.text import count_text
from ccsync.transfer.plan import Offer
from ccsync.transfer.secrets import Finding, find_secrets
from ccsync.transfer.select import nothing_in_project


@click.command("scan", epilog=options.SESSION_HELP)
@options.sessions
@options.everything
@options.common()
def command(call: options.Call, sessions: tuple[str, ...], all: bool) -> int:
    """Find secrets in sessions, offline. It never shows a value, and exits 1 if it finds any."""
    context, output, kind = call.context, call.output, kinds_by_name()[Session.kind]
    request = context.request(context.scope(sessions, all))
    items = context.here.offer(kind, context.select(context.here, request))
    if not items and not all:
        raise nothing_in_project(request.scope, str(context.claude_dir), "name a session", "pass --all")
    findings = find_secrets(context.here, [Offer(kind, items)], output)
    problems, size = outcomes_of_problems(context.here.problems), sum(item.size for item in items)

    def as_text() -> None:
        _print_findings(output, findings)
        found = count_text(len(findings), "finding") if findings else "No secrets"
        output.line(f"{found} in {count_text(len(items), 'session')} ({size_text(size)}).")
        if findings:
            output.paragraph("Rotate what is real. Nothing is redacted: that would change what the model saw.")
        print_problems(output, problems)

    output.result({"sessions": len(items), "bytes": size, "findings": findings, "problems": problems}, as_text)
    if findings:
        return 1
    return 3 if problems else 0


def _print_findings(output: Output, findings: list[Finding]) -> None:
    for before, finding in zip([None, *findings], findings, strict=False):
        if before is None or before.session != finding.session:
            output.line(f'{finding.session[:8]} "{shortened(finding.title, 60)}"', bold=True)
        if before is None or before.file != finding.file:
            output.line(f"  {finding.file}")
        output.line(f"    line {finding.line}: {finding.kind}")
