"""The scratch place of the self-test on a remote."""

import secrets

from msgspec.structs import replace

from ccsync.config import RemoteConfig
from ccsync.endpoints.machine import MachineEndpoint
from ccsync.endpoints.store import StoreEndpoint
from ccsync.errors import CcsyncError
from ccsync.files.interface import Files, raise_first, remove_tree
from ccsync.health.scratch_home import ScratchHome
from ccsync.machine.machine import Machine
from ccsync.model.place import Place, join, pure
from ccsync.model.request import Request
from ccsync.store.backend import Backend
from ccsync.store.folder_backend import FolderBackend

_PASSPHRASE = secrets.token_hex(16)


class ScratchStore:
    """A store of its own, in a folder below the remote. The remote's own store is never opened."""

    project = ""
    doubt = None

    def __init__(self, home: ScratchHome, url: str, settings: RemoteConfig, name: str) -> None:
        address, mark, query = (url, "", "") if url.startswith("file:") else url.partition("?")
        url = f"{address.rstrip('/')}/{name}{mark}{query}"
        self._settings = replace(settings, url=url, code=False)
        first = home.at(url, settings=self._settings)
        assert isinstance(first, StoreEndpoint)
        self._backend = first.backend()
        self._backend.sizes("log")  # so that a remote that is out of reach fails here
        if isinstance(self._backend, FolderBackend) and not self._backend.has_parent_folder():
            raise _no_folder()
        kind = "an encrypted" if settings.encrypt else "an unencrypted"
        self.description = f"{kind} store ({self._backend.description})"

    def endpoint(self, home: ScratchHome) -> StoreEndpoint:
        return home.enter_context(_OnOpenBackend(self._backend, self._settings, home))

    def remove(self) -> None:
        self._backend.erase()


class _OnOpenBackend(StoreEndpoint):
    """Every step uses the same login, so this leaves the backend open."""

    def __init__(self, backend: Backend, settings: RemoteConfig, home: ScratchHome) -> None:
        super().__init__("", settings.url, settings, home.profile, home.ui)
        self._shared = backend

    def open_backend(self) -> Backend:
        return self._shared

    def backend(self) -> Backend:
        return self._shared

    def passphrase(self, is_new: bool) -> str:
        return _PASSPHRASE

    def prepare(self, request: Request, *, may_create: bool) -> None:
        self.open("create")


class ScratchMachine:
    """A config directory and a project of their own, in one folder in the other machine's home."""

    def __init__(self, home: ScratchHome, url: str, remote_name: str, name: str) -> None:
        first = home.at(url, remote_name)
        assert isinstance(first, MachineEndpoint)
        real, is_only_a_directory = first.connect(), not first.can_carry_code
        base = real.base
        self._url = url
        self._files = real.files
        self._root = join(base.style, base.config_dir if is_only_a_directory else base.home, name)
        self._base = replace(base, home=self._root, config_dir=join(base.style, self._root, ".claude"))
        self.project = join(base.style, self._root, "far project")
        self.doubt = real.doubt
        if not self.doubt and self._files.stat([base.config_dir], follow=True) == [None]:
            hint = "That is fine if Claude Code has never run there. Otherwise check the directory in the remote's URL."
            self.doubt = CcsyncError("its config directory does not exist", hint)
        if self._files.stat([str(pure(base.style, self._root).parent)], follow=True) == [None]:
            raise _no_folder()
        means = "SFTP only" if real.files.why_no_programs else url.partition(":")[0].upper()
        self.description = f"{base.naming.system} ({'a config directory' if is_only_a_directory else means})"

    def endpoint(self, home: ScratchHome) -> MachineEndpoint:
        made = self._files.make_folders([self.project])
        raise_first([result for result in made.values() if isinstance(result, OSError)])
        return home.enter_context(_OnOpenFiles(self._files, self._base, self._url, home))

    def remove(self) -> None:
        remove_tree(self._files, self._root)


class _OnOpenFiles(MachineEndpoint):
    """Every step uses the same login, so this leaves the files open."""

    def __init__(self, files: Files, base: Place, url: str, home: ScratchHome) -> None:
        super().__init__("", url, RemoteConfig(url), home.profile, home.ui)
        self._shared = Machine(files, base, url, self.cache, home.ui)
        self.callback(self._shared.close)

    def open_machine(self) -> Machine:
        return self._shared

    def connect(self) -> Machine:
        return self._shared


def _no_folder() -> CcsyncError:
    return CcsyncError("its folder does not exist", "Attach its disk, or make the folder first.")
