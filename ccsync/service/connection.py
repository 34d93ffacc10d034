"""A connection to the service's remote that lasts from one piece of work to the next. One thread uses it."""

import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.folder_store import LOCAL
from ccsync.errors import CcsyncError, Refused, Unreachable
from ccsync.profile import Profile
from ccsync.service.credentials import Credentials
from ccsync.service.folder import ServiceFolder
from ccsync.store.backend import Denied

T = TypeVar("T")


class Connection:
    def __init__(self, claude_dir: str, remote_name: str, credentials: Credentials) -> None:
        """An empty `remote_name` stands for the default."""
        self._claude_dir, self._remote_name, self._credentials = claude_dir, remote_name, credentials
        self._endpoints: Endpoints | None = None
        self._remote: Endpoint | None = None
        self._generation = 0
        self.label = remote_name or "the default remote"
        self.opened_at = self.used_at = 0.0

    @property
    def is_open(self) -> bool:
        return self._remote is not None

    def use(self, work: Callable[[Endpoint], T]) -> T:
        """Runs `work` on the remote. It runs again if only this connection, or these credentials, may be at fault."""
        while True:
            self._credentials.raise_if_refused()
            if self._generation != self._credentials.generation:
                self.close()
            was_open = self.is_open
            try:
                remote = self._remote or self._open()
                result = work(remote)
                remote.release()
                return result
            except Exception as error:
                self.close()
                if was_open and isinstance(error, Unreachable | Refused):
                    continue
                if isinstance(error, Refused | Denied) and self._credentials.try_others(self._generation):
                    continue
                if isinstance(error, Refused):
                    self._credentials.note_refusal(error)
                raise
            finally:
                self.used_at = time.time()

    def close(self) -> None:
        endpoints, self._endpoints, self._remote = self._endpoints, None, None
        if endpoints:
            with contextlib.suppress(CcsyncError, OSError):  # the connection may be what has failed
                endpoints.close()

    def _open(self) -> Endpoint:
        self._generation, self.opened_at = self._credentials.generation, time.time()
        self._endpoints = Endpoints(Profile(self._claude_dir))
        if not self._remote_name:
            refuse_lost_default(self._endpoints)
        self._remote = self._endpoints.find(self._remote_name or None)
        self.label = self._remote.label
        return self._remote


def refuse_lost_default(endpoints: Endpoints) -> None:
    installed = ServiceFolder(endpoints.profile.claude_dir).installed()
    if (
        installed
        and installed.had_default
        and not (endpoints.default or endpoints.profile.config.default_remote == LOCAL)
    ):
        raise CcsyncError("the config file no longer has the default remote that was in use", "Run `ccsync init`.")


class Backoff:
    """The growing pauses between tries that fail."""

    def __init__(self, first: float, longest: float) -> None:
        self._first, self._longest = first, longest
        self.failures = 0
        self._due = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @property
    def pause(self) -> float:
        return min(self._first * 2.0 ** min(self.failures - 1, 20), self._longest)

    def failed(self) -> None:
        self.failures += 1
        self._due = time.monotonic() + self.pause

    def try_now(self) -> None:
        self._due = 0

    def reset(self) -> None:
        self.failures, self._due = 0, 0
