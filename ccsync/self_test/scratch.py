"""The scratch homes of the self-test, and its scratch place on a remote."""

import secrets
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ccsync import config
from ccsync.context import Context
from ccsync.errors import CcsyncError
from ccsync.files.interface import raise_first, remove_tree
from ccsync.machine.connect import this_machine
from ccsync.machine.machine import Machine
from ccsync.model.place import Place, join, pure
from ccsync.remotes import Remote
from ccsync.store.folder_backend import FolderBackend
from ccsync.store.store import Store

_PASSPHRASE = secrets.token_hex(16)


class ScratchHome(Context):
    """One run on a made-up machine. Only the way to the remote is the user's own: SSH settings and credentials."""

    def __init__(self, home: Path, project: str, timeout: float) -> None:
        super().__init__(home / ".claude")
        self._home, self._project = home, home / project
        self._project.mkdir(parents=True, exist_ok=True)
        self.config = config.Config(timeout=timeout)

    @cached_property
    def here(self) -> Machine:
        machine = this_machine(self._home, self.claude_dir, self._home.name, self.ui, variables={})
        self.callback(machine.close)
        return machine

    @property
    def place(self) -> Place:
        return self.scope().here

    def current_directory(self) -> str:
        return str(self._project)

    def passphrase(self, remote: Remote, is_new: bool) -> str:
        return _PASSPHRASE


class ScratchStore:
    """A store of its own, in a folder below the remote. The remote's own store is never opened."""

    project = ""

    def __init__(self, context: ScratchHome, remote: Remote, name: str) -> None:
        address, mark, query = remote.url.partition("?") if not remote.url.startswith("file:") else (remote.url, "", "")
        url = f"{address.rstrip('/')}/{name}{mark}{query}"
        self.remote = Remote("", url, replace(remote.settings, url=url, code=False))
        self._backend = context.open_backend(self.remote)
        self._backend.sizes("log")  # so that a remote that is out of reach fails here
        if isinstance(self._backend, FolderBackend) and not self._backend.has_parent_folder():
            raise CcsyncError("its folder does not exist", "Attach its disk, or make the folder first.")
        kind = f"{'an encrypted' if remote.settings.encrypt else 'an unencrypted'} store"
        self.description = f"{kind} ({self._backend.description})"

    def open(self, context: ScratchHome) -> Store:
        return context.open_store(self.remote, create=True, backend=self._backend)

    def remove(self) -> None:
        self._backend.erase()


class ScratchMachine:
    """A config directory and a project of their own, in one folder in the other machine's home."""

    def __init__(self, context: ScratchHome, remote: Remote, name: str) -> None:
        real = context.connect(remote.url, remote.name)
        base, self._files, self.doubt = real.base, real.files, real.config_dir_doubt
        self.remote, self._ui = Remote("", remote.url, config.RemoteConfig(remote.url)), context.ui
        self._root = join(base.style, base.config_dir if remote.is_directory else base.home, name)
        if not self.doubt and self._files.stat([base.config_dir], follow=True) == [None]:
            hint = "That is fine if Claude Code has never run there. Otherwise check the directory in the remote's URL."
            self.doubt = CcsyncError("its config directory does not exist", hint)
        self._base = replace(base, home=self._root, config_dir=join(base.style, self._root, ".claude"))
        self.project = join(base.style, self._root, "far project")
        if self._files.stat([str(pure(base.style, self._root).parent)], follow=True) == [None]:
            raise CcsyncError("its folder does not exist", "Attach its disk, or make the folder first.")
        means = "a config directory" if remote.is_directory else "SFTP only" if real.files.why_no_programs else "SSH"
        self.description = f"{base.naming.system} ({means})"

    def open(self, context: ScratchHome) -> Machine:
        made = self._files.make_folders([self.project])
        raise_first([result for result in made.values() if isinstance(result, OSError)])
        machine = Machine(self._files, self._base, self.remote.url, self._ui)
        context.callback(machine.start_afresh)  # closing it would end the connection, which the next step needs
        return machine

    def remove(self) -> None:
        remove_tree(self._files, self._root)
