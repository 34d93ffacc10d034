"""What the shell offers for a remote or a session. It never connects, prompts or fails."""

from collections.abc import Callable, Iterable

import click

from ccsync.cli.output import Output, plain
from ccsync.cli.remotes import LOCAL
from ccsync.cli.run import Run
from ccsync.errors import CcsyncError


def remote_names(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return _offers(context, typed, lambda run: [LOCAL, *(remote.name for remote in run.remotes.own())])


def session_names(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    def names(run: Run) -> Iterable[str]:
        run.here.inventory.transcripts_only = True
        for session in run.here.sessions():
            # Bash pastes an offer as it is, so a name that is more than one plain word is offered by its id.
            is_word = session.title.replace("-", "").replace("_", "").isalnum() and session.title[0] != "-"
            yield from [plain(session.title)] * is_word
            yield from [session.id] * (bool(typed) or not is_word)

    return _offers(context, typed, names)


def _offers(context: click.Context, typed: str, candidates: Callable[[Run], Iterable[str]]) -> list[str]:
    claude_dir = context.params.get("claude_dir") or context.find_root().params.get("claude_dir")
    try:
        with Run(claude_dir, Output.silent()) as run:
            return sorted({name for name in candidates(run) if name.startswith(typed)})
    except (CcsyncError, OSError):
        return []
