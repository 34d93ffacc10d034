"""Keeps two ccsync runs from writing to one config directory at once, from whichever machines they were started.

A run creates a file of its own in the `ccsync` folder there, and holds the lease if no other run has one. It touches
the file every few seconds. A file that has not been touched for EXPIRY_SECONDS is a dead run's, and is removed. Only
mtimes from that one file system are compared, so no two clocks have to agree.
"""

import contextlib
import logging
import random
import re
import secrets
import threading
import time

from ccsync.errors import CcsyncError, to_user_error
from ccsync.files.interface import Files, Write, raise_first
from ccsync.files.locks import MAY_BE_ASKING, StillBusy
from ccsync.files.streams import from_bytes
from ccsync.model.place import join, style_of

log = logging.getLogger(__name__)

EXPIRY_SECONDS = 20
_RENEWAL_SECONDS = 3
_NAME = re.compile(r"lease-(?P<owner>[0-9a-f]+)-[0-9a-f]+")


class LeaseLost(CcsyncError):
    """This run stood still for so long that another has taken its place."""


class Lease:
    def __init__(self, files: Files, folder: str, machine: str, owner: str) -> None:
        """The caller must know that no other run with this `owner` is alive: such a lease is removed at once."""
        self._files, self._folder, self._machine, self._owner = files, folder, machine, owner
        self._name = f"lease-{owner}-{secrets.token_hex(4)}"
        self._path = self._path_of(self._name)
        self._made_folders: list[str] = []
        self.other_files: list[str] = []  # the names in its folder, once it is held
        self._renewals = 0
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def acquire(self, seconds: float) -> None:
        """Waits at most `seconds` for the lease."""
        deadline, has_said_so = time.monotonic() + seconds, False
        while True:
            try:
                names = self._try_once()
            except OSError as error:
                told = to_user_error(error)
                message = f"cannot write to {self._folder} on {self._machine}: {error.strerror or told.message}"
                raise CcsyncError(message, told.hint) from None
            if names is not None:
                self.other_files = names
                self._renewer.start()
                return
            if time.monotonic() >= deadline:
                raise StillBusy(f" that writes to {self._machine}")
            if not has_said_so:
                log.info("Waiting for another ccsync run to finish writing to %s. %s", self._machine, MAY_BE_ASKING)
                has_said_so = True
            time.sleep(random.SystemRandom().uniform(0.1, 0.6))  # two runs that met must not meet again

    def confirm(self) -> None:
        """Renews the lease now, or raises if it has been lost."""
        try:
            self._files.resize(self._path, self._next_size())
        except FileNotFoundError:
            raise LeaseLost(
                f"this run was paused, and another has written to {self._machine} since",
                "Run the command again to finish the job.",
            ) from None

    def release(self) -> None:
        """Never fails: a lease that cannot be removed expires."""
        self._released.set()
        if self._renewer.is_alive():
            self._renewer.join()
        with contextlib.suppress(CcsyncError):
            self._files.remove([self._path])
            if not (self._files.remote and self.other_files):  # then it would cost a round trip for nothing
                self._files.remove_empty_folders([self._folder, *self._made_folders])

    def _try_once(self) -> list[str] | None:
        """Returns None if another run is there too."""
        if not self._create():
            return None
        (listing,) = self._files.list_folders([self._folder])
        if isinstance(listing, OSError):
            raise listing
        own = listing.pop(self._name, None)
        if own is None:
            return None
        dead, is_taken = [], False
        for name, stat in listing.items():
            if match := _NAME.fullmatch(name):
                # One from the future is dead too: the clock has been set back.
                if match["owner"] == self._owner or abs(own.mtime - stat.mtime) > EXPIRY_SECONDS:
                    dead.append(self._path_of(name))
                else:
                    is_taken = True
        raise_first(self._files.remove([*dead, self._path] if is_taken else dead))
        return None if is_taken else [name for name in listing if not _NAME.fullmatch(name)]

    def _create(self) -> bool:
        """Returns False if a run that was just ending removed the empty folder under this one."""
        write = Write(self._path, from_bytes(b""))
        (failure,) = self._files.write([write])
        if isinstance(failure, FileNotFoundError):
            self._files.remove_empty_folders([self._folder])  # so that it is not remembered as existing
            made = self._files.make_folders([self._folder])
            raise_first([result for result in made.values() if isinstance(result, OSError)])
            self._made_folders += [folder for folder, is_new in made.items() if is_new]
            (failure,) = self._files.write([write])
        if isinstance(failure, FileNotFoundError):
            return False
        raise_first([failure])
        return True

    def _keep_renewing(self) -> None:
        while not self._released.wait(_RENEWAL_SECONDS):
            self._files.resize_soon(self._path, self._next_size())

    def _next_size(self) -> int:
        """Only a change of size is sure to move the mtime."""
        self._renewals += 1
        return self._renewals

    def _path_of(self, name: str) -> str:
        return join(style_of(self._files.windows), self._folder, name)
