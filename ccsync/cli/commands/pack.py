from pathlib import Path

import click

from ccsync.bundle.bundle_file import check_target
from ccsync.bundle.encryption import parse_recipient
from ccsync.cli import options
from ccsync.cli.passphrase import passphrase
from ccsync.cli.run import Run
from ccsync.cli.transfers import conclude
from ccsync.sync.outgoing import to_bundle


@click.command("pack", epilog=options.SESSION_HELP)
@options.sessions
@options.everything
@click.option("-o", "--output", "path", required=True, type=click.Path(path_type=Path), help="The file to write.")
@click.option("--encrypt", is_flag=True, help="Encrypt it, with a passphrase unless -r is given.")
@click.option("-r", "--recipient", "keys", metavar="KEY", multiple=True, help="Encrypt to an age or SSH public key.")
@options.allow_secrets
@options.code
@click.option("--setup", is_flag=True, help="Also memory, prompt history and set-up files.")
@options.with_run(changes=True)
def command(
    run: Run, names: tuple[str, ...], everything: bool, path: Path, encrypt: bool, keys: tuple[str, ...], **flags: bool
) -> int:
    """Write sessions to a bundle file, to carry or to hand to someone."""
    request = run.request(run.scope(names, everything), "", (), **flags)
    check_target(path.expanduser())
    recipients = [parse_recipient(key) for key in keys]
    phrase = ""
    if encrypt and not recipients:
        phrase = "unused" if run.dry_run else passphrase(run.output, str(path), "", is_new=True)
    if not run.dry_run:
        run.here.recover_if_free(run.state)
    result = to_bundle(run.here, path.expanduser(), request, phrase, recipients)
    return conclude(run, result, request.scope, str(run.claude_dir))
