"""What one run works with: the config directory in use, the endpoints that it has open, and its locks."""

import contextlib
import dataclasses
import os
import secrets
import shutil
import socket
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast, get_args

from ccsync import config, debug_log
from ccsync.arguments import StrPath
from ccsync.cache import Cache
from ccsync.errors import CcsyncError, NothingFound, UsageError
from ccsync.files.locks import locked
from ccsync.files.mounted import DIR_SCHEME
from ccsync.files.private import (
    cache_folder,
    load_state,
    machine_cache,
    name_for,
    private_folder,
    save_state,
)
from ccsync.machine.connect import has_logged_in, ssh_machine, this_machine
from ccsync.machine.exclusions import OwnConfig
from ccsync.machine.journal import UNDO, Journal
from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Source
from ccsync.model.place import style_of
from ccsync.model.presence import PRESENCE_CACHE, OpenOn, Presence, by_session
from ccsync.model.request import (
    Answer,
    CodeOptions,
    Command,
    Maps,
    Request,
    Rerun,
    Routing,
    Scope,
    Selection,
    UserInterface,
)
from ccsync.model.results import Note, Result
from ccsync.model.text import shell_line
from ccsync.passphrase import get_passphrase, require_passphrase
from ccsync.remotes import LOCAL, Remote, Remotes, identity, is_same_folder, state_folder
from ccsync.store.backend import folder_of

# Transfers and stores are imported when they are used. A search of this machine needs neither, and must be quick.
if TYPE_CHECKING:
    from ccsync.bundle.bundle_file import BundleFile
    from ccsync.far.connect import Connector
    from ccsync.far.source import LinkedSource
    from ccsync.store.backend import Backend
    from ccsync.store.store import IfMissing, Store
    from ccsync.transfer.plan import Destination, Transferred

    Endpoint = Machine | LinkedSource | Store

log = debug_log.LOGGER.getChild("context")

_MACHINE_ID = "machine-id"
_ID_LOST = "Sessions that were open here may be listed as open elsewhere."


class Opened(NamedTuple):
    """A source that is only read."""

    source: Source
    cache: Path | None  # the folder for what is kept of it. Nothing is kept of a bundle file

    @property
    def is_bundle(self) -> bool:
        return self.cache is None


