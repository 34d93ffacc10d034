"""Prints what the `store` commands have found."""

from collections.abc import Sequence

from ccsync.cli.output import Output
from ccsync.cli.render import print_problems
from ccsync.cli.tables import table
from ccsync.health.drill_record import Drill
from ccsync.model.text import count_text, names_text, size_text, time_text
from ccsync.store import deletion
from ccsync.store.states import SHORT_ID, State
from ccsync.store.stats import Share, Stats

_MAX_ROWS = 10


def print_states(output: Output, states: Sequence[State]) -> None:
    rows = [("VERSION", "PUSHED", "MACHINE", "LAST PROMPT")]
    for state in states:
        version = state.version[:SHORT_ID] + ("" if state.is_kept else "*")
        rows.append((version, time_text(state.time, seconds=True), state.machine, state.last_prompt))
    table(output, rows, cut=[2, 3])
    if not all(state.is_kept for state in states):
        output.line(f"* `store prune` deletes this state, {deletion.GRACE_DAYS} days after it has marked it.")


def print_stats(output: Output, found: Stats, argument: str) -> None:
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
        amounts.append(f"{size_text(later)} when it is run again, {deletion.GRACE_DAYS} days after it has marked that")
    return f"`ccsync store prune {argument}` would free {', and '.join(amounts) or 'nothing'}."


def print_drill(output: Output, drill: Drill) -> None:
    output.line(f"{drill.store}: read {size_text(drill.read)} of {size_text(drill.size)}", bold=True)
    output.paragraph(
        f"Restored {count_text(drill.restored, 'session')} at another path, and compared {drill.compared} with "
        "this machine's."
    )
    if drill.mended:
        output.paragraph(f"Damaged, and now written again: {names_text(drill.mended)}.")
    for problem in (*drill.lost, *drill.problems):
        output.warn(f"problem: {problem}")
    output.line(f"The drill {'failed' if drill.lost or drill.problems else 'passed'}.")
