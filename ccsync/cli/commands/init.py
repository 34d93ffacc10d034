"""`ccsync init`."""

from collections import Counter
from typing import Any

import click
from msgspec.structs import replace

from ccsync.cli import options
from ccsync.cli.init_questions import InitQuestions
from ccsync.cli.output import Output
from ccsync.cli.render import print_failures, print_notes
from ccsync.endpoints.base import Endpoint, without_password
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.folder_store import LOCAL, FolderStore, folder_of
from ccsync.endpoints.store import StoreEndpoint
from ccsync.errors import UsageError
from ccsync.git.identity import without_credentials
from ccsync.model.results import NOTHING_DONE, UNFINISHED, Result
from ccsync.model.text import count_text, shell_line
from ccsync.profile import Profile
from ccsync.service.folder import ServiceFolder
from ccsync.service.install import install
from ccsync.service.notices import warnings_in
from ccsync.service.pausing import held, pause_text
from ccsync.service.plugin_folder import check_free
from ccsync.service.process import stop_service
from ccsync.setup.choosing import remote_at, remote_without_asking
from ccsync.setup.config_edits import below_home, change_exclusions, save_remote
from ccsync.setup.excluding import pattern_meant
from ccsync.setup.first_sync import FirstSync, first_sync
from ccsync.setup.places import cloud_folders
from ccsync.setup.starting import Started, start_and_test
from ccsync.store.keys import WrongPassphrase
from ccsync.store.store import Store

_TRIES = 3


@click.command("init", epilog="URL is a remote's name, or any address that `ccsync remote add --help` lists.")
@click.argument("url", metavar="[URL]", required=False)
@click.option("--code/--no-code", default=None, help="Whether uncommitted code travels.")
@click.option("--setup/--no-setup", default=None, help="Whether settings, skills and the like are kept in step.")
@click.option("--exclude", metavar="PATH", multiple=True, help="Leave this project out.")
@click.option("-y", "--yes", is_flag=True, help="Ask nothing. It gives no consent to hooks, servers or plugins.")
@options.store_settings
@options.common()
def command(
    call: options.Call,
    url: str | None,
    code: bool | None,
    setup: bool | None,
    exclude: tuple[str, ...],
    yes: bool,
    **settings: Any,
) -> int:
    """Set this machine up, so that plain `claude` has your work on every machine.

    It finds or makes a store, installs the hooks and the service, tests them, and makes the first sync. Run it on each
    machine, and again after an upgrade or to change an answer.
    """
    output, claude_dir = call.output, call.api_options["claude_dir"]
    if not (yes or output.can_ask):
        raise UsageError("init asks a few questions, and there is no terminal", "With --yes it asks nothing.")
    output.can_ask = not yes
    questions = InitQuestions(output)
    check_free(call.profile.claude_dir)
    with Endpoints(call.profile, questions) as endpoints:
        patterns = [pattern_meant(endpoints.here, each) for each in exclude]
        if url is None:
            url = remote_without_asking(endpoints) if yes else questions.where(endpoints)
        remote = remote_at(endpoints, url, settings)
        has_created = _connect(remote, questions)
        code, setup = questions.about_code(remote, code), questions.about_setup(remote, setup)
        remote.settings = replace(remote.settings, code=code, setup=setup)
        patterns += questions.what_to_leave_out(endpoints.here, patterns, may_have_pushed=not has_created)
        folder = ServiceFolder(call.profile.claude_dir)
        stop_service(folder)
        change_exclusions(call.profile, add=patterns)  # before there is anywhere to send them
        # The config file has one default, and another config directory may be using it.
        is_default = bool(endpoints.default) or call.profile.config.default_remote in ("", LOCAL)
        save_remote(remote, as_default=is_default)

    profile = Profile(claude_dir)
    with profile.settings_locked():
        install(profile, "" if is_default else remote.name)
    if pause_text(folder):
        output.message("This ends the pause.")
    with held(folder), Endpoints(profile, output) as endpoints:
        started = start_and_test(profile)
        remote = endpoints.find(remote.name)
        synced = first_sync(endpoints, remote, may_ask=not yes)
        call.output.end_progress()

    result = {
        "remote": remote.name,
        "url": without_credentials(remote.url),
        "created": has_created,
        "code": code,
        "setup": setup,
        "passphrase": questions.generated or None,
        "at_login": started.at_login,
        "problems": started.problems,
        "pull": synced.pull,
        "push": synced.push,
        "next": _line_for_next_machine(remote),
    }
    output.result(result, lambda: _print(output, remote, started, synced))
    for problem in started.problems:
        output.warn(f"problem: {problem}")
    is_whole = not any(item.action in UNFINISHED for item in (*synced.pull.items, *synced.push.items))
    return 0 if is_whole and not started.problems else 3


