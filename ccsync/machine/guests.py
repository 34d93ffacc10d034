"""The sessions that a machine has been handed. Any machine may take one back, so that is noted where it runs."""

from ccsync.files.interface import Files, Write, raise_first, read_small
from ccsync.files.streams import from_bytes
from ccsync.machine.sync_state import state_folder_in
from ccsync.model.names import is_id
from ccsync.model.place import Place, join


class Guests:
    """Each has a file, which names its folder, until it is taken back."""

    def __init__(self, files: Files, base: Place) -> None:
        self._files, self._style = files, base.style
        self._folder = join(base.style, state_folder_in(base), "handed-here")

    def folders(self) -> dict[str, str]:
        """Returns the folder of each, by its id."""
        (listing,) = self._files.list_folders([self._folder])
        if isinstance(listing, OSError):
            raise listing
        ids = list(filter(is_id, listing))
        found = read_small(self._files, list(map(self._path, ids)))
        return {each: (data or b"").decode("utf-8", "surrogateescape") for each, data in zip(ids, found, strict=True)}

    def add(self, session_id: str, folder: str) -> None:
        self.remove(session_id)
        self._files.make_folders([self._folder])
        content = from_bytes(folder.encode("utf-8", "surrogateescape"))
        raise_first(self._files.write([Write(self._path(session_id), content)]))

    def remove(self, session_id: str) -> None:
        raise_first(self._files.remove([self._path(session_id)]))

    def _path(self, session_id: str) -> str:
        return join(self._style, self._folder, session_id)
