"""This machine's work, and how much of it is missing where."""

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec import Struct

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.receipts import Contact
from ccsync.health.holdings import Holdings
from ccsync.machine.inventory import MachineInventory
from ccsync.model.heads import best_first
from ccsync.model.results import as_datetime


class Backup(Struct, frozen=True):
    """Whether a remote has all of this machine's work. Its fields are the JSON output."""

    remote: str
    is_complete: bool | None  # None if the two have never been compared
    sessions: int  # here, without those that are left out
    missing: int  # sessions of which it lacks something
    missing_items: int  # sets of memory or set-up files
    elsewhere: int  # of the missing sessions, those that another store or machine has
    unreadable: int  # files and folders here, of which nothing can be said
    since: datetime | None  # of the oldest work that is missing
    left_out: int  # sessions that are excluded, or that the store was told to forget
    last_contact: datetime | None
    is_usable: bool  # if not, all this is as it was at the last contact


class Work:
    """The sessions that ought to be in a backup."""

    def __init__(self, here: MachineInventory) -> None:
        sessions = [copies[0] for copies in best_first(here.sessions()).values() if copies[0].has_prompt]
        excluded = here.exclusions.among(session.place for session in sessions)
        self.here = here
        self.sessions = [session for session in sessions if session.place not in excluded]
        self._excluded = len(sessions) - len(self.sessions)
        self._arrived = here.sync_state.turns_from_elsewhere(here.base)

    def backup_in(self, remote: Endpoint, holdings: Holdings | None, nowhere: Collection[str], unread: int) -> Backup:
        holdings = holdings or Holdings(Contact(), {})
        contact = holdings.contact
        missing = holdings.missing(self.sessions, self._arrived) if contact.knows_all else {}
        times = [*missing.values(), *holdings.other_missing]
        left_out = sum(each.id in holdings.items and holdings.items[each.id].is_left_out for each in self.sessions)
        return Backup(
            remote=remote.label,
            is_complete=not (times or unread) if contact.knows_all else None,
            sessions=len(self.sessions) - left_out,
            missing=len(missing),
            missing_items=len(holdings.other_missing),
            elsewhere=len(missing.keys() - set(nowhere)),
            unreadable=unread,
            since=as_datetime(min(times)) if times else None,
            left_out=self._excluded + left_out,
            last_contact=as_datetime(contact.time) if contact.time else None,
            is_usable=contact.failure is None,
        )

    def nowhere(self, copies: Sequence[Holdings], *, counts_arrivals: bool) -> dict[str, float]:
        """Returns since when each session has had something that is in none of these, by its id.

        With `counts_arrivals`, a session that has come from another machine as it is counts as being there.
        """
        sessions = self.sessions
        if counts_arrivals:
            sessions = [each for each in sessions if each.outline.turn_id(each.outline.turns - 1) not in self._arrived]
        missing = [each.missing(sessions, self._arrived) for each in copies]
        ids = {each.id for each in sessions}.intersection(*missing)
        return {session_id: max((each[session_id] for each in missing), default=0) for session_id in ids}
