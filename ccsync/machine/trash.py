"""What a deletion elsewhere, or `ccsync rm`, has taken off a machine. It stays in the state folder for a while."""

import contextlib
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

from ccsync.errors import CcsyncError, ItemError
from ccsync.files.interface import Files, Range, remove_tree
from ccsync.files.private import cache_folder
from ccsync.files.spool import Spool
from ccsync.model.inventory import Progress
from ccsync.model.place import Place, join
from ccsync.model.removals import KEPT_DAYS
from ccsync.model.times import DAY

if TYPE_CHECKING:
    from ccsync.bundle.bundle_file import BundleInventory
    from ccsync.bundle.format import Kinds

TRASH = "removed"
BUNDLE = ".ccsync"  # ends the name of a removed session
_NAME = "%Y-%m-%d-%H%M%S"


class Trash:
    """It has one folder for each run, named for its time."""

    def __init__(self, files: Files, base: Place) -> None:
        self._files, self._style = files, base.style
        self.folder = join(base.style, base.config_dir, "ccsync", TRASH)

    def new_path(self, name: str) -> str:
        return join(self._style, self.folder, time.strftime(_NAME, time.gmtime()), name)

    def sessions(self) -> dict[str, list[str]]:
        """Returns the paths of the removed sessions' bundles by id, the newest first."""
        found: dict[str, list[str]] = {}
        runs = self._runs()[::-1]
        for run, listing in zip(runs, self._files.list_folders(runs), strict=True):
            for name in () if isinstance(listing, OSError) else listing:
                if name.endswith(BUNDLE):
                    found.setdefault(name.removesuffix(BUNDLE), []).append(join(self._style, run, name))
        return found

    def open(self, path: str, kinds: "Kinds", progress: Progress) -> "BundleInventory":
        """Returns one of its bundles, which the caller closes."""
        from ccsync.bundle.bundle_file import BundleInventory

        with tempfile.TemporaryDirectory(dir=cache_folder()) as folder, Spool() as spool:
            (stat,), copy = self._files.stat([path]), Path(folder, "bundle")
            with copy.open("wb") as file:
                file.writelines(self._files.fetch([Range(path, 0, stat.size if stat else 0)], spool)[0]())
            try:
                return BundleInventory(copy, kinds, lambda: "", (), progress)
            except CcsyncError as error:
                raise ItemError(error.message.replace(str(copy), path)) from None

    def expire(self) -> None:
        oldest = join(self._style, self.folder, time.strftime(_NAME, time.gmtime(time.time() - KEPT_DAYS * DAY)))
        with contextlib.suppress(OSError):  # the next run tries again
            for run in self._runs():
                if run < oldest:
                    remove_tree(self._files, run)
                    self._files.remove_empty_folders([self.folder])

    def _runs(self) -> list[str]:
        (listing,) = self._files.list_folders([self.folder])
        names = [] if isinstance(listing, OSError) else [name for name, stat in listing.items() if stat.kind == "dir"]
        return [join(self._style, self.folder, name) for name in sorted(names)]
