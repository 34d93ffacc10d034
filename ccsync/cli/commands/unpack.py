from pathlib import Path

import click

from ccsync.bundle.bundle_file import BundleFile
from ccsync.bundle.encryption import read_identities
from ccsync.cli import options
from ccsync.cli.passphrase import passphrase
from ccsync.cli.run import Run
from ccsync.cli.transfers import conclude
from ccsync.sync.request import Maps
from ccsync.sync.unpacking import from_bundle


@click.command("unpack")
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path))
@options.to
@options.maps
@click.option("--all", "everything", is_flag=True, help="Also where the project's folder does not exist yet.")
@options.code
@click.option("--setup", is_flag=True, help="Also memory, prompt history and set-up files.")
@click.option(
    "-i", "--identity", "keys", type=click.Path(path_type=Path), multiple=True, help="An age or SSH private key."
)
@options.with_run(changes=True)
def command(run: Run, path: Path, to: str, maps: Maps, everything: bool, keys: tuple[Path, ...], **flags: bool) -> int:
    """Restore the sessions in a bundle file. All of it is checked first."""
    identities = [identity for key in keys for identity in read_identities(key.expanduser())]
    bundle = BundleFile(
        path.expanduser(), lambda: passphrase(run.output, str(path), "", is_new=False), identities, run.output
    )
    run.callback(bundle.close)
    request = run.request(run.scope((), everything), to, maps, **flags)
    result = from_bundle(bundle, run.here, request, run.state, run.journal(f"unpack {path.name}"))
    return conclude(run, result, request.scope, str(path))
