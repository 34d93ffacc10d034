"""Prints how the service stands."""

from ccsync.cli.health_report import ago, drill_text, print_answer, print_findings
from ccsync.cli.output import Output
from ccsync.cli.tables import from_home, print_facts
from ccsync.model.text import count_text, time_text
from ccsync.service.status import OpenSession, ServiceStatus


def print_service_status(output: Output, found: ServiceStatus) -> None:
    print_answer(output, found.backup, found.problems, is_fresh=False)
    if not found.installed:
        output.line("ccsync's hooks and service are not installed. `ccsync init` sets them up.")
        print_findings(output, found.problems)
        return
    last_push = ago(found.last_push.time if found.last_push else None)
    if found.last_push and found.last_push.error:
        last_push += ", and failed"
    if found.waiting:
        last_push += f"; {count_text(found.waiting, 'session')} waiting"
    rows = [("Service", _state(found)), ("Remote", found.remote), ("Last push", last_push)]
    rows.append(("Last full push", ago(found.last_full_push)))
    if found.last_drill:
        rows.append(("Last drill", drill_text(found.last_drill)))
    if not found.following:
        rows.append(("Following", "off"))
    elif found.last_check:
        rows.append(("Last check", ago(found.last_check) + (", and failed" if found.check_error else "")))
    rows += [(f"Open: {session.id[:8]}", _standing(session, found)) for session in found.sessions]
    print_facts(output, [*rows, ("Log", from_home(found.log_file))])
    for text in found.waits_for_consent:
        output.paragraph(text)
    if found.check_error and not found.problems:
        output.warn(f"The last check for newer turns failed: {found.check_error}", found.check_hint)
    print_findings(output, found.problems)


def _state(found: ServiceStatus) -> str:
    if found.paused:
        until = f" until {time_text(found.paused_until)}" if found.paused_until else ""
        return f"paused{until}; `ccsync pause --off` ends that"
    state = f"running as process {found.pid}" if found.running else "not running"
    return f"{state}; starts {f'at login, by {found.at_login}' if found.at_login else 'with Claude Code'}"


def _standing(session: OpenSession, found: ServiceStatus) -> str:
    state = "not checked" if found.check_error else "no newer turns"
    if session.behind:
        state = f"behind {session.behind}"
    if not session.has_plugin:
        return f"{state}; without the plugin, so it cannot catch up by itself"
    return f"{state}; {session.obstacle}" if session.obstacle else state
