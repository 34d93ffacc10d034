import dataclasses
import time
from collections.abc import Sequence

import click

from ccsync.cli import options
from ccsync.cli.completing import remote_names, session_names
from ccsync.cli.passphrase import passphrase
from ccsync.cli.run import Run
from ccsync.cli.tables import size_text
from ccsync.errors import CcsyncError
from ccsync.store import maintenance
from ccsync.store.keys import Keyring
from ccsync.sync.results import count_text, of_problems
from ccsync.sync.selection import named

_OUT_OF_REACH = (
    "This does not reach the copies on your machines, or old versions that the bucket or a sync tool keeps. "
    "If a key or password leaked, rotate it."
)


@click.group("store")
def command() -> None:
    """Verify, prune or change a store."""


@command.command()
@options.remote
@click.option("--read-data", is_flag=True, help="Download and check every byte.")
@click.option("--rebuild", is_flag=True, help="Write the log anew from the bundles.")
@options.with_run()
def verify(run: Run, remote_name: str | None, read_data: bool, rebuild: bool) -> int:
    """Check that a new machine could restore everything from the store."""
    store = run.open_store(run.remotes.find(remote_name), trust_cache=False)
    done = maintenance.rebuild(store, run.output) if rebuild else maintenance.verify(store, read_data, run.output)
    how = "Rebuilt the log" if rebuild else "Read everything" if read_data else "Checked by listing"
    lines = [f"{how}: {count_text(len(done.problems), 'problem') if done.problems else 'no problems'}."]
    if done.unchecked_keys:
        lines.append(
            "The key file could not be checked in full without the passphrase. Run this in a terminal, or run "
            "`ccsync store passwd` once: the key file that it writes can be checked without."
        )
    if done.unlogged and not rebuild:
        lines.append(
            f"Not in the log: {count_text(done.unlogged, 'object')}. `ccsync store prune` adopts what is whole."
        )
    return _show(run, done, lines) and (3 if rebuild else 1)


@command.command()
@options.remote
@click.option("--older-than", metavar="AGE", callback=options.moment, help="Also whole sessions unused for, say, 1y.")
@options.with_run(changes=True)
def prune(run: Run, remote_name: str | None, older_than: float) -> int:
    """Free the space of versions that no session needs.

    One run marks them, and a run at least 14 days later deletes them, so that a push under way loses nothing.
    A session's last version goes only if both runs are given --older-than, and it was not pushed in between.
    """
    store = run.open_store(run.remotes.find(remote_name))
    done = maintenance.prune(store, older_than or None, time.time(), run.dry_run, run.output)
    lines = [f"Deleted {count_text(done.deleted, 'version')}, {size_text(done.freed)}."]
    if done.waiting:
        again = "Run the same command" if older_than else "Prune"
        lines.append(
            f"Marked {count_text(done.waiting, 'version')}. {again} again in {maintenance.GRACE_DAYS} days to delete."
        )
    if older_than:
        old = {session.id: session.title for session in store.sessions()}
        recent = {session.id for session in store.sessions() if session.active >= older_than}
        lines += [f'Unused that long: {each[:8]} "{title}"' for each, title in old.items() if each not in recent]
    if done.adopted:
        lines.append(f"Adopted {count_text(done.adopted, 'version')} that the log lacked.")
    return _show(run, done, lines)


@command.command()
@click.argument("remote_name", metavar="REMOTE", shell_complete=remote_names)
@click.argument("names", metavar="SESSION...", nargs=-1, required=True, shell_complete=session_names)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@options.with_run(changes=True)
def forget(run: Run, remote_name: str, names: tuple[str, ...], yes: bool) -> int:
    """Delete every version of a session and of its forks, now.

    Later pushes leave it out, unless it is named.
    """
    store = run.open_store(run.remotes.find(remote_name))
    titles = {session.id: session.title for session in store.sessions()}
    ids = {session.id for session in named(store, names)}

    def listed(done: maintenance.MaintenanceResult) -> list[str]:
        return [f'{session_id[:8]} "{titles.get(session_id, "")}"' for session_id in done.forgotten]

    if run.output.can_ask and not (yes or run.dry_run):
        doomed = listed(maintenance.forget(store, ids, True, run.output))
        if not run.output.confirm(f"This deletes from {store.label}, for good:", doomed):
            raise CcsyncError("nothing was deleted")
    done = maintenance.forget(store, ids, run.dry_run, run.output)
    deleted = f"Deleted {count_text(done.deleted, 'version')}, {size_text(done.freed)}."
    return _show(run, done, [*(f"Forgot {name}." for name in listed(done)), deleted, _OUT_OF_REACH])


@command.command()
@options.remote
@options.with_run()
def passwd(run: Run, remote_name: str | None) -> None:
    """Change the passphrase, or write a lost or damaged key file again.

    Without a terminal, the new one comes from CCSYNC_NEW_PASSPHRASE.
    """
    store = run.open_store(run.remotes.find(remote_name))
    if not isinstance(store.cipher, Keyring):
        raise CcsyncError(f"{store.label} is not encrypted", "Add a new store without --no-encrypt, and push to it.")
    store.cipher.change_passphrase(
        lambda: passphrase(run.output, store.label, "", is_new=True, variable="CCSYNC_NEW_PASSPHRASE"),
        reads_everything=not store.log.unreadable,
    )
    text = (
        f"Changed the passphrase of {store.label}. That revokes nothing: a machine that has opened the store, or "
        "anyone with the old passphrase and the old key file, can still read it. To shut them out, start a new store."
    )
    run.output.result({"store": store.label}, lambda: run.output.paragraph(text))


def _show(run: Run, done: maintenance.MaintenanceResult, lines: Sequence[str]) -> int:
    problems = of_problems(done.problems)

    def as_text() -> None:
        contents = f"{count_text(done.sessions, 'session')} in {count_text(done.versions, 'version')}"
        run.output.line(f"{done.store}: {contents}, {size_text(done.size)}" + " (dry run)" * done.dry_run, bold=True)
        for problem in problems:
            run.output.warn(f"{problem.id[:8] or 'store'}: {problem.reason}", problem.hint)
        for line in lines:
            run.output.paragraph(line)

    run.output.result(dataclasses.asdict(dataclasses.replace(done, problems=[])) | {"problems": problems}, as_text)
    return 3 if problems else 0
