"""The command line. It imports a command only when that runs, so that `--help` is instant."""

import importlib
import io
import itertools
import sys

import click

from ccsync.files.system import tune_for_one_command

_COMMANDS = {
    "Set up once": {
        "init": "Have plain `claude` find your work on every machine.",
        "exclude": "Leave a project out.",
        "pause": "Stop the background work, for a time or until undone.",
        "service": "Run, stop or look at the process that does that work.",
        "uninstall": "Remove all that ccsync has put on this machine.",
    },
    "Move sessions": {
        "push": "Send sessions to another machine or to a store.",
        "pull": "Bring sessions from another machine or from a store.",
        "sync": "Pull, then push.",
        "resume": "Pull, then start Claude Code where you left off.",
        "handoff": "Have a session go on at a machine that stays on.",
        "pack": "Write sessions to a bundle file.",
        "unpack": "Restore the sessions in a bundle file.",
        "move": "Follow a project folder that was renamed on this machine.",
        "rm": "Remove sessions everywhere.",
        "undo": "Take back the last command that changed a machine.",
    },
    "Look": {
        "list": "Show the sessions here, or on a remote.",
        "search": "Find sessions by what was said or done in them.",
        "show": "Read a session, without restoring it.",
        "saved": "Get back files that incoming code has replaced.",
        "status": "Show whether everything is safe, and what a sync would do.",
        "scan": "Find secrets in sessions.",
        "doctor": "Check that sessions can be found and that backups work.",
    },
    "More": {
        "remote": "Add, list and remove remotes.",
        "hooks": "Install or remove only the hooks and the service.",
        "store": "Look into, verify, prune or change a store.",
        "completion": "Print the script that completes commands in your shell.",
    },
}
# What other backup tools call them.
_OTHER_NAMES = {
    "delete": "To delete sessions, use `ccsync rm SESSION`.",
    "remove": "To remove sessions, use `ccsync rm SESSION`.",
    "backup": "To back sessions up, use `ccsync push --all`.",
    "restore": "To restore sessions, use `ccsync pull`, or `ccsync unpack` for a bundle file.",
}


class _LazyGroup(click.Group):
    """Lists the commands from the table above, and imports one only to run it."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in _COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"ccsync.cli.commands.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.list_commands(ctx) and not ctx.resilient_parsing:
            import difflib

            if args[0] in _OTHER_NAMES:
                ctx.fail(f"No such command {args[0]!r}.\n{_OTHER_NAMES[args[0]]}")
            for close in difflib.get_close_matches(args[0], self.list_commands(ctx), 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {close!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), summary) for name, summary in section.items()])


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Start with `ccsync init`, on each of your machines.",
)
@click.option("--claude-dir", metavar="DIR", help="Claude Code's config directory, if not the usual.")
@click.option("--debug", is_flag=True, help="Show what was decided and why, on stderr.")
@click.version_option(package_name="ccsync")
def ccsync(claude_dir: str | None, debug: bool) -> None:
    """Move Claude Code sessions between machines, and back them up."""


def _print_as_json_if_asked(error: click.ClickException) -> None:
    """Prints a usage error as every other error is printed. The options could not be parsed, so it looks for itself."""
    own_arguments = itertools.takewhile(lambda word: word != "--", sys.argv[1:])
    if "--json" in own_arguments:
        import json

        context = getattr(error, "ctx", None)
        hint = f"`{context.command_path if context else 'ccsync'} --help` shows how to call it."
        click.echo(json.dumps({"error": error.format_message(), "hint": hint}, indent=2))


def run_command_line() -> None:
    """Runs the command line, and exits."""
    tune_for_one_command()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a title must not crash a cp1252 console
    try:
        # On Windows click would expand `*` and `%NAME%` in a session's name.
        code = ccsync.main(prog_name="ccsync", standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        error.show()
        _print_as_json_if_asked(error)
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        from ccsync.cli import interrupt

        click.echo(interrupt.MESSAGE, err=True)
        code = interrupt.EXIT_CODE
    sys.exit(code)
