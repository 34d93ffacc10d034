"""`ccsync store`."""

import dataclasses
import time
from collections.abc import Sequence

import click

from ccsync.arguments import parse_moment
from ccsync.cli import options
from ccsync.cli.completing import remote_names, session_names
from ccsync.cli.render import print_problems
from ccsync.cli.store_report import print_drill, print_states, print_stats
from ccsync.errors import CcsyncError, NothingFound, UsageError
from ccsync.model.items import Session
from ccsync.model.results import outcomes_of_problems
from ccsync.model.text import count_text, names_text, shell_line, size_text
from ccsync.passphrase import get_passphrase
from ccsync.removing.forget import forget_sessions
from ccsync.search.run import purge
from ccsync.store import deletion, maintenance
from ccsync.store.maintenance import MaintenanceResult
from ccsync.store.rekey import change_passphrase
from ccsync.store.states import states_of
from ccsync.store.stats import stats_of
from ccsync.store.store import Store
from ccsync.transfer.forgetting import tainted_notes
from ccsync.transfer.select import named

_OUT_OF_REACH = (
    "This does not reach the copies on your machines, or old versions that the bucket or a sync tool keeps. "
    "If a key or password leaked, rotate it."
)
_AFTER_NEW_KEY = (
    "The old key opens nothing that is pushed from now on, but still opens what was pushed before. Whoever can reach "
    "the storage can also delete from it, so take that access away from a lost machine too."
)
_KEY_UNCHECKED = (
    "The key file could not be checked in full without the passphrase. Run this in a terminal, or run "
    "`ccsync store passwd {}` once with the same passphrase: the key file that it writes can be checked here without."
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
        print_states(output, states)
        pull = shell_line(call.profile.style, "ccsync", "pull", target.as_argument, session.id[:8])
        output.paragraph(f"To restore one: {pull} --at VERSION")
        print_problems(output, problems)

    fields = {"store": store.label, "id": session.id, "title": session.title}
    output.result(fields | {"versions": states, "problems": problems}, as_text)
    return 3 if problems else 0


@command.command()
@options.remote
@options.common()
def stats(call: options.Call, remote: str | None) -> int:
    """Show where the bytes are, and what a prune would free."""
    store = call.endpoints.find_store(remote).open()
    found = stats_of(store, time.time())
    call.output.result(found, lambda: print_stats(call.output, found, store.argument))
    return 3 if found.problems else 0


@command.command(short_help="Check that everything could be restored.")
@options.remote
@click.option("--read-data", is_flag=True, help="Download and check every byte.")
@click.option("--drill", is_flag=True, help="Read a share, restore a sample, and mend what is damaged.")
@click.option("--rebuild", is_flag=True, help="Write the log anew from the bundles.")
@options.common()
def verify(call: options.Call, remote: str | None, read_data: bool, drill: bool, rebuild: bool) -> int:
    """Check that a new machine could restore everything from the store. The service runs the drill each week."""
    if drill and (read_data or rebuild):
        raise UsageError("--drill takes neither --read-data nor --rebuild", "Give it alone.")
    if drill:
        return _drill(call, remote)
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
        prune = f"`ccsync store prune {store.argument}` adopts what is whole"
        lines.append(
            f"Not in the log: {unlogged}. {prune}{' and has the present key' if store.cipher.generation else ''}."
        )
    code = _show(call, store, done, lines)
    return 1 if code and not rebuild else code


def _drill(call: options.Call, remote: str | None) -> int:
    from ccsync.health.drill import run_drill

    output = call.output
    drill = run_drill(call.endpoints.here, call.endpoints.find_store(remote), output)

    output.result(drill, lambda: print_drill(output, drill))
    return 1 if drill.lost or drill.problems else 0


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
@click.argument("names", metavar="[SESSION]...", nargs=-1, shell_complete=session_names)
@click.option("--machine", metavar="NAME", help="Take a retired machine off the list instead. Its sessions stay.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@options.common(changes=True)
def forget(call: options.Call, remote: str, names: tuple[str, ...], machine: str | None, yes: bool) -> int:
    """Delete every version of a session and of its forks, now.

    Its older prompts go too, and the earlier snapshots of its project's code. Later pushes leave it out, until one
    names it. Your machines keep it; `ccsync rm` takes it from those.
    """
    if bool(names) == (machine is not None):
        raise UsageError("forget takes either sessions or --machine", "Name the sessions, or give --machine NAME.")
    if machine is not None:
        return _retire(call, remote, machine)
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


def _retire(call: options.Call, remote: str, machine: str) -> int:
    endpoint, here = call.endpoints.find(remote), call.endpoints.here
    if machine in (call.profile.machine_name, "" if endpoint.is_store else endpoint.label) and not any(
        each.machine == machine and each.id != call.profile.saved_machine_id() for each in endpoint.machines()
    ):
        raise CcsyncError(f"{machine} is this machine, or the remote itself", "`ccsync remote remove` drops a remote.")
    known = {each.machine for each in (*endpoint.machines(), *here.machines()) if not each.is_retired}
    is_found = machine in known if call.dry_run else any([endpoint.retire(machine), here.retire(machine)])
    if not is_found:
        hint = f"It knows {names_text(known)}." if known else "`ccsync status` lists the machines."
        raise NothingFound(f"{endpoint.label} knows no machine named {machine}", hint)
    if not (endpoint.is_store or call.dry_run):
        endpoint.receipts.amend(machines=endpoint.machines())
    text = f"{'Would take' if call.dry_run else 'Took'} {machine} off the list. Its sessions stay."
    fields = {"store": endpoint.label, "machine": machine, "dry_run": call.dry_run}
    call.output.result(fields, lambda: call.output.paragraph(text))
    return 0


@command.command(short_help="Start a new key, or mend the key file.")
@options.remote
@options.common()
def passwd(call: options.Call, remote: str | None) -> None:
    """Change the passphrase, which starts a new key and shuts out every machine that is not given it.

    With the same passphrase as before, it only writes a lost or damaged key file again. Without a terminal, the
    passphrase comes from CCSYNC_NEW_PASSPHRASE.
    """
    output, endpoint = call.output, call.endpoints.find_store(remote)
    endpoint.lock_pushes()
    store = endpoint.open()
    has_new_key = change_passphrase(
        store,
        lambda: get_passphrase(output, store.label, is_new=True, variable="CCSYNC_NEW_PASSPHRASE"),
        lambda passphrase: (
            passphrase == endpoint.saved_passphrase()
            or (output.can_ask and click.confirm("Is that the passphrase that it has had so far?", err=True))
        ),
    )
    others = store.catalog.total.machines() - {store.machine}

    def as_text() -> None:
        if not has_new_key:
            output.paragraph(f"That is the passphrase that {store.label} had. Its key file has been written again.")
            return
        output.paragraph(f"{store.label} has a new passphrase and a new key. {_AFTER_NEW_KEY}")
        if others:
            output.paragraph(
                f"These wait for the passphrase, which `ccsync status` asks for there: {names_text(others)}. "
                "To take a lost one off the list:"
            )
            output.command(f"ccsync store forget {store.argument} --machine NAME")

    output.result({"store": store.label, "new_key": has_new_key}, as_text)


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
