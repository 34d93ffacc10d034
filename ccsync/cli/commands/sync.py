"""`ccsync sync`."""

from typing import Any

import click
from msgspec.structs import replace

from ccsync.api.syncing import sync
from ccsync.cli import options
from ccsync.cli.render import print_result
from ccsync.model.results import UNFINISHED, Result


@click.command("sync", epilog=options.REMOTE_HELP)
@options.remote
@options.everything
@options.code
@options.no_code
@options.on_code_conflict
@options.setup
@options.no_setup
@options.delete_missing
@options.yes
@options.allow_secrets
@options.common(changes=True)
def command(call: options.Call, **flags: Any) -> int:
    """Pull, then push.

    A session that was deleted here, or that Claude Code's cleanup would delete again, is not brought back; `pull`
    does that.
    """
    output = call.output

    def print_pull(pulled: Result) -> None:
        if pulled.items and not output.as_json:
            print_result(output, pulled)
            output.line()

    output.on_pulled = print_pull
    result = sync(**flags, **call.api_options)
    output.result(result, lambda: print_result(output, _without_repeats(result.pull, result.push)))
    return result.exit_code


def _without_repeats(pulled: Result, pushed: Result) -> Result:
    """Returns the push without the branches, failures and notes that the pull has shown."""
    forks = {item.id for item in pulled.items if item.fork}
    failures = {(item.id, item.reason) for item in pulled.items if item.action in UNFINISHED}
    items = [item for item in pushed.items if not (item.action in UNFINISHED and (item.id, item.reason) in failures)]
    return replace(
        pushed,
        items=[replace(item, fork=()) if item.id in forks else item for item in items],
        notes=[note for note in pushed.notes if not (pulled.items and note in pulled.notes)],
    )
