"""`store.json`, which has the number of a store's format."""

import contextlib
import logging
from collections.abc import Collection, Iterator

import msgspec

from ccsync.bundle.format import FORMAT, NewerFormat, format_of
from ccsync.errors import CcsyncError
from ccsync.model.text import names_text
from ccsync.store.backend import Backend, get_or_raise

log = logging.getLogger(__name__)

_NAME = "store.json"


class Marker:
    """Reads and raises the number. `machine` is this machine's name."""

    def __init__(self, backend: Backend, label: str, machine: str) -> None:
        self._backend = backend
        self._label = label
        self.machine = machine
        self._is_reported = False
        self.format: int | None = None  # None where there is no such file
        self.notice = ""  # once this run has raised the number: which machines must upgrade

    def read(self) -> None:
        """Raises if the store is a later release's."""
        (data,) = get_or_raise(self._backend, [_NAME])
        try:
            self.format = None if data is None else format_of(data)
        except ValueError:
            hint = "Check the URL. If that is right, delete the file, and `ccsync remote add` writes it again."
            raise CcsyncError(f"{_NAME} in {self._label} is damaged, or is not a ccsync store's", hint) from None
        except NewerFormat as error:
            raise self.refusal(error) from None

    def refusal(self, error: NewerFormat) -> CcsyncError:
        """Returns the error that ends a run which has met a later release's object in the store."""
        return CcsyncError(f"{self._label} {error.message}", error.hint)

    def write(self) -> None:
        data = msgspec.json.format(msgspec.json.encode({"format": FORMAT}), indent=0)
        self._backend.put([(_NAME, data + b"\n")])
        self.format = FORMAT

    def raise_format(self, machines: Collection[str]) -> None:
        """Gives the store today's number, and says which of its machines are shut out until they upgrade."""
        is_new = self.format is None and not machines
        self.write()
        if is_new:
            return
        others = set(machines) - {self.machine, ""}
        where = "any other machine that uses it"
        if others:
            where = f"{names_text(others, limit=len(others))}, and on {where}"
        self.notice = f"{self._label} now has format {FORMAT}, which an older ccsync refuses. Upgrade it on {where}."
        if not self._is_reported:
            self._warn()

    @contextlib.contextmanager
    def reported(self) -> Iterator[None]:
        """Logs no warning in the block, since the caller puts `notice` into a report. If the block fails, it does."""
        self._is_reported = True
        try:
            yield
        except BaseException:
            if self.notice:
                self._warn()
            raise
        finally:
            self._is_reported = False

    def _warn(self) -> None:
        log.warning("%s", self.notice, extra={"topic": "format"})
