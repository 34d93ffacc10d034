"""The options and arguments that several commands share."""

import functools
import re
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from ccsync.cli.completing import folders, remote_names, session_names
from ccsync.cli.interrupt import ending_promptly
from ccsync.cli.output import Output
from ccsync.cli.run import Run
from ccsync.errors import CcsyncError, UsageError, to_user_error
from ccsync.model.times import DAY

Command = Callable[..., int | None]

_SECONDS = {"minute": 60, "hour": 3600, "day": DAY, "week": 7 * DAY, "month": 30 * DAY, "year": 365 * DAY}


def with_run(*, changes: bool = False) -> Callable[[Command], Command]:
    """Adds the options of every command, and passes a `Run`. One that `changes` things takes --dry-run."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(as_json: bool, quiet: bool, verbose: bool, claude_dir: str | None, **arguments: Any) -> int:
            claude_dir = claude_dir or click.get_current_context().find_root().params.get("claude_dir")
            output = Output(as_json=as_json, quiet=quiet, verbose=verbose)
            try:
                with output.showing_log(), Run(claude_dir, output, dry_run=arguments.pop("dry_run", False)) as run:
                    run.enter_context(ending_promptly())  # so that `resume` is rid of it before it starts the client
                    return command(run, **arguments) or 0
            except BrokenPipeError:
                raise  # as in `ccsync list | head`; click ends quietly
            except (CcsyncError, OSError) as error:
                output.fail(to_user_error(error))
                return 2 if isinstance(error, UsageError) else 1

        options = [
            *[click.option("-n", "--dry-run", is_flag=True, help="Show what would happen; change nothing.")] * changes,
            click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
            click.option("-q", "--quiet", is_flag=True, help="Print only what went wrong."),
            click.option("-v", "--verbose", is_flag=True, help="Leave nothing out."),
            click.option("--claude-dir", metavar="DIR", help="Claude Code's config directory, if not the usual."),
        ]
        return functools.reduce(lambda inner, option: option(inner), reversed(options), wrapper)

    return decorate


def moment(_context: object, _parameter: object, text: str | None) -> float:
    """An age such as `7d`, or a date, in seconds since the epoch. 0 if none is given."""
    if text is None:
        return 0
    if age := re.fullmatch(r"(\d{1,6}) *([a-z]+?)s?( ago)?", text.strip().lower()):
        units = [seconds for name, seconds in _SECONDS.items() if name.startswith(age[2])]
        if len(units) == 1:
            return max(time.time() - int(age[1]) * units[0], 1)
    try:
        return max(datetime.fromisoformat(text.strip()).timestamp(), 1)
    except (ValueError, OSError):
        raise click.BadParameter("give an age such as 12h, 7d, 2w or 6mo, or a date such as 2026-03-01") from None


def _pairs(_context: object, _parameter: object, values: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs = [(old, new) for old, _, new in (value.partition("=") for value in values)]
    if not all(old and new for old, new in pairs):
        raise click.BadParameter("write it as OLD=NEW, such as ~/code=~/work")
    return pairs


remote = click.argument("remote_name", metavar="[REMOTE]", required=False, shell_complete=remote_names)
sessions = click.argument("names", metavar="[SESSION]...", nargs=-1, shell_complete=session_names)
everything = click.option("--all", "everything", is_flag=True, help="Every project, not only the current one.")
to = click.option(
    "--to", metavar="DIR", default="", shell_complete=folders, help="The project's folder at the destination."
)
maps = click.option(
    "--map", "maps", metavar="OLD=NEW", multiple=True, callback=_pairs, help="Projects below OLD go below NEW."
)
code = click.option("--code", is_flag=True, help="Also unpushed commits and uncommitted changes.")
setup = click.option("--setup", is_flag=True, help="Also CLAUDE.md, skills, settings and the like.")
allow_secrets = click.option("--allow-secrets", is_flag=True, help="Go on if a secret would leave unencrypted.")

REMOTE_HELP = (
    "REMOTE is a name from `ccsync remote list`, a URL, or [user@]host for SSH. "
    "Left out, it is the configured default, or else `local`, a store on this disk."
)
SESSION_HELP = (
    "SESSION is an id or its start, or a name or a part of one. "
    "With none, it is every session of the current directory's project."
)
