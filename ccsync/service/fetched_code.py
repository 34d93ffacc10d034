"""The snapshots whose objects have been fetched ahead, so that a session can open with its code while offline."""

import contextlib
from collections.abc import Iterator, Sequence

from ccsync.bundle.format import decode_entry, entry_for
from ccsync.bundle.stored_inventory import StoredInventory
from ccsync.cache import Table
from ccsync.endpoints.base import Endpoint
from ccsync.errors import Busy
from ccsync.files.streams import raising
from ccsync.kinds import kinds_by_name
from ccsync.kinds.code.plan import CodeStep
from ccsync.model.inventory import Advance, Content, Want
from ccsync.model.items import Item, Session
from ccsync.model.times import DAY
from ccsync.transfer.plan import Plan

_KEPT_SECONDS = 30 * DAY  # as long as their objects


def _table(remote: Endpoint) -> Table[bytes]:
    return remote.cache.table("fetched code", bytes)


def remember_fetched(remote: Endpoint, plan: Plan) -> None:
    fetched = [step.item for step in plan.steps if isinstance(step, CodeStep) and step.is_fetched]
    if fetched:
        _table(remote).remove_older(_KEPT_SECONDS)
        _table(remote).put_many({f"{code.id} {code.place.machine}": entry_for(code).json for code in fetched})


class FetchedCode(StoredInventory):
    """Stands in for the remote. `sessions` are this machine's own copies, which say whose code is wanted."""

    def __init__(self, remote: Endpoint, sessions: Sequence[Session]) -> None:
        super().__init__(remote.label)
        self._items: list[Item] = list(sessions)
        self._items += [decode_entry(data, kinds_by_name()).item for data in _table(remote).get_all().values()]

    def items(self) -> list[Item]:
        return self._items

    @contextlib.contextmanager
    def fetch(self, wants: Sequence[Want], advance: Advance = None) -> Iterator[list[Content]]:
        error = Busy(f"a part of it is only on {self.label}, which does not answer", "Run `ccsync pull` once it does.")
        yield [raising(error) for _ in wants]
