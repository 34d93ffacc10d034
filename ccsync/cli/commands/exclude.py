"""`ccsync exclude`."""

import click

from ccsync.cli import options
from ccsync.cli.completing import folders
from ccsync.errors import UsageError
from ccsync.model.text import count_text
from ccsync.profile import Profile
from ccsync.service.client import ask
from ccsync.service.folder import ServiceFolder
from ccsync.setup.config_edits import change_exclusions
from ccsync.setup.excluding import PUSHED_BEFORE, include, pattern_meant, sessions_under


@click.command("exclude")
@click.argument("path", metavar="[PATH]", required=False, shell_complete=folders)
@click.option("--remove", is_flag=True, help="Let it travel again.")
@click.option("--list", "only_list", is_flag=True, help="Show what is left out.")
@options.common()
def command(call: options.Call, path: str | None, remove: bool, only_list: bool) -> None:
    """Leave a project out: from now on, nothing of it leaves this machine or arrives.

    PATH is a folder, which covers all below it, or a glob such as "~/clients/*". Left out, it is the current project.
    """
    if only_list and (remove or path is not None):
        raise UsageError("--list takes no path, and no --remove", "Give it alone.")
    here, output = call.endpoints.here, call.output
    if only_list:
        lines = call.profile.config.exclude or ["Nothing is excluded."]
    elif remove:
        pattern = pattern_meant(here, path, must_exist=False)
        include(here, pattern)
        lines = [f"Took {pattern} out of `exclude`."]
    else:
        pattern = pattern_meant(here, path)
        change_exclusions(call.profile, add=[pattern])
        ask(ServiceFolder(call.profile.claude_dir), {"ask": "settle"})
        ids = sessions_under(here, pattern)
        lines = [f"From now on, nothing of {pattern} leaves this machine or arrives."]
        if ids:
            lines.append(f"It has {count_text(len(ids), 'session')} here. {PUSHED_BEFORE}")

    def as_text() -> None:
        for line in lines:
            output.paragraph(line)

    output.result({"exclude": Profile(call.profile.claude_dir).config.exclude}, as_text)
