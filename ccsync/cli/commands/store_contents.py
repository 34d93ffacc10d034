"""`ccsync store versions` and `ccsync store stats`."""

import time
from collections.abc import Sequence

import click

from ccsync.cli import options
from ccsync.cli.completing import remote_names, session_names
from ccsync.cli.output import Output
from ccsync.cli.render import print_problems
from ccsync.cli.tables import table
from ccsync.model.results import outcomes_of_problems
from ccsync.model.text import count_text, shell_line, size_text, time_text
from ccsync.store.deletion import GRACE_DAYS
from ccsync.store.states import SHORT_ID, State, states_of
from ccsync.store.stats import Share, Stats, stats_of
from ccsync.transfer.select import named

_MAX_ROWS = 10


@click.command()
@click.argument("remote", shell_complete=remote_names)
@click.argument("name", metavar="SESSION", shell_complete=session_names)
@options.common()
def versions(call: options.Call, remote: str, name: str) -> int:
    """List the states of a session, which `pull --at` restores."""
    context, output = call.context, call.output
    target = context.remotes.find(remote)
    store = context.open_store(target)
    session = max(named(store, [name]), key=lambda each: each.active)
    states, problems = states_of(store.catalog, session.id), outcomes_of_problems(store.problems)

    def as_text() -> None:
        output.paragraph(
            f'{session.id[:8]} "{session.title}": {count_text(len(states), "state")} in {store.label}', bold=True
        )
        _print_states(output, states)
        pull = shell_line(context.here.base.style, "ccsync", "pull", target.as_argument, session.id[:8])
        output.paragraph(f"To restore one: {pull} --at VERSION")
        print_problems(output, problems)

    fields = {"store": store.label, "id": session.id, "title": session.title}
    output.result(fields | {"versions": states, "problems": problems}, as_text)
    return 3 if problems else 0


def _print_states(output: Output, states: Sequence[State]) -> None:
    rows = [("VERSION", "PUSHED", "MACHINE", "LAST PROMPT")]
    for state in states:
        version = state.version[:SHORT_ID] + ("" if state.is_kept else "*")
        rows.append((version, time_text(state.time, seconds=True), state.machine, state.last_prompt))
    table(output, rows, cut=[2, 3])
    if not all(state.is_kept for state in states):
        output.line(f"* `store prune` deletes this state, {GRACE_DAYS} days after it has marked it.")


@click.command()
@options.remote
@options.common()
def stats(call: options.Call, remote: str | None) -> int:
    """Show where the bytes are, and what a prune would free."""
    store = call.context.open_store(call.context.remotes.find(remote))
    found = stats_of(store, time.time())
    call.output.result(found, lambda: _print_stats(call.output, found, store.argument))
    return 3 if found.problems else 0


def _print_stats(output: Output, found: Stats, argument: str) -> None:
    contents = f"{count_text(found.sessions, 'session')} in {count_text(found.versions, 'version')}"
    output.line(f"{found.store}: {contents}, {size_text(found.bytes)}", bold=True)
    for heading, shares in (("PROJECT", found.by_project), ("KIND", found.by_kind), ("SESSION", found.by_session)):
        if shares:
            output.line()
            _print_shares(output, heading, shares)
    output.line()
    output.line(f"The log takes {size_text(found.log_bytes)} more.")
    if found.unlogged_bytes:
        output.paragraph(f"Objects that are not in the log take {size_text(found.unlogged_bytes)}.")
    output.paragraph(_prune_text(found, argument))
    print_problems(output, found.problems)


def _print_shares(output: Output, heading: str, shares: Sequence[Share]) -> None:
    shown = shares if output.verbose else shares[:_MAX_ROWS]
    rows = [(heading, "VERSIONS", "SIZE", "PRUNABLE")]
    for share in shown:
        name, prunable = f"{share.id[:8]}  {share.name}".lstrip(), size_text(share.prunable) if share.prunable else ""
        rows.append((name, f"{share.versions:,}", size_text(share.bytes), prunable))
    if heading == "PROJECT":
        table(output, rows, paths=0)
    else:
        table(output, rows, cut=[0])
    if rest := shares[len(shown) :]:
        output.line(f"{len(rest):,} more take {size_text(sum(share.bytes for share in rest))}; -v lists them.")


def _prune_text(found: Stats, argument: str) -> str:
    later = found.prunable - found.prunable_now
    amounts = [f"{size_text(found.prunable_now)} now"] if found.prunable_now else []
    if later:
        amounts.append(f"{size_text(later)} when it is run again, {GRACE_DAYS} days after it has marked that")
    return f"`ccsync store prune {argument}` would free {', and '.join(amounts) or 'nothing'}."
