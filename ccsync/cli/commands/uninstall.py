"""`ccsync uninstall`."""

import click

from ccsync.cli import options
from ccsync.cli.tables import from_home
from ccsync.errors import UsageError
from ccsync.model.text import count_text
from ccsync.service.outbox import Outbox
from ccsync.setup.removal import remove_ccsync

_WHAT_GOES = (
    "the hooks, the plugin, the service and its login entry",
    "the list of remotes, and each store's key once you have shown that you have its passphrase",
    "the caches, and the history for `undo`",
)


@click.command("uninstall")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@options.common()
def command(call: options.Call, yes: bool) -> None:
    """Remove all that ccsync has put on this machine. Your sessions and your stores stay, and so does an only key.

    The program itself goes the way it came, as with `uv tool uninstall ccsync`.
    """
    output = call.output
    if not (yes or output.can_ask):
        raise UsageError("uninstall asks first, and there is no terminal", "With --yes it does not ask.")
    if waiting := Outbox(call.profile.state).waiting():
        output.warn(f"Not pushed yet, and only on this machine: {count_text(len(waiting), 'session')}.")
    if not yes and not output.confirm("Your sessions and your stores stay. This removes:", _WHAT_GOES):
        raise click.Abort
    output.can_ask = not yes
    kept = remove_ccsync(call.endpoints)

    def as_text() -> None:
        output.paragraph("Removed ccsync's hooks, service and files." + (" These stay:" if kept else ""))
        for each in kept:
            output.paragraph(f"{from_home(each.path)}, since {each.reason}.", "  ", "    ")
        output.paragraph("The program itself goes the way it came, as with `uv tool uninstall ccsync`.")

    output.result({"kept": [each._asdict() for each in kept]}, as_text)
