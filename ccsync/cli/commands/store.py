"""`ccsync store`."""

import dataclasses
import time
from collections.abc import Sequence

import click

from ccsync.arguments import parse_moment
from ccsync.cli import options
from ccsync.cli.completing import remote_names, session_names
from ccsync.cli.output import Output
from ccsync.cli.render import print_problems
from ccsync.cli.tables import table
from ccsync.errors import CcsyncError
from ccsync.model.items import Session
from ccsync.model.results import outcomes_of_problems
from ccsync.model.text import count_text, shell_line, size_text, time_text
from ccsync.passphrase import get_passphrase
from ccsync.removing.forget import forget_sessions
from ccsync.search.run import purge
from ccsync.store import deletion, maintenance
from ccsync.store.keys import Keyring
from ccsync.store.maintenance import MaintenanceResult
from ccsync.store.states import SHORT_ID, State, states_of
from ccsync.store.stats import Share, Stats, stats_of
from ccsync.store.store import Store
from ccsync.transfer.forgetting import tainted_notes
from ccsync.transfer.select import named

_MAX_ROWS = 10
_OUT_OF_REACH = (
    "This does not reach the copies on your machines, or old versions that the bucket or a sync tool keeps. "
    "If a key or password leaked, rotate it."
)
_KEY_UNCHECKED = (
    "The key file could not be checked in full without the passphrase. Run this in a terminal, or run "
    "`ccsync store passwd {}` once: the key file that it writes can be checked here without."
)


@click.group("store")
def command() -> None:
    """Look into, verify, prune or change a store."""


@command.command()
@click.argument("remote", shell_complete=remote_names)
@click.argument("name", metavar="SESSION", shell_complete=session_names)
@options.common()
def versions(call: options.Call, remote: str, name: str) -> int:
    """List the states of a session, which `pull --at` restores."""
    output, target = call.output, call.endpoints.find_store(remote)
    store = target.open()
    session = max(named(store.scan(), [name]), key=lambda each: each.active)
    states, problems = states_of(store.catalog, session.id), outcomes_of_problems(store.problems)

    def as_text() -> None:
        output.paragraph(
            f'{session.id[:8]} "{session.title}": {count_text(len(states), "state")} in {store.label}', bold=True
        )
        _print_states(output, states)
        pull = shell_line(call.profile.style, "ccsync", "pull", target.as_argument, session.id[:8])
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
        output.line(f"* `store prune` deletes this state, {deletion.GRACE_DAYS} days after it has marked it.")


@command.command()
@options.remote
@options.common()
def stats(call: options.Call, remote: str | None) -> int:
    """Show where the bytes are, and what a prune would free."""
    store = call.endpoints.find_store(remote).open()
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
        amounts.append(f"{size_text(later)} when it is run again, {deletion.GRACE_DAYS} days after it has marked that")
    return f"`ccsync store prune {argument}` would free {', and '.join(amounts) or 'nothing'}."


@command.command(short_help="Check that everything could be restored.")
@options.remote
@click.option("--read-data", is_flag=True, help="Download and check every byte.")
@click.option("--rebuild", is_flag=True, help="Write the log anew from the bundles.")
@options.common()
def verify(call: options.Call, remote: str | None, read_data: bool, rebuild: bool) -> int:
    """Check that a new machine could restore everything from the store."""
    store = call.endpoints.find_store(remote).open(trust_cache=False)
    if rebuild:
        done, how = maintenance.rebuild(store, call.output), "Rebuilt the log"
    else:
        done = maintenance.verify(store, read_data, call.output)
        how = "Read everything" if read_data else "Checked by listing"
    lines = [f"{how}: {count_text(len(done.problems), 'problem') if done.problems else 'no problems'}."]
    if done.unchecked_keys:
        lines.append(_KEY_UNCHECKED.format(store.argument))
    if done.unlogged and not rebuild:
        unlogged = count_text(done.unlogged, "object")
        lines.append(f"Not in the log: {unlogged}. `ccsync store prune {store.argument}` adopts what is whole.")
    code = _show(call, store, done, lines)
    return 1 if code and not rebuild else code


