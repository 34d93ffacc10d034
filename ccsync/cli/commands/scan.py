"""`ccsync scan`."""

import click
from msgspec.structs import replace

from ccsync.cli import options
from ccsync.cli.output import Output
from ccsync.cli.render import print_problems
from ccsync.cli.tables import shortened
from ccsync.model.items import Session, count_sessions
from ccsync.model.names import is_uuid
from ccsync.model.request import Command
from ccsync.model.results import outcomes_of_problems
from ccsync.model.text import count_text, size_text
from ccsync.requesting import request_for, transfer_scope, with_code
from ccsync.transfer.gate import Offer, let_out
from ccsync.transfer.secrets import Finding, find_secrets
from ccsync.transfer.select import nothing_in_project, select_from_here


@click.command("scan", epilog=options.SESSION_HELP)
@options.sessions
@options.everything
@options.code
@options.no_code
@options.setup
@options.common()
def command(call: options.Call, sessions: tuple[str, ...], all: bool, code: bool, no_code: bool, setup: bool) -> int:
    """Find secrets in all that `pack` could hold, offline. It never shows a value, and exits 1 if it finds any.

    With a SESSION it scans only that, and what --code and --setup add.
    """
    profile, output, here = call.profile, call.output, call.endpoints.here.scan()
    scope = transfer_scope(profile, here, sessions, all)
    request = request_for(profile, scope, ui=output, setup=setup or not sessions, is_private=False)
    request = with_code(request, Command.SCAN, call.endpoints.here, code, no_code)
    for_code = replace(request.code, if_any=not (sessions or no_code))
    request = replace(request, code=for_code, dry_run=True)
    selection = select_from_here(here, request)
    if not (selection.sessions or all or setup):
        raise nothing_in_project(request.scope, str(profile.claude_dir), "name a session", "pass --all")
    offers, problems = [], []
    for kind, offered in let_out(here, selection):
        steps = list(map(kind.packing, offered))
        offers.append(Offer(kind, [step.item for step in steps if step.outcomes and not step.is_unfinished]))
        problems += [step.outcomes[0] for step in steps if step.is_unfinished]
    findings = find_secrets(here, offers, output)
    problems += outcomes_of_problems(here.problems)
    items = [item for offer in offers for item in offer.items]
    count, size = count_sessions(item for item in items if isinstance(item, Session)), sum(item.size for item in items)
    others = sum(item.label != Session.kind for item in items)

    def as_text() -> None:
        _print_findings(output, findings)
        found = count_text(len(findings), "finding") if findings else "No secrets"
        more = f" and {count_text(others, 'other item')}" if others else ""
        output.line(f"{found} in {count_text(count, 'session')}{more} ({size_text(size)}).")
        if findings:
            output.paragraph("Rotate what is real. `ccsync rm SESSION --purge` then deletes a session everywhere.")
        print_problems(output, problems)

    output.result({"sessions": count, "bytes": size, "findings": findings, "problems": problems}, as_text)
    if findings:
        return 1
    return 3 if problems else 0


def _print_findings(output: Output, findings: list[Finding]) -> None:
    for before, finding in zip([None, *findings], findings, strict=False):
        if before is None or before.session != finding.session:
            title = shortened(finding.title, 60)
            output.line(f'{finding.session[:8]} "{title}"' if is_uuid(finding.session) else title, bold=True)
        if before is None or before.file != finding.file:
            output.line(f"  {finding.file}")
        output.line(f"    line {finding.line}: {finding.kind}")
