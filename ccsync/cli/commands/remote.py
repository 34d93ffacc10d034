"""`ccsync remote`."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from ccsync import config
from ccsync.cli import options
from ccsync.cli.completing import remote_names
from ccsync.cli.render import print_problems
from ccsync.cli.tables import table
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.folder_store import LOCAL
from ccsync.endpoints.schemes import SCHEMES, endpoint_class, url_of
from ccsync.endpoints.store import StoreEndpoint
from ccsync.errors import CcsyncError, UsageError
from ccsync.git.identity import without_credentials
from ccsync.hooks.settings_file import installed_hook
from ccsync.model.items import count_sessions
from ccsync.model.results import outcomes_of_problems
from ccsync.model.text import count_text

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

_URLS = "\b\nURL is one of:\n" + "\n".join(f"  {each.usage.url:54} {each.usage.meaning}" for each in SCHEMES.values())


@click.group("remote")
def command() -> None:
    """Add, list and remove remotes: other machines, and stores."""


@command.command(epilog=_URLS)
@click.argument("name")
@click.argument("url")
@click.option("--no-encrypt", is_flag=True, help="Keep the store unencrypted.")
@click.option("--default", is_flag=True, help="Use it whenever REMOTE is left out.")
@click.option("--code", is_flag=True, help="Always carry uncommitted code with it.")
@click.option("--setup", is_flag=True, help="Always keep settings, skills and the like in step with it.")
@click.option("--profile", default="", metavar="NAME", help="The AWS profile.")
@click.option("--endpoint", default="", metavar="URL", help="The S3 endpoint, for R2, MinIO, B2 and the like.")
@click.option("--region", default="", metavar="NAME", help="The S3 region, if not that of your AWS settings.")
@options.common()
def add(call: options.Call, name: str, url: str, no_encrypt: bool, default: bool, **more: Any) -> None:
    """Name a machine, or create or join a store."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name) or name == LOCAL:
        raise UsageError(f'"{name}" cannot name a remote', f'Use letters, digits, "-" and "_"; "{LOCAL}" is taken.')
    profile, endpoints, url = call.profile, call.endpoints, url_of(url)
    given = {key: value for key, value in more.items() if value}
    _refuse_settings_of_others(url, given)
    known = next((each for each in endpoints.configured if each.name == name), None)
    if known and (known.url != url or known not in endpoints.own):
        raise CcsyncError(
            f"the remote {name} exists already", f"Choose another name, or `ccsync remote remove {name}`."
        )
    before = known.settings if known else config.RemoteConfig(url, _from_home(profile.claude_dir))
    remote = endpoints.at(url, name, msgspec.structs.replace(before, encrypt=not no_encrypt, **given))
    store = remote.open("create") if isinstance(remote, StoreEndpoint) else None

    def change(document: "TOMLDocument") -> None:
        import tomlkit

        remotes = document.setdefault("remotes", tomlkit.table(is_super_table=True))
        section = remotes.setdefault(name, {})
        section.update(msgspec.to_builtins(remote.settings))
        if remote.settings.encrypt:
            section.pop("encrypt", None)
        if default:
            document["default_remote"] = name

    with profile.settings_locked():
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
            count = count_sessions(store.scan().sessions())
            next_step = f"ccsync {'pull' if count else 'push'} {name} --all"
            call.output.paragraph(f"Joined {kind}")
            if store.gap.objects:
                print_problems(call.output, outcomes_of_problems(store.problems))
            else:
                call.output.paragraph(f"It holds {count_text(count, 'session')}. Next: {next_step}")

    call.output.result(_described(remote, default) | {"created": bool(store and store.created)}, as_text)


def _refuse_settings_of_others(url: str, given: Collection[str]) -> None:
    for scheme, sort in SCHEMES.items():
        if set(given).intersection(sort.own_settings).difference(endpoint_class(url).own_settings):
            *others, last = (f"--{key}" for key in sort.own_settings)
            raise UsageError(f"{', '.join(others)} and {last} are for {scheme}:// stores")


def _from_home(folder: Path) -> str:
    home = Path.home()
    return f"~/{folder.relative_to(home).as_posix()}" if folder.is_relative_to(home) else str(folder)


@command.command("list")
@options.common()
def list_(call: options.Call) -> None:
    """Show the remotes of this Claude config directory."""
    endpoints = call.endpoints
    default = endpoints.find(None)
    found = [_described(remote, remote is default) for remote in [*endpoints.own, endpoints.local]]

    def as_text() -> None:
        lines = [
            (
                each["name"],
                ("encrypted " if each["encrypted"] else "") + each["kind"],
                each["url"],
                ", ".join(flag for flag in ("default", "code", "setup") if each[flag]),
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
    profile, endpoints = call.profile, call.endpoints
    if name == LOCAL:
        raise CcsyncError(f"{LOCAL} is built in", "`ccsync remote list` shows its folder, which you may delete.")
    if name not in profile.config.remotes:
        raise CcsyncError(f"no remote in the config file is named {name}", "`ccsync remote list` shows them.")
    remote, hook = endpoints.find(name), installed_hook(profile.claude_dir)
    if hook and hook.remote == name:  # the name would be taken for an SSH host from then on
        raise CcsyncError(f"the hooks push to {name}", "Run `ccsync hooks uninstall` first.")
    is_last_name = [each.key for each in endpoints.own].count(remote.key) == 1
    if is_last_name:
        remote.check_forgettable()
        remote.forget()  # first, so that the name is still there to try again with

    def change(document: "TOMLDocument") -> None:
        document.get("remotes", {}).pop(name)
        if document.get("default_remote") == name:
            del document["default_remote"]

    with profile.settings_locked():
        config.edit(config.config_path(), change)
    call.output.result({"removed": name}, lambda: call.output.line(f"Removed {name}. What it holds is untouched."))


def _described(remote: Endpoint, default: bool) -> dict[str, Any]:
    return {
        "name": remote.name,
        "url": without_credentials(remote.url),
        "kind": "store" if remote.is_store else "machine",
        "encrypted": remote.is_store and remote.settings.encrypt,
        "default": default,
        "code": remote.settings.code,
        "setup": remote.settings.setup,
    }
