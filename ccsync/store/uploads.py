"""This machine's record of what it has uploaded and not yet logged, by which a push that was stopped goes on.

It is a cache: without it, those objects are sent again, and `prune` adopts or marks the first ones.
"""

import shutil
import threading
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from ccsync.bundle.manifest import Manifest
from ccsync.files.private import load_cached, save_cached
from ccsync.store.backend import new_name
from ccsync.store.versions import Part, Version


class Upload(Struct):
    """One bundle, as far as it has been sent."""

    manifest: Manifest
    parts: list[Part] = []
    plain_hashes: list[str] = []  # of each part before encryption, which gives other bytes every time

    @property
    def id(self) -> str:
        return self.manifest.parts[0]

    @property
    def item_id(self) -> str:
        return self.manifest.items[0].item.id

    def version(self) -> Version:
        return Version(self.parts, self.manifest.time, self.manifest.items[0], self.manifest.base)


class UploadRecord:
    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self.uploads: dict[str, Upload] = {}
        self.arrived: set[Part] = set()  # parts of the earlier uploads that are known to be in the store

    def load(self) -> None:
        for path in self._folder.glob("[0-9a-f]*"):
            for upload in load_cached(path, list[Upload]) or ():
                if len(upload.parts) >= len(self.uploads.get(upload.id, upload).parts):
                    self.uploads[upload.id] = upload

    def note(self, uploads: list[Upload]) -> None:
        """Call it before their parts are sent: a part may arrive though its answer does not."""
        with self._lock:
            self.uploads.update((upload.id, upload) for upload in uploads)
        save_cached(self._folder / new_name(), uploads)

    def resumable(self, manifest: Manifest) -> Upload | None:
        """Returns an earlier upload of the same bundle, if some part of it has arrived."""
        if not self.arrived:
            return None
        with self._lock:
            begun = [upload for upload in self.uploads.values() if self.arrived.intersection(upload.parts)]
        same = (each for each in begun if (each.manifest.items, each.manifest.base) == (manifest.items, manifest.base))
        return next(same, None)

    def keep_only(self, uploads: Iterable[Upload]) -> None:
        self.uploads = {}
        shutil.rmtree(self._folder, ignore_errors=True)
        if kept := list(uploads):
            self.note(kept)