class Context(contextlib.ExitStack):
    """Opens things as they are needed, and closes them when its block ends."""

    def __init__(
        self, claude_dir: StrPath | None = None, ui: UserInterface | None = None, *, dry_run: bool = False
    ) -> None:
        super().__init__()
        chosen = claude_dir or os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"
        self.claude_dir = Path(os.path.abspath(os.path.expanduser(chosen)))
        self._is_given = bool(claude_dir)
        self.ui, self.dry_run = ui or UserInterface(), dry_run
        self.doubts: list[CcsyncError] = []  # what has been warned of, for a run that nobody watches

    @cached_property
    def config(self) -> config.Config:
        return config.load(config.config_path())

    @cached_property
    def remotes(self) -> Remotes:
        return Remotes(self.config, self.claude_dir)

    @cached_property
    def state(self) -> Path:
        """ccsync's own folder for this config directory: keys, journals and locks."""
        return state_folder(self.claude_dir)

    @cached_property
    def machine_name(self) -> str:
        return self.config.machine_name or socket.gethostname().partition(".")[0]

    @cached_property
    def here(self) -> Machine:
        """This machine."""
        if self.claude_dir.is_file():
            raise CcsyncError(f"{self.claude_dir} is a file", "Claude Code's config directory is a folder.")
        name = self.machine_name
        log.debug("this machine is %s, with the config directory %s", name, self.claude_dir)
        own = OwnConfig(str(config.config_path()), self.config.exclude)
        machine = this_machine(Path.home(), self.claude_dir, name, self.ui, os.environ, own)
        self.callback(machine.close)
        return machine

    def reopen_here(self) -> None:
        """Starts afresh with this machine, after it has changed."""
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
        """Returns a new journal. `command` is what `undo` calls this run."""
        return self.enter_context(Journal(self.state / stack, command))

    # Endpoints

    def mention_other_remotes(self, typed: StrPath | None, used: Remote) -> None:
        """Logs the names of the configured remotes, if the command named none and so used `local`."""
        if typed is None and (names := self.remotes.names_besides_local(used)):
            log.info("No remote is the default, so ccsync took local. You also have: %s.", names)

    def open(self, remote: Remote, *, create: bool = False, to: str = "") -> "Endpoint":
        """Connects to a remote. With `create`, a missing store is made; a dry run gets an empty stand-in."""
        if remote.is_machine:
            return self._reach(remote, to)
        return self.open_store(remote, create=create)

    def open_source(self, remote: Remote) -> Source:
        """Connects to a remote that is only read. A lost key file does not stand in the way, but must be known."""
        if remote.is_machine:
            return self._reach(remote)
        store = self.open_store(remote)
        if store.key_loss:
            log.warning("%s", store.key_loss.message, extra={"hint": store.key_loss.hint})
        return store

    def open_to_read(self, name: str | None, identities: Sequence[str] = ()) -> Opened:
        """Opens a remote or a bundle file, or with None this machine."""
        if name is None:
            return Opened(self.here, cache_folder() / f"{identity(self.claude_dir)}-here")
        if self.remotes.is_bundle_file(name):
            return Opened(self.open_bundle(name, identities), None)
        return self.open_remote_to_read(self.remotes.find(name))

    def open_remote_to_read(self, remote: Remote) -> Opened:
        return Opened(self.open_source(remote), self._cache(remote))

    def open_bundle(self, file: str, identities: Sequence[str]) -> "BundleFile":
        """Checks all of a bundle file. `identities` are the files of private keys."""
        from ccsync.bundle.bundle_file import BundleFile
        from ccsync.bundle.encryption import read_identities
        from ccsync.kinds import kinds_by_name

        keys = [each for path in identities for each in read_identities(Path(path).expanduser())]
        passphrase = partial(get_passphrase, self.ui, file, is_new=False)
        bundle = BundleFile(Path(file).expanduser(), kinds_by_name(), passphrase, keys, self.ui)
        self.callback(bundle.close)
        return bundle

    def _reach(self, remote: Remote, to: str = "") -> "Machine | LinkedSource":
        """Connects to a machine, through its own ccsync if that can be done."""
        if remote.is_directory:
            return self.open_machine(remote.url, remote.name, to)
        return self._reach_by(self._connector(remote))

    def _connector(self, remote: Remote) -> "Connector":
        from ccsync.far.connect import Connector

        return Connector(remote.url, remote.name, self.here.base, self.config.timeout, self.ui)

    def _reach_by(self, connector: "Connector") -> "Machine | LinkedSource":
        machine = connector.open(self)
        self._warn_of(machine.config_dir_doubt)
        return machine

    def open_machine(self, url: str, name: str, to: str = "") -> Machine:
        """Connects to a machine's files, and warns if its config directory is only a guess."""
        machine = self.connect(url, name, to)
        self._warn_of(machine.config_dir_doubt)
        return machine

    def _warn_of(self, doubt: CcsyncError | None) -> None:
        if doubt:
            log.warning("%s", doubt.message, extra={"hint": doubt.hint})
            self.doubts.append(doubt)

    def connect(self, url: str, name: str, to: str = "") -> Machine:
        """Connects to a machine. `to` is a path on it, which tells the system of an empty `dir://` remote."""
        if url.startswith(DIR_SCHEME):
            from ccsync.machine.directory import directory_machine

            machine = directory_machine(url, name, self.here.base, to, self.ui)
        else:
            machine = ssh_machine(url, name, self.config.timeout, self.ui)
        self.callback(machine.close)
        return machine

    def open_store(
        self, remote: Remote, *, create: bool = False, trust_cache: bool = True, backend: "Backend | None" = None
    ) -> "Store":
        from ccsync.kinds import kinds_by_name
        from ccsync.store.store import Access, Store

        if remote.is_machine:
            raise UsageError(f"{remote.label} is a machine, not a store", "`ccsync remote list` shows your stores.")
        settings, cache = remote.settings, Cache(private_folder(self._cache(remote)))
        backend = backend or self.open_backend(remote)
        if_missing: IfMissing = "fail"
        if create or remote.name == LOCAL:
            if_missing = "empty" if self.dry_run else "create"
        if create and self._is_away(remote):
            afresh = (
                f"`ccsync remote remove {remote.name}` first" if remote.name else "name it with `ccsync remote add`"
            )
            hint = f"{remote.hint_if_missing} To start a new store there, {afresh}."
            raise CcsyncError(f"the store {remote.label} is no longer there", hint)
        ask = partial(self.passphrase, remote)
        key_file, argument = self.key_file(remote), shell_line(style_of(os.name == "nt"), remote.as_argument)
        access = Access(
            remote.label, settings.encrypt, cache, key_file, ask, remote.hint_if_missing, argument, self.machine_name
        )
        store = Store(backend, access, kinds_by_name(), if_missing=if_missing, trust_cache=trust_cache)
        self.enter_context(_blaming_the_log(store))
        if store.is_stand_in and settings.encrypt:
            require_passphrase(self.ui, remote.label, self._passphrase_command(remote), is_new=True)
        return store

    def _is_away(self, remote: Remote) -> bool:
        """Whether this machine has used the store, and its folder is gone, or is empty as a mount point would be."""
        from ccsync.store.log_cache import has_seen_log

        may_be_new = remote.name and remote.name not in self.config.remotes  # `local`, or one that is being added
        if may_be_new or not remote.url.startswith("file://") or any(folder_of(remote.url).glob("*")):
            return False
        return self.key_file(remote).exists() or has_seen_log(Cache(self._cache(remote)))

    def open_backend(self, remote: Remote) -> "Backend":
        """Connects to a store's storage."""
        from ccsync.store.backend import open_backend

        settings = remote.settings
        options = {"profile": settings.profile, "endpoint": settings.endpoint, "region": settings.region}
        backend = open_backend(remote.url, Cache(self._cache(remote)), self.config.timeout, options)
        self.callback(backend.close)
        return backend

    def passphrase(self, remote: Remote, is_new: bool) -> str:
        return get_passphrase(self.ui, remote.label, self._passphrase_command(remote), is_new=is_new)

    def _passphrase_command(self, remote: Remote) -> str:
        return remote.settings.passphrase_command or self.config.passphrase_command

    def destination(self, remote: Remote, opened: "Endpoint", journal: Journal) -> "Destination[Any]":
        """Returns an open remote as a destination. Nothing above this asks which sort it is."""
        from ccsync.transfer.to_machine import MachineDestination

        presence = None if self.dry_run else self.here.presence(self._machine_id())
        if isinstance(opened, Machine):
            return MachineDestination(opened, self.state, journal, presence)
        if remote.is_machine:
            from ccsync.far.destination import FarDestination

            return FarDestination(cast("LinkedSource", opened), self.state, journal, presence)
        from ccsync.transfer.to_store import StoreDestination

        notes = [self._stayed_here()] if remote.name == LOCAL else []
        return StoreDestination(
            cast("Store", opened), encrypted=remote.settings.encrypt, notes=notes, presence=presence
        )

    def _stayed_here(self) -> Note:
        text = "This backup stayed on this disk. To keep one elsewhere,"
        for remote in self.remotes.own():
            if not remote.is_machine:
                return Note(f"{text} name the remote, or set `default_remote`:", (f"ccsync push {remote.name} --all",))
        return Note(f"{text} add a remote:", ("ccsync remote add s3 s3://BUCKET/claude --default",))

    def open_elsewhere(self, source: Source | None) -> dict[str, tuple[OpenOn, ...]]:
        """Returns where else each session is open, by a remote. With none, it goes by what was last heard."""
        if source is not None and source.url:
            return by_session(source.presences())
        heard = [*self.here.presences(), *(source.presences() if source else ())]
        for path in self.in_each_cache("cache.sqlite"):
            heard += Cache(path.parent).table(PRESENCE_CACHE, list[Presence]).get() or []
        own_id = load_state(self.state / _MACHINE_ID, str, _ID_LOST)
        return by_session(presence for presence in heard if presence.id != own_id)

    def _machine_id(self) -> str:
        machine_id = load_state(self.state / _MACHINE_ID, str, _ID_LOST)
        if machine_id is None:
            machine_id = secrets.token_hex(8)
            save_state(self.state / _MACHINE_ID, machine_id)
        return machine_id

    def key_file(self, remote: Remote) -> Path:
        """Returns where this machine keeps a store's unwrapped identities."""
        return self.state / "keys" / remote.key

    def forget_remote(self, remote: Remote) -> None:
        """Deletes a store's unwrapped keys, and all that is cached of the remote: that has titles and prompts."""
        self.key_file(remote).unlink(missing_ok=True)
        caches = [self._cache(remote)]
        if remote.is_machine:
            # Earlier releases kept these under names that tell nothing of the machine.
            unnamed = ("[0-9a-f]" * 20, "inbox-*", f"items-{name_for(remote.url)}")
            caches += [machine_cache(remote.url), *(path for each in unnamed for path in cache_folder().glob(each))]
        for folder in caches:
            shutil.rmtree(folder, ignore_errors=True)

    def in_each_cache(self, name: str) -> list[Path]:
        """Returns the files of this name that are kept of any source."""
        return list(cache_folder().glob(f"{identity(self.claude_dir)}-*/{name}"))

    def _cache(self, remote: Remote) -> Path:
        return cache_folder() / f"{identity(self.claude_dir)}-{remote.key}"

    # Transfers

    def scope(self, names: Sequence[str] = (), everything: bool = False, **more: Any) -> Scope:
        """Returns a scope that stands in the current directory."""
        if not all(isinstance(name, str) for name in names):
            raise UsageError("a session is given by its id or name, as a string", "For a list of them, write *ids.")
        if names and everything:
            raise UsageError("--all and a session's name exclude each other", "Give one of the two.")
        try:
            (directory,) = self.here.real_projects([self.current_directory()])
        except FileNotFoundError:
            raise CcsyncError("the current directory no longer exists", "Change to one that does.") from None
        return Scope(self.here.place_of(directory), names, everything, self.config.exclude, **more)

    def transfer_scope(self, names: Sequence[str], everything: bool, **more: Any) -> Scope:
        """Returns the scope of a typed transfer. Raises if that is only a project which is excluded."""
        scope = self.scope(names, everything, **more)
        if scope.is_current_project and self.here.exclusions.among([scope.here]):
            hint = f"Name a session to have it travel all the same, or change `exclude` in {config.config_path()}."
            hint = f"{self.here.exclusions.through_link(scope.here)} {hint}".strip()
            raise NothingFound(f"{scope.here.main} is excluded, so nothing of it leaves or arrives", hint)
        return scope

    def current_directory(self) -> str:
        return os.getcwd()

    def request(self, scope: Scope, to: StrPath | None = None, maps: Maps = (), **more: Any) -> Request:
        anywhere = scope.everything or more.get("clone", False)
        routing = Routing(os.fspath(to or ""), maps, list(self.config.map.items()), anywhere)
        settings = self.config
        return Request(
            scope,
            self.ui,
            routing,
            dry_run=self.dry_run,
            code=CodeOptions(carry=settings.carry),
            timeout=settings.timeout,
            **more,
        )

    def with_code(
        self, request: Request, command: str, other: Remote | Path, code: bool, no_code: bool, on_conflict: str | None
    ) -> Request:
        """Returns the request with its options for code. Hints repeat `command`, and `other`: a remote or a file."""
        if no_code and (code or on_conflict):
            raise UsageError(
                f"--no-code and {'--code' if code else '--on-code-conflict'} exclude each other", "Give one of the two."
            )
        if on_conflict is not None and on_conflict not in get_args(Answer):
            raise UsageError(f"--on-code-conflict cannot be {on_conflict}", "Give skip, merge, mine or theirs.")
        by_clone = request.clone and not (isinstance(other, Remote) and other.is_directory)
        by_setting = (by_clone or (isinstance(other, Remote) and other.settings.code)) and not no_code
        code = code or (on_conflict is not None and not by_setting)
        routing, scope = request.routing, request.scope
        flags = {"--code": code, "--setup": request.setup and not request.in_background, "--clone": request.clone}
        options = [flag for flag, is_given in flags.items() if is_given]
        options += ["--to", routing.to] if routing.to else []
        options += [word for old, new in routing.maps for word in ("--map", f"{old}={new}")]
        if self._is_given and not (request.in_background and is_same_folder("~/.claude", self.claude_dir)):
            options += ["--claude-dir", str(self.claude_dir)]
        where = other.as_argument if isinstance(other, Remote) else str(other)
        sessions = [] if scope.everything else [*scope.names, *(each[:8] for each in scope.ids)]
        rerun = Rerun(Command(command), where, sessions, scope.everything, options, self.here.base.style)
        answer = cast(Answer | None, on_conflict)
        for_code = dataclasses.replace(request.code, asked_for=code, if_any=by_setting, on_conflict=answer)
        return dataclasses.replace(request, code=for_code, rerun=rerun)

    def select(self, source: Source, request: Request) -> Selection:
        from ccsync.transfer.select import select

        return select(self.here, self.state, source, request)

    def ids_in_project(self, source: Source) -> set[str]:
        from ccsync.transfer.select import ids_in_project

        return ids_in_project(self.here, self.state, source, self.request(self.scope()))

    def send(self, destination: "Destination[Any]", request: Request, source: Source | None = None) -> "Transferred":
        """Runs a transfer from this machine. A dry run may give a `source` that stands in for it."""
        from ccsync.transfer.plan import transfer

        if not self.dry_run:
            self.here.recover_if_free(self.state)
            self.here.exclusions.save()
        return transfer(source or self.here, destination, request, self.select)

    def send_to(self, remote: Remote, request: Request, journal: Journal) -> Result:
        """Sends to a remote, whose push lock the caller holds."""
        from ccsync.transfer.connecting import Connecting

        # A first login may ask about the host's key, and a progress bar would hide that question.
        if remote.is_machine and not remote.is_directory and has_logged_in(remote.url):
            connector = self._connector(remote)
            connector.begin(self)  # before reading starts, which would hold it up
            later = Connecting(remote.label, lambda: self.destination(remote, self._reach_by(connector), journal))
            return self.send(later, request).result
        # A configured store that has gone is a disk that is not attached, and must not be made anew.
        to = request.routing.to or next((new for _, new in request.routing.maps), "")
        opened = self.open(remote, create=not (remote.name or request.in_background), to=to)
        if not remote.name and not remote.is_machine and cast("Store", opened).created:
            log.info("Created a store at %s.", remote.label)
        return self.send(self.destination(remote, opened, journal), request).result

    def receive(self, source: Source, request: Request, journal: Journal) -> "Transferred":
        """Runs a transfer to this machine."""
        from ccsync.transfer.plan import transfer
        from ccsync.transfer.to_machine import MachineDestination

        if not self.dry_run:
            self.here.exclusions.save()
        return transfer(source, MachineDestination(self.here, self.state, journal), request, self.select)


@contextlib.contextmanager
def _blaming_the_log(store: "Store") -> Iterator[None]:
    """Keeps a store from seeming empty while part of its log is missing."""
    try:
        yield
    except NothingFound as error:
        if not store.gap.objects:
            raise
        cause = store.damage.gap(store.label, len(store.gap.objects))
        raise NothingFound(f"{error.message}, but {cause.message}", cause.hint) from error
