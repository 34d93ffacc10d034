"""One run of a command: the config directory in use, the endpoints that it has open, and its locks."""

import contextlib
import os
import shutil
import socket
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ccsync.cli import config
from ccsync.cli.output import Output
from ccsync.cli.passphrase import passphrase
from ccsync.cli.remotes import LOCAL, Remote, Remotes, identity
from ccsync.errors import CcsyncError, UsageError
from ccsync.files.locks import locked
from ccsync.files.private import cache_folder, data_folder, private_folder
from ccsync.machine.connect import ssh_machine, this_machine
from ccsync.machine.journal import UNDO, Journal
from ccsync.machine.machine import Machine
from ccsync.sync.request import Maps, Request, Routing, Scope, Terminal

if TYPE_CHECKING:
    from ccsync.store.store import Store


class Run(contextlib.ExitStack):
    def __init__(self, claude_dir: str | None, output: Output, *, dry_run: bool = False) -> None:
        super().__init__()
        chosen = claude_dir or os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"
        self.claude_dir = Path(os.path.abspath(os.path.expanduser(chosen)))
        self.output, self.dry_run = output, dry_run
        self.callback(output.end_progress)

    @cached_property
    def config(self) -> config.Config:
        return config.load(config.config_path())

    @cached_property
    def remotes(self) -> Remotes:
        return Remotes(self.config, self.claude_dir)

    @cached_property
    def state(self) -> Path:
        return private_folder(private_folder(data_folder() / "state") / identity(self.claude_dir))

    @cached_property
    def here(self) -> Machine:
        if self.claude_dir.is_file():
            raise CcsyncError(f"{self.claude_dir} is a file", "Claude Code's config directory is a folder.")
        name = self.config.machine_name or socket.gethostname().partition(".")[0]
        machine = this_machine(self.claude_dir, name, self.output)
        self.callback(machine.close)
        return machine

    def refresh(self) -> None:
        """After this machine has changed."""
        self.here.close()
        del self.here

    def lock_settings(self) -> None:
        """Keeps other runs from editing the config file and the hooks until this one ends."""
        self.enter_context(locked(self.state / "settings.lock"))

    def lock_pushes(self, remote: Remote) -> None:
        """Keeps other runs here from pushing to this remote until this one ends. Other remotes are not held up."""
        if not self.dry_run:
            self.enter_context(locked(self.state / f"push-{remote.key}.lock"))

    def journal(self, command: str, stack: str = UNDO) -> Journal:
        """`command` is what `undo` calls this run."""
        return self.enter_context(Journal(self.state / stack, command))

    def open(self, remote: Remote, *, create: bool = False) -> "Machine | Store":
        if remote.is_machine:
            return self.open_machine(remote.url, remote.name)
        return self.open_store(remote, create=create)

    def open_source(self, remote: Remote) -> "Machine | Store":
        """Opens a remote that is only read. A lost key file does not stand in the way of that, but must be known."""
        source = self.open(remote)
        if not isinstance(source, Machine) and source.key_loss:
            self.output.warn(f"warning: {source.key_loss.message}", source.key_loss.hint)
        return source

    def open_machine(self, url: str, name: str) -> Machine:
        machine = ssh_machine(url, name, self.config.timeout, self.output)
        self.callback(machine.close)
        return machine

    def open_store(self, remote: Remote, *, create: bool = False, trust_cache: bool = True) -> "Store":
        from ccsync.store.backend import open_backend
        from ccsync.store.store import Access, Store

        if remote.is_machine:
            raise UsageError(f"{remote.label} is a machine, not a store", "`ccsync remote list` shows your stores.")
        settings = remote.settings
        cache = private_folder(self._cache(remote))
        options = {"profile": settings.profile, "endpoint": settings.endpoint}
        backend = open_backend(remote.url, cache, self.config.timeout, options)
        self.callback(backend.close)

        def ask(is_new: bool) -> str:
            command = settings.passphrase_command or self.config.passphrase_command
            return passphrase(self.output, remote.label, command, is_new=is_new)

        access = Access(remote.label, settings.encrypt, cache, self._key_file(remote), ask)
        return Store(backend, access, create=create or remote.name == LOCAL, trust_cache=trust_cache)

    def _key_file(self, remote: Remote) -> Path:
        return self.state / "keys" / remote.key

    def forget_store(self, remote: Remote) -> None:
        """Its unwrapped keys, and the cached log with its titles and prompts."""
        self._key_file(remote).unlink(missing_ok=True)
        shutil.rmtree(self._cache(remote), ignore_errors=True)

    def _cache(self, remote: Remote) -> Path:
        return cache_folder() / f"{identity(self.claude_dir)}-{remote.key}"

    def scope(self, names: Sequence[str] = (), everything: bool = False, **more: Any) -> Scope:
        if names and everything:
            raise UsageError("--all and a session's name exclude each other", "Give one of the two.")
        try:
            (directory,) = self.here.files.resolve([os.getcwd()])
        except FileNotFoundError:
            raise CcsyncError("the current directory no longer exists", "Change to one that does.") from None
        return Scope(self.here.place_of(directory), names, everything, self.config.exclude, **more)

    def request(self, scope: Scope, to: str = "", maps: Maps = (), **more: Any) -> Request:
        routing = Routing(to, maps, list(self.config.map.items()), anywhere=scope.everything)
        terminal = Terminal(self.output.choose, self.output.confirm) if self.output.can_ask else None
        return Request(scope, self.output, routing, terminal, dry_run=self.dry_run, **more)