def _connect(remote: Endpoint, questions: InitQuestions) -> bool:
    """Opens the remote, and makes the store if there is none. Returns whether it has."""
    if not isinstance(remote, StoreEndpoint):
        for fault in remote.check():
            questions.output.warn(fault.text, fault.fix)
        return False
    store = _open(remote, questions)
    if store.key_loss:
        questions.output.warn(store.key_loss.message, store.key_loss.hint)
    sort = "an encrypted" if remote.settings.encrypt else "an unencrypted"
    questions.output.message(f"{'Created' if store.created else 'Using'} {sort} store at {_address(remote)}")
    return store.created


def _open(remote: StoreEndpoint, questions: InitQuestions) -> Store:
    while True:
        try:
            return remote.open("create")
        except WrongPassphrase as error:
            if not 0 < questions.passphrases_typed < _TRIES:
                raise
            questions.output.warn(f"{error.message}. Try again.")


def _address(remote: Endpoint) -> str:
    if isinstance(remote, FolderStore):
        return below_home(folder_of(remote.url))
    plain_host = remote.url.removeprefix("ssh://")
    return without_password(remote.url) if set(plain_host) & set(":/") else plain_host


def _line_for_next_machine(remote: Endpoint) -> str:
    """A cloud folder has another path on each system, and `init` finds it there."""
    settings, words = remote.settings, [_address(remote)]
    if isinstance(remote, FolderStore):
        path = folder_of(remote.url)
        words = [] if any(each in path.parents[:2] for each in cloud_folders(remote.profile.home)) else [str(path)]
    for key in remote.own_settings:
        words += [f"--{key}", getattr(settings, key)] if getattr(settings, key) else []
    words += ["--no-encrypt"] if remote.is_store and not settings.encrypt else []
    words += ["--code"] if settings.code else []
    words += [] if settings.setup else ["--no-setup"]
    return shell_line(remote.profile.style, "ccsync", "init", *words)


def _print(output: Output, remote: Endpoint, started: Started, synced: FirstSync) -> None:
    output.paragraph(f"Pulled {_counted(synced.pull)}, and pushed {_counted(synced.push)}.")
    print_failures(output, [*synced.pull.items, *synced.push.items])
    print_notes(output, [note for note in synced.push.notes if not note.is_warning])
    for text in dict.fromkeys(
        [*warnings_in(synced.pull), *warnings_in(synced.push), *synced.waits_for_consent, *started.notes]
    ):
        output.paragraph(text)
    if synced.elsewhere:
        output.paragraph(
            f"{remote.label} also has {count_text(synced.elsewhere, 'session')} of projects that are not here. "
            "They come when you clone the project, or with `ccsync pull --all --clone`."
        )
    if not started.problems:
        when = f"at login, by {started.at_login}" if started.at_login else "with Claude Code"
        output.paragraph(
            f"The hooks and the service work. The service starts {when}. From now on, plain `claude` has your work."
        )
    output.line()
    output.paragraph(
        "On your next machine, run:"
        if remote.is_store
        else f"{remote.label} needs nothing more. On a third machine, run:"
    )
    output.command(_line_for_next_machine(remote), colour="green")


def _counted(result: Result) -> str:
    kinds = Counter(item.kind == "session" for item in result.items if item.action not in NOTHING_DONE)
    others = f" and {count_text(kinds[False], 'other item')}" if kinds[False] else ""
    return count_text(kinds[True], "session") + others
