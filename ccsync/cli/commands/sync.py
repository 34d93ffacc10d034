import click

from ccsync.cli import options
from ccsync.cli.render import exit_code, print_result
from ccsync.cli.run import Run
from ccsync.cli.transfers import no_sessions, push_to
from ccsync.sync.to_machine import to_machine


@click.command("sync", epilog=options.REMOTE_HELP)
@options.remote
@options.everything
@options.code
@options.allow_secrets
@options.with_run(changes=True)
def command(run: Run, remote_name: str | None, everything: bool, **flags: bool) -> int:
    """Pull, then push.

    A session that Claude Code's cleanup would delete again is not brought back; `pull` does that.
    """
    remote = run.remotes.find(remote_name)
    request = run.request(run.scope((), everything), "", (), revive=False, code_if_any=remote.settings.code, **flags)
    run.lock_pushes(remote)
    other, journal = run.open(remote), run.journal(f"sync {remote.label}")
    pulled = to_machine(other, run.here, request, run.state, journal)
    if pulled.items and not run.output.as_json:  # at once, so that a push that fails cannot hide it
        print_result(run.output, pulled)
        run.output.line()
    run.refresh()
    pushed = push_to(run, remote, other, request, journal)
    if not (pulled.items or pushed.items or everything):
        raise no_sessions(request.scope, f"{run.claude_dir} or {remote.label}")
    run.output.result({"pull": pulled, "push": pushed}, lambda: print_result(run.output, pushed))
    return exit_code([*pulled.items, *pushed.items])
