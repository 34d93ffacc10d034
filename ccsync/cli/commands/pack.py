"""`ccsync pack`."""

from typing import Any

import click

from ccsync.api.bundles import pack
from ccsync.cli import options
from ccsync.cli.render import show


@click.command("pack", epilog=options.SESSION_HELP)
@options.sessions
@options.everything
@click.option("-o", "--output", required=True, type=click.Path(), help="The file to write.")
@click.option("--encrypt", is_flag=True, help="Encrypt it, with a passphrase unless -r is given.")
@click.option("-r", "--recipient", metavar="KEY", multiple=True, help="Encrypt to an age or SSH public key.")
@options.allow_secrets
@options.code
@options.no_code
@click.option("--setup", is_flag=True, help="Also memory, prompt history and set-up files.")
@options.common(changes=True)
def command(call: options.Call, sessions: tuple[str, ...], **flags: Any) -> int:
    """Write sessions to a bundle file, to carry or to hand to someone."""
    return show(call.output, pack(*sessions, **flags, **call.api_options))