@command.command()
@options.remote
@click.option("--older-than", metavar="AGE", help="Also whole sessions unused for, say, 1y.")
@options.common(changes=True)
def prune(call: options.Call, remote: str | None, older_than: str | None) -> int:
    """Free the space of versions that no session needs.

    One run marks them, and a run at least 14 days later deletes them, so that a push under way loses nothing.
    A session's last version goes only if both runs are given --older-than, and it was not pushed in between.
    """
    last_used_before = parse_moment(older_than)
    store = call.endpoints.find_store(remote).open()
    plan, sessions = deletion.plan_prune(store, last_used_before, time.time(), call.output), store.scan().sessions()
    if not call.dry_run:
        plan.apply(store)
    done = plan.result
    deleted, marked = ("Would delete", "Would mark") if call.dry_run else ("Deleted", "Marked")
    lines = [f"{deleted} {count_text(done.deleted, 'version')}, {size_text(done.freed)}."]
    if done.waiting:
        again = "Run the same command" if older_than else "Prune"
        next_step = f"{again} again in {deletion.GRACE_DAYS} days to delete."
        if call.dry_run:
            next_step = f"The same command would delete what is marked {deletion.GRACE_DAYS} days later."
        lines.append(f"{marked} {count_text(done.waiting, 'version')}. {next_step}")
    recent = {session.id for session in sessions if session.active >= last_used_before}
    remaining = {session.id for session in sessions if session.version not in plan.entry.deleted}
    for session in {session.id: session for session in sessions if session.id not in recent}.values():
        fate = "marked" if session.id in remaining else "deleted"
        lines.append(f"Unused that long, and {'would be ' if call.dry_run else ''}{fate}: {_name(session)}")
    if done.adopted:
        adopted = "Would adopt" if call.dry_run else "Adopted"
        lines.append(f"{adopted} {count_text(done.adopted, 'version')} that the log lacked.")
    return _show(call, store, done, lines)


@command.command()
@click.argument("remote", shell_complete=remote_names)
@click.argument("names", metavar="SESSION...", nargs=-1, required=True, shell_complete=session_names)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@options.common(changes=True)
def forget(call: options.Call, remote: str, names: tuple[str, ...], yes: bool) -> int:
    """Delete every version of a session and of its forks, now.

    Its older prompts go too, and the earlier snapshots of its project's code. Later pushes leave it out, until one
    names it. Your machines keep it; `ccsync rm` takes it from those.
    """
    endpoint = call.endpoints.find_store(remote)
    store = endpoint.open()
    store.offer_hidden()
    sessions = named(store.scan(), names)
    plan = deletion.plan_forget(store, {session.id for session in sessions}, call.output)
    known = {session.id: _name(session) for session in store.scan().sessions()}
    forgotten = [known.get(session_id, session_id[:8]) for session_id in plan.result.forgotten]
    if not call.dry_run:
        must_ask = call.output.can_ask and not yes
        if must_ask and not call.output.confirm(f"This deletes from {store.label}, for good:", forgotten):
            raise CcsyncError("nothing was deleted")
        forget_sessions(call.endpoints, endpoint, sessions, plan)
        purge(call.profile.claude_dir, plan.result.forgotten)
    forgot, deleted = ("Would forget", "Would delete") if call.dry_run else ("Forgot", "Deleted")
    total = f"{deleted} {count_text(plan.result.deleted, 'version')}, {size_text(plan.result.freed)}."
    lines = [
        *(f"{forgot} {name}." for name in forgotten),
        total,
        *(note.text for note in tainted_notes(store)),
        _OUT_OF_REACH,
    ]
    return _show(call, store, plan.result, lines)


@command.command(short_help="Change the passphrase, or mend the key file.")
@options.remote
@options.common()
def passwd(call: options.Call, remote: str | None) -> None:
    """Change the passphrase, or write a lost or damaged key file again.

    Without a terminal, the new one comes from CCSYNC_NEW_PASSPHRASE.
    """
    store = call.endpoints.find_store(remote).open()
    if not isinstance(store.cipher, Keyring):
        raise CcsyncError(f"{store.label} is not encrypted", "Add a new store without --no-encrypt, and push to it.")
    old = store.cipher.replaceable_key_files(reads_everything=store.log.is_complete)
    passphrase = get_passphrase(call.output, store.label, is_new=True, variable="CCSYNC_NEW_PASSPHRASE")
    store.prepare_to_delete()
    store.cipher.replace_key_files(old, passphrase)
    text = (
        f"Changed the passphrase of {store.label}. That revokes nothing: a machine that has opened the store, or "
        "anyone with the old passphrase and the old key file, can still read it. To shut them out, start a new store."
    )
    call.output.result({"store": store.label}, lambda: call.output.paragraph(text))


def _name(session: Session) -> str:
    return f'{session.id[:8]} "{session.title}"'


def _show(call: options.Call, store: Store, done: MaintenanceResult, lines: Sequence[str]) -> int:
    """Prints the result. Returns 3 if it has problems."""
    output, problems = call.output, outcomes_of_problems(done.problems)

    def as_text() -> None:
        contents = f"{count_text(done.sessions, 'session')} in {count_text(done.versions, 'version')}"
        heading = f"{done.store}: {contents}, {size_text(done.size)}"
        output.line(f"{heading} (dry run)" if call.dry_run else heading, bold=True)
        for problem in problems:
            output.warn(f"{problem.id[:8] or 'store'}: {problem.reason}", problem.hint)
        for line in (*lines, *(note.text for note in store.notes_on_hidden())):
            output.paragraph(line)

    fields = dataclasses.asdict(dataclasses.replace(done, dry_run=call.dry_run, problems=[]))
    output.result(fields | {"problems": problems}, as_text)
    return 3 if problems else 0
