"""A machine that is logged in to while the source is being read."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ccsync.model.endpoint import Source
from ccsync.model.request import Request
from ccsync.model.results import Result
from ccsync.transfer.gate import Offer
from ccsync.transfer.plan import Destination, Plan


class Connecting:
    """Implements `Destination` by one that is made only when it is opened."""

    is_private = True

    def __init__(self, label: str, connect: Callable[[], Destination[Any]]) -> None:
        self.label, self._connect = label, connect

    @contextlib.contextmanager
    def opened(self, request: Request) -> Iterator[None]:
        self._destination = self._connect()
        self.label = self._destination.label
        with self._destination.opened(request):
            yield

    def plan(self, source: Source, offers: Sequence[Offer], request: Request) -> Plan:
        plan: Plan = self._destination.plan(source, offers, request)
        return plan

    def apply(self, plan: Plan) -> Plan:
        applied: Plan = self._destination.apply(plan)
        return applied

    def report(self, plan: Plan) -> Result:
        return self._destination.report(plan)
