"""What an endpoint is."""

import contextlib
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from ccsync.arguments import Moment
from ccsync.cache import Cache
from ccsync.config import RemoteConfig
from ccsync.endpoints.receipts import Fault, Receipts
from ccsync.errors import CcsyncError, UsageError
from ccsync.files.locks import locked
from ccsync.files.private import name_for
from ccsync.git.identity import without_credentials
from ccsync.legacy import remove_old_caches
from ccsync.machine.journal import Journal
from ccsync.model.inventory import Inventory
from ccsync.model.items import Session
from ccsync.model.presence import Presence
from ccsync.model.request import Request, UserInterface
from ccsync.model.stamps import Stamps
from ccsync.profile import Profile

if TYPE_CHECKING:
    from ccsync.transfer.earlier import EarlierState
    from ccsync.transfer.plan import Destination

_BROKEN_PASSWORD = re.compile(r"[^/?#@:\[]+:(?!\d*/|:)[^/?#@]*[/?#].*@")


class NoEarlierStates(UsageError):
    """The endpoint has only the present state of each session."""


class Usage(NamedTuple):
    """An endpoint's line in the help of `remote add`."""

    url: str
    meaning: str


class Glance(NamedTuple):
    """What an endpoint has of some sessions."""

    copies: Sequence[Session] = ()  # of those, and of every fork
    presences: Sequence[Presence] = ()


class Endpoint(contextlib.ExitStack, ABC):
    """A place that holds items. It connects when it is first used, and disconnects when it is closed.

    A new one is a subclass of `StoreEndpoint` or `MachineEndpoint`, and a line in `SCHEMES`. Every command imports
    these classes, so each imports what is slow to load only in the method that needs it.
    """

    usage: ClassVar[Usage]
    own_settings: ClassVar[tuple[str, ...]] = ()  # the keys of a remote's config that only this sort takes
    is_store: ClassVar[bool] = False  # it is a backup, and not a place where Claude Code runs
    can_carry_code: ClassVar[bool] = True
    poll_seconds: ClassVar[tuple[float, float]] = (1, 2)  # between the service's looks: while in use, and while idle

    def __init__(self, name: str, url: str, settings: RemoteConfig, profile: Profile, ui: UserInterface) -> None:
        """`name` is empty unless the config file has it."""
        super().__init__()
        self.name = name
        self.url = url
        self.settings = settings
        self.profile = profile
        self.ui = ui
        self.doubt: CcsyncError | None = None  # what connecting has warned of
        self.pushed_versions: deque[str] = deque(maxlen=2000)  # lately stored from here, so not worth a pull

    # Its names

    @classmethod
    def normal_url(cls, url: str) -> str:
        """Returns the one spelling of a URL of this sort. Raises UsageError for one that cannot be right."""
        scheme, _, rest = url.partition("://")
        if _BROKEN_PASSWORD.match(rest):  # a library's error would quote it as a port
            raise UsageError("that URL has a password with /, ? or # in it", "Write those as %2F, %3F and %23.")
        return f"{scheme}://{rest.rstrip('/')}"

    @classmethod
    def is_relative(cls, url: str) -> bool:
        """Whether the URL means something else in another directory, and so cannot stand in the config file."""
        return False

    @property
    def label(self) -> str:
        """What messages call it."""
        return self.name or without_credentials(self.url)

    @property
    def as_argument(self) -> str:
        """What a command that is shown to the user calls it. A password is left for them to fill in."""
        return self.name or without_password(self.url)

    @property
    def key(self) -> str:
        """Names the files that this machine keeps for it."""
        return name_for(self.url, self.settings.endpoint)

    @property
    def cache(self) -> Cache:
        return Cache.of(self.profile.claude_dir, self.key)

    @property
    def receipts(self) -> Receipts:
        return Receipts(self.cache)

    @property
    def purge_mark(self) -> Path:
        """A file that is there while a purge has yet to reach it. The cache would not do, since a purge erases that."""
        return self.profile.state / f"purge-{self.key}"

    # Transfers

    @property
    def is_private(self) -> bool:
        """Whether nobody else can read what is sent to it."""
        return True

    @abstractmethod
    def scan(self, *, transcripts_only: bool = False) -> Inventory:
        """Returns what it holds now. With `transcripts_only`, sessions may lack their other files, to save time."""

    def begin_to_connect(self) -> None:
        """Sets going what is mostly waiting, such as a login, so that this machine is read meanwhile."""

    def prepare(self, request: Request, *, may_create: bool) -> None:
        """Asks what has to be asked before a push begins, since a progress bar would hide the question."""

    @abstractmethod
    def receiving(
        self, request: Request, journal: Journal, presence: Presence | None
    ) -> contextlib.AbstractContextManager["Destination[Any]"]:
        """Gives what plans and applies a transfer to it. `presence` is what is open on this machine."""

    def lock_pushes(self) -> None:
        """Keeps other runs here from pushing to it until it is closed. Other endpoints are not held up."""
        self.enter_context(self.pushes_locked())

    def pushes_locked(self) -> contextlib.AbstractContextManager[None]:
        return locked(self.profile.state / f"push-{self.key}.lock")

    def earlier_state(self, session_name: str, at: Moment) -> "EarlierState":
        """Returns a session as it was at a time, or in a version."""
        raise NoEarlierStates(f"{self.label} is a machine, and has no earlier states", "Only a store keeps those.")

    def removed(self, names: Sequence[str] = ()) -> list[Inventory]:
        """Returns what it still has of the sessions that `rm` has taken, at least of those that `names` may mean."""
        return []

    # For the service, which keeps it open

    def stamps(self) -> Stamps:
        """Looks for changes at the least cost. It returns the same object for as long as there are none."""
        raise UsageError(f"{self.label} cannot be watched", "Name a store or a machine.")

    def glance(self, ids: Collection[str]) -> Glance:
        """Returns what tells whether these sessions have gone on there."""
        return Glance()

    def release(self) -> None:
        """Lets go of what it has read, and stays connected. The next use sees it as it is then."""

    # Looking after it

    @abstractmethod
    def check(self) -> list[Fault]:
        """Connects, and returns what is wrong with it. Raises if it cannot be reached."""

    def way(self) -> str:
        """Returns how it is reached and why, if there is more than one way. It connects to find out."""
        return ""

    def machines(self) -> list[Presence]:
        """Returns the last word of each machine that pushes to it."""
        return []

    def leave_word(self, presence: Presence) -> None:
        """Tells the other machines of this one, and pushes nothing. Only a store takes that."""

    def retire(self, machine: str) -> bool:
        """Takes the machines of this name off that list, until they push again. Returns whether there was one."""
        return False

    def try_out(self) -> None:
        """Raises now if pushes in the background could not work. A mistyped name would pass for an SSH host."""
        if not self.name:
            self.scan()

    def check_forgettable(self) -> None:
        """Raises if `forget` would cost something that cannot be had again."""

    def forget(self) -> None:
        """Deletes all that this machine keeps of it. The cache has titles and prompts."""
        self.close()  # which may write to the cache
        self.cache.delete()
        remove_old_caches()


def without_password(url: str) -> str:
    return re.sub(r"(://[^/:@]*):[^/]*@", r"\1:PASSWORD@", url)
