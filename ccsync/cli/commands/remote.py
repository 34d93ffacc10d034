import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from ccsync.cli import config, options
from ccsync.cli.automatic.installing import installed_hook
from ccsync.cli.completing import remote_names
from ccsync.cli.remotes import LOCAL, Remote, url_of
from ccsync.cli.run import Run
from ccsync.cli.tables import table
from ccsync.errors import CcsyncError, UsageError
from ccsync.git.identity import without_credentials
from ccsync.sync.results import count_text

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

_URLS = """\b
URL is one of:
  [user@]host or ssh://[user@]host[:port][/config-dir]   a machine
  s3://bucket/prefix                                     a store in S3
  /a/folder or file:///a/folder                          a store in a folder
  sftp://[user@]host/path                                a store over SFTP"""


@click.group("remote")
def command() -> None:
    """Add, list and remove remotes: other machines, and stores."""


@command.command(epilog=_URLS)
@click.argument("name")
@click.argument("url")
@click.option("--no-encrypt", is_flag=True, help="Keep the store unencrypted.")
@click.option("--default", is_flag=True, help="Use it whenever REMOTE is left out.")
@click.option("--code", is_flag=True, help="Always carry uncommitted code with it.")
@click.option("--profile", default="", metavar="NAME", help="The AWS profile.")
@click.option("--endpoint", default="", metavar="URL", help="The S3 endpoint, for R2, MinIO, B2 and the like.")
@options.with_run()
def add(run: Run, name: str, url: str, no_encrypt: bool, default: bool, **more: Any) -> None:
    """Name a machine, or create or join a store."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name) or name == LOCAL:
        raise UsageError(f'"{name}" cannot name a remote', f'Use letters, digits, "-" and "_"; "{LOCAL}" is taken.')
    url, home = url_of(url), Path.home()
    if (more["profile"] or more["endpoint"]) and not url.startswith("s3://"):
        raise UsageError("--profile and --endpoint are for s3:// stores")
    below_home = run.claude_dir.is_relative_to(home)
    owner = f"~/{run.claude_dir.relative_to(home).as_posix()}" if below_home else str(run.claude_dir)
    remote = Remote(name, url, config.RemoteConfig(url, owner, not no_encrypt, **more))
    known = next((each for each in run.remotes.all() if each.name == name), None)
    if known and (known.url != url or known not in run.remotes.own()):
        raise CcsyncError(
            f"the remote {name} exists already", f"Choose another name, or `ccsync remote remove {name}`."
        )
    store = None if remote.is_machine else run.open_store(remote, create=True)

    def change(document: "TOMLDocument") -> None:
        import tomlkit

        remotes = document.setdefault("remotes", tomlkit.table(is_super_table=True))
        remotes.setdefault(name, {}).update(msgspec.to_builtins(remote.settings))
        if default:
            document["default_remote"] = name

    run.lock_settings()
    config.edit(config.config_path(), change)

    def as_text() -> None:
        kind = f"{'an encrypted' if remote.settings.encrypt else 'an unencrypted'} store at {without_credentials(url)}"
        if store is None:
            run.output.line(f"Added the machine {name}. Next, in a project: ccsync push {name}")
        elif store.created:
            run.output.line(f"Created {kind}")
            run.output.line(f"Next: ccsync push {name} --all")
        else:
            run.output.line(f"Joined {kind}")
            run.output.line(
                f"It holds {count_text(len(set(store.locations())), 'session')}. Next: ccsync pull {name} --all"
            )

    run.output.result(_described(remote, default) | {"created": bool(store and store.created)}, as_text)


@command.command("list")
@options.with_run()
def list_(run: Run) -> None:
    """Show the remotes of this Claude config directory."""
    default = run.remotes.find(None)
    found = [_described(remote, remote == default) for remote in [*run.remotes.own(), run.remotes.local()]]

    def as_text() -> None:
        lines = [
            (
                each["name"],
                ("encrypted " if each["encrypted"] else "") + each["kind"],
                each["url"],
                ", ".join(flag for flag in ("default", "code") if each[flag]),
            )
            for each in found
        ]
        table(run.output, [("NAME", "KIND", "URL", ""), *lines], paths=2)

    run.output.result({"remotes": found}, as_text)


@command.command()
@click.argument("name", shell_complete=remote_names)
@options.with_run()
def remove(run: Run, name: str) -> None:
    """Forget a remote and its key on this machine. Its data stays."""
    if name == LOCAL:
        raise CcsyncError(f"{LOCAL} is built in", "`ccsync remote list` shows its folder, which you may delete.")
    if name not in run.config.remotes:
        raise CcsyncError(f"no remote in the config file is named {name}", "`ccsync remote list` shows them.")
    remote, hook = run.remotes.find(name), installed_hook(run.claude_dir)
    if hook and hook.remote == name:  # the name would be taken for an SSH host from then on
        raise CcsyncError(f"the hooks push to {name}", "Run `ccsync hooks uninstall` first.")

    def change(document: "TOMLDocument") -> None:
        document.get("remotes", {}).pop(name)
        if document.get("default_remote") == name:
            del document["default_remote"]

    run.lock_settings()
    config.edit(config.config_path(), change)
    if [each.key for each in run.remotes.own()].count(remote.key) == 1:
        run.forget_store(remote)
    run.output.result({"removed": name}, lambda: run.output.line(f"Removed {name}. What it holds is untouched."))


def _described(remote: Remote, default: bool) -> dict[str, Any]:
    return {
        "name": remote.name,
        "url": without_credentials(remote.url),
        "kind": "machine" if remote.is_machine else "store",
        "encrypted": not remote.is_machine and remote.settings.encrypt,
        "default": default,
        "code": remote.settings.code,
    }
