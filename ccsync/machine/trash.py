"""What a deletion elsewhere, or `ccsync rm`, has taken off a machine. It stays in the state folder for a while."""

import contextlib
import time

from ccsync.files.interface import Files, remove_tree
from ccsync.model.place import Place, join
from ccsync.model.removals import KEPT_DAYS
from ccsync.model.times import DAY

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
