"""A Claude config directory that can be reached. Only its `Files` know whether it is on this machine."""

import contextlib

from ccsync.cache import Cache
from ccsync.errors import CcsyncError
from ccsync.files.interface import Files
from ccsync.machine.exclusions import OwnConfig
from ccsync.machine.file_cache import FileCache
from ccsync.machine.liveness import Registry, Reload
from ccsync.machine.reader import Care, Reader
from ccsync.machine.repositories import SshAliases
from ccsync.model.inventory import Progress
from ccsync.model.place import Place


class Machine:
    """What lasts from one scan to the next. A `MachineInventory` reads the directory, and a `Writer` changes it."""

    def __init__(
        self,
        files: Files,
        base: Place,
        url: str,
        cache: Cache,
        progress: Progress,
        fixed_folder: str = "",
        config: OwnConfig | None = None,
    ) -> None:
        """`base` is a place with no project. `url` is empty for the machine where the command was given.

        `fixed_folder` is CLAUDE_CODE_PROJECT_DIR_NAME, where that is in effect. `config` is given for the machine that
        the command runs on.
        """
        self.files = files
        self.base = base
        self.label = base.machine
        self.url = url
        self.reached_by = url if files.remote else ""  # by this process, which may be the far side of a link
        self.cache = cache
        self.fixed_folder = fixed_folder
        self.config = config
        self.registry = Registry(files, base)
        self.ssh_aliases = SshAliases(files, base)
        self.doubt: CcsyncError | None = None  # set if its client may be using another directory
        self.reload: Reload | None = None
        self.unchecked_ids: set[str] = set()  # the sessions whose changes were still on record after the last lease
        self._progress = progress
        self._file_cache = FileCache(cache)
        self._readers = contextlib.ExitStack()

    def new_reader(self, care: Care) -> Reader:
        reader = Reader(self.files, self._file_cache, self._progress, care)
        return self._readers.enter_context(contextlib.closing(reader))

    def close(self) -> None:
        """Ends its inventories, and saves what they have read. Its files stay open, so it can be scanned again."""
        self._readers.close()
        self.save_cache()

    def save_cache(self) -> None:
        self._file_cache.save()
