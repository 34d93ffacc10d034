"""`ccsync remote`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from ccsync import config
from ccsync.cli import options
from ccsync.cli.completing import remote_names
from ccsync.cli.render import print_problems
from ccsync.cli.tables import table
from ccsync.context import Context
from ccsync.errors import CcsyncError, UsageError
from ccsync.git.identity import without_credentials
from ccsync.hooks.settings_file import installed_hook
from ccsync.model.items import count_sessions
from ccsync.model.results import outcomes_of_problems
from ccsync.model.text import count_text
from ccsync.remotes import LOCAL, Remote, url_of

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

_URLS = """\b
URL is one of:
  [user@]host or ssh://[user@]host[:port][/config-dir]   a machine
  dir:///a/disk/.claude                                  a config directory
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
@click.option("--region", default="", metavar="NAME", help="The S3 region, if not that of your AWS settings.")
@options.common()
def add(call: options.Call, name: str, url: str, no_encrypt: bool, default: bool, **more: Any) -> None:
    """Name a machine, or create or join a store."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name) or name == LOCAL:
        raise UsageError(f'"{name}" cannot name a remote', f'Use letters, digits, "-" and "_"; "{LOCAL}" is taken.')
    context, url, home = call.context, url_of(url), Path.home()
    if (more["profile"] or more["endpoint"] or more["region"]) and not url.startswith("s3://"):
        raise UsageError("--profile, --endpoint and --region are for s3:// stores")
    below_home = context.claude_dir.is_relative_to(home)
    owner = f"~/{context.claude_dir.relative_to(home).as_posix()}" if below_home else str(context.claude_dir)
    known = next((each for each in context.remotes.all() if each.name == name), None)
    if known and (known.url != url or known not in context.remotes.own()):
        raise CcsyncError(
            f"the remote {name} exists already", f"Choose another name, or `ccsync remote remove {name}`."
        )
    given = {key: value for key, value in more.items() if value}
    before = known.settings if known else config.RemoteConfig(url, owner)
    remote = Remote(name, url, msgspec.structs.replace(before, encrypt=not no_encrypt, **given))
    store = None if remote.is_machine else context.open_store(remote, create=True)

    def change(document: "TOMLDocument") -> None:
        import tomlkit

        remotes = document.setdefault("remotes", tomlkit.table(is_super_table=True))
        section = remotes.setdefault(name, {})
        section.update(msgspec.to_builtins(remote.settings))
        if remote.settings.encrypt:
            section.pop("encrypt", None)
        if default:
            document["default_remote"] = name

    context.lock_settings()
    config.edit(config.config_path(), change)

    if store and store.key_loss:
        call.output.warn(store.key_loss.message, store.key_loss.hint)
    if store:
        print_problems(call.output, outcomes_of_problems(store.problems))

    def as_text() -> None:
        kind = f"{'an encrypted' if remote.settings.encrypt else 'an unencrypted'} store at {without_credentials(url)}"
        if store is None:
            call.output.paragraph(f"Added the machine {name}. Next, in a project: ccsync push {name}")
        elif store.created:
            call.output.paragraph(f"Created {kind}")
            call.output.line(f"Next: ccsync push {name} --all")
        else:
            count = count_sessions(store.sessions())
            next_step = f"ccsync {'pull' if count else 'push'} {name} --all"
            call.output.paragraph(f"Joined {kind}")
            if store.gap.objects:
                print_problems(call.output, outcomes_of_problems(store.problems))
            else:
                call.output.paragraph(f"It holds {count_text(count, 'session')}. Next: {next_step}")

    call.output.result(_described(remote, default) | {"created": bool(store and store.created)}, as_text)


@command.command("list")
@options.common()
def list_(call: options.Call) -> None:
    """Show the remotes of this Claude config directory."""
    context = call.context
    default = context.remotes.find(None)
    found = [_described(remote, remote == default) for remote in [*context.remotes.own(), context.remotes.local()]]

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
        table(call.output, [("NAME", "KIND", "URL", ""), *lines], paths=2)

    call.output.result({"remotes": found}, as_text)


@command.command()
@click.argument("name", shell_complete=remote_names)
@options.common()
def remove(call: options.Call, name: str) -> None:
    """Forget a remote and its key on this machine. Its data stays."""
    context = call.context
    if name == LOCAL:
        raise CcsyncError(f"{LOCAL} is built in", "`ccsync remote list` shows its folder, which you may delete.")
    if name not in context.config.remotes:
        raise CcsyncError(f"no remote in the config file is named {name}", "`ccsync remote list` shows them.")
    remote, hook = context.remotes.find(name), installed_hook(context.claude_dir)
    if hook and hook.remote == name:  # the name would be taken for an SSH host from then on
        raise CcsyncError(f"the hooks push to {name}", "Run `ccsync hooks uninstall` first.")
    is_last_name = [each.key for each in context.remotes.own()].count(remote.key) == 1
    if is_last_name and _holds_the_only_key(context, remote):
        raise CcsyncError(
            f"the key file of {name} is lost or damaged, and this machine may have the only key that is left",
            f"Run `ccsync store passwd {name}` first, which writes the file again.",
        )

    def change(document: "TOMLDocument") -> None:
        document.get("remotes", {}).pop(name)
        if document.get("default_remote") == name:
            del document["default_remote"]

    context.lock_settings()
    config.edit(config.config_path(), change)
    if is_last_name:
        context.forget_remote(remote)
    call.output.result({"removed": name}, lambda: call.output.line(f"Removed {name}. What it holds is untouched."))


def _holds_the_only_key(context: Context, remote: Remote) -> bool:
    if remote.is_machine or not context.key_file(remote).exists():
        return False
    try:
        return bool(context.open_store(remote).check_keys(thoroughly=False).problems)
    except (CcsyncError, OSError):  # a store that is gone must not keep its name in the config file
        return False


def _described(remote: Remote, default: bool) -> dict[str, Any]:
    return {
        "name": remote.name,
        "url": without_credentials(remote.url),
        "kind": "machine" if remote.is_machine else "store",
        "encrypted": not remote.is_machine and remote.settings.encrypt,
        "default": default,
        "code": remote.settings.code,
    }
