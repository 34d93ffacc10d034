"""The options and arguments that several commands share, and what every command is run with."""

import contextlib
import functools
import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any, get_args

import click

from ccsync.cli.completing import folders, remote_names, session_names
from ccsync.cli.interrupt import ending_promptly
from ccsync.cli.output import Output
from ccsync.endpoints.finder import Endpoints
from ccsync.errors import CcsyncError, UsageError, to_user_error
from ccsync.model.request import Answer
from ccsync.profile import Profile

log = logging.getLogger(__name__)

Command = Callable[..., int | None]

_DRY_RUN = click.option("-n", "--dry-run", is_flag=True, help="Show what would happen; change nothing.")
_COMMON = [
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
    click.option("-q", "--quiet", is_flag=True, help="Print only what went wrong."),
    click.option("-v", "--verbose", is_flag=True, help="Leave nothing out."),
    click.option("--debug", is_flag=True, help="Show what was decided and why, on stderr."),
    click.option("--claude-dir", metavar="DIR", help="Claude Code's config directory, if not the usual."),
]
_STORE_SETTINGS = [
    click.option("--no-encrypt", is_flag=True, help="Keep the store unencrypted."),
    click.option("--profile", default="", metavar="NAME", help="The AWS profile."),
    click.option("--endpoint", default="", metavar="URL", help="The S3 endpoint, for R2, MinIO, B2 and the like."),
    click.option("--region", default="", metavar="NAME", help="The S3 region, if not that of your AWS settings."),
]


class Call(contextlib.ExitStack):
    """One call of a command: its output, and the options that every command has."""

    def __init__(self, output: Output, claude_dir: str | None, dry_run: bool | None) -> None:
        """`dry_run` is None for a command that has no such option."""
        super().__init__()
        self.output, self.dry_run = output, bool(dry_run)
        self.watching_ctrl_c = contextlib.ExitStack()
        self.api_options: dict[str, Any] = {"claude_dir": claude_dir, "ui": output}
        if dry_run is not None:
            self.api_options["dry_run"] = dry_run

    def leave_ctrl_c_alone(self) -> None:
        """Keeps Ctrl-C from ending the process, so that it only raises KeyboardInterrupt, or goes to a pager."""
        self.watching_ctrl_c.close()

    @cached_property
    def profile(self) -> Profile:
        return Profile(self.api_options["claude_dir"])

    @cached_property
    def endpoints(self) -> Endpoints:
        """For what the API does not cover."""
        return self.enter_context(Endpoints(self.profile, self.output))


class WithClaudeArguments(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Sets aside what follows `--`. click drops that mark, and would take the next word for SESSION."""
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["for_claude"] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])


def common(*, changes: bool = False) -> Callable[[Command], Command]:
    """Adds the options of every command, passes a `Call`, and turns errors into exit codes.

    A command that `changes` things also takes --dry-run.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(
            as_json: bool, quiet: bool, verbose: bool, debug: bool, claude_dir: str | None, **arguments: Any
        ) -> int:
            root = click.get_current_context().find_root().params
            output = Output(as_json=as_json, quiet=quiet, verbose=verbose)
            call = Call(output, claude_dir or root.get("claude_dir"), arguments.pop("dry_run", None))
            with output.showing_log(debug=debug or bool(root.get("debug"))):
                return _run(functools.partial(command, call, **arguments), call)

        decorated: Command = wrapper
        for option in reversed([_DRY_RUN, *_COMMON] if changes else _COMMON):
            decorated = option(decorated)
        return decorated

    return decorate


def _run(command: Callable[[], int | None], call: Call) -> int:
    try:
        with call:
            call.callback(call.output.end_progress)
            # In the call, so that `resume` is rid of it before the client starts.
            call.enter_context(call.watching_ctrl_c).enter_context(ending_promptly())
            return command() or 0
    except (BrokenPipeError, click.Abort, click.ClickException, click.exceptions.Exit):
        raise  # as in `ccsync list | head`; click ends quietly
    except (CcsyncError, OSError) as error:
        log.debug("the run failed", exc_info=True)
        call.output.fail(to_user_error(error))
        return 2 if isinstance(error, UsageError) else 1
    except Exception as error:
        log.debug("the run failed", exc_info=True)
        hint = "That is a fault in ccsync. With --debug it shows where."
        call.output.fail(CcsyncError(f"unexpected {type(error).__name__}: {error}", hint))
        return 1


def store_settings(command: Command) -> Command:
    """Adds the options that say how a store is reached."""
    for option in reversed(_STORE_SETTINGS):
        command = option(command)
    return command


remote = click.argument("remote", metavar="[REMOTE]", required=False, shell_complete=remote_names)
sessions = click.argument("sessions", metavar="[SESSION]...", nargs=-1, shell_complete=session_names)
everything = click.option("--all", is_flag=True, help="Every project, not only the current one.")
to = click.option(
    "--to", metavar="DIR", default="", shell_complete=folders, help="The project's folder at the destination."
)
maps = click.option("--map", metavar="OLD=NEW", multiple=True, help="Projects below OLD go below NEW.")
code = click.option("--code", is_flag=True, help="Also unpushed commits and uncommitted changes.")
no_code = click.option("--no-code", is_flag=True, help="No code this time, whatever is configured.")
on_code_conflict = click.option(
    "--on-code-conflict", type=click.Choice(get_args(Answer)), help="Where incoming code collides. A terminal asks."
)
setup = click.option("--setup", is_flag=True, help="Also settings, skills, MCP servers and the like.")
no_setup = click.option("--no-setup", is_flag=True, help="No set-up this time, whatever is configured.")
delete_missing = click.option(
    "--delete-missing", is_flag=True, help="What is held as a possible loss was meant, and is to travel."
)
clone = click.option("--clone", is_flag=True, help="Clone missing repositories, and bring their code.")
yes = click.option("-y", "--yes", is_flag=True, help="Agree to the hooks, servers and plugins it brings.")
allow_secrets = click.option("--allow-secrets", is_flag=True, help="Go on if a secret would leave unencrypted.")
source = click.option(
    "--from", "source", metavar="SOURCE", shell_complete=remote_names, help="Where to look, if not on this machine."
)
since = click.option("--since", metavar="WHEN", help="Only sessions used since: 7d, 2026-03-01.")
at = click.option("--at", metavar="WHEN", help="As it was then: 7d, 2026-03-01T14:00, or a version.")
identity = click.option("-i", "--identity", metavar="KEY", multiple=True, help="The private key for a bundle file.")

SOURCE_HELP = "SOURCE is a name from `ccsync remote list`, a URL, [user@]host for SSH, or a bundle file."
REMOTE_HELP = (
    "REMOTE is a name from `ccsync remote list`, a URL, or [user@]host for SSH. "
    "Left out, it is the configured default, or else `local`, a store on this disk."
)
SESSION_HELP = (
    "SESSION is an id or its start, or a name or a part of one. "
    "With none, it is every session of the current directory's project."
)
