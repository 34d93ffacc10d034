"""`ccsync unpack`."""

from typing import Any

import click

from ccsync.api.bundles import unpack
from ccsync.cli import options
from ccsync.cli.render import show


@click.command("unpack")
@click.argument("file", type=click.Path())
@options.to
@options.maps
@click.option("--all", is_flag=True, help="Also where the project's folder does not exist yet.")
@options.code
@options.no_code
@options.on_code_conflict
@click.option("--setup", is_flag=True, help="Also memory, prompt history and set-up files.")
@options.clone
@options.yes
@click.option("-i", "--identity", type=click.Path(), multiple=True, help="An age or SSH private key.")
@options.common(changes=True)
def command(call: options.Call, **flags: Any) -> int:
    """Restore the sessions in a bundle file. All of it is checked first."""
    return show(call.output, unpack(**flags, **call.api_options))
