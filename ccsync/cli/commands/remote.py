"""`ccsync remote`."""

import re
from typing import Any

import click
import msgspec

from ccsync import config
from ccsync.cli import options
from ccsync.cli.completing import remote_names
from ccsync.cli.render import print_problems
from ccsync.cli.tables import table
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.folder_store import LOCAL
from ccsync.endpoints.schemes import SCHEMES, url_of
from ccsync.endpoints.store import StoreEndpoint
from ccsync.errors import CcsyncError, UsageError
from ccsync.git.identity import without_credentials
from ccsync.health.causes import automatic_remote
from ccsync.model.items import count_sessions
from ccsync.model.results import outcomes_of_problems
from ccsync.model.text import count_text
from ccsync.setup.config_edits import below_home, drop_remotes, refuse_settings_of_others, save_remote

_URLS = "\b\nURL is one of:\n" + "\n".join(f"  {each.usage.url:54} {each.usage.meaning}" for each in SCHEMES.values())


@click.group("remote")
def command() -> None:
    """Add, list and remove remotes: other machines, and stores."""


@command.command(epilog=_URLS)
@click.argument("name")
@click.argument("url")
@click.option("--default", is_flag=True, help="Use it whenever REMOTE is left out.")
@click.option("--code", is_flag=True, help="Always carry uncommitted code with it.")
@click.option("--setup", is_flag=True, help="Always keep settings, skills and the like in step with it.")
@options.store_settings
@options.common()
def add(call: options.Call, name: str, url: str, no_encrypt: bool, default: bool, **more: Any) -> None:
    """Name a machine, or create or join a store."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name) or name == LOCAL:
        raise UsageError(f'"{name}" cannot name a remote', f'Use letters, digits, "-" and "_"; "{LOCAL}" is taken.')
    profile, endpoints, url = call.profile, call.endpoints, url_of(url)
    given = {key: value for key, value in more.items() if value}
    refuse_settings_of_others(url, given)
    known = next((each for each in endpoints.configured if each.name == name), None)
    if known and (known.url != url or known not in endpoints.own):
        raise CcsyncError(
            f"the remote {name} exists already", f"Choose another name, or `ccsync remote remove {name}`."
        )
    before = known.settings if known else config.RemoteConfig(url, below_home(profile.claude_dir))
    remote = endpoints.at(url, name, msgspec.structs.replace(before, encrypt=not no_encrypt, **given))
    store = remote.open("create") if isinstance(remote, StoreEndpoint) else None

    save_remote(remote, as_default=default)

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
    remote = endpoints.find(name)
    if automatic_remote(endpoints) == name:  # the backup would stop, or stay on this disk
        hint = "Choose another with `ccsync init`, or run `ccsync hooks uninstall` first."
        raise CcsyncError(f"the hooks push to {name}", hint)
    is_last_name = [each.key for each in endpoints.own].count(remote.key) == 1
    if is_last_name:
        remote.check_forgettable()
        remote.forget()  # first, so that the name is still there to try again with
    drop_remotes(profile, [name])
    call.output.result({"removed": name}, lambda: call.output.line(f"Removed {name}. What it holds is untouched."))


def _described(remote: Endpoint, default: bool) -> dict[str, Any]:
    return {
        "name": remote.name,
        "url": without_credentials(remote.url),
        "kind": "store" if remote.is_store else "machine",
        "encrypted": remote.is_store and remote.settings.encrypt,
        "default": default,
        "code": remote.settings.code,
        "setup": bool(remote.settings.setup),
    }
