"""What the user asked for, apart from the two ends, and how a run talks to the user."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from ccsync.errors import CcsyncError
from ccsync.model.items import Item, Session
from ccsync.model.place import Place, Style
from ccsync.model.results import Result
from ccsync.model.text import shell_line

Maps = Sequence[tuple[str, str]]
Answer = Literal["skip", "merge", "mine", "theirs"]
"""What to do where incoming code collides with a checkout's own."""


class UserInterface:
    """Shows progress and asks questions. This one shows nothing and cannot ask; the command line overrides it."""

    can_ask = False
    can_make_passphrase = False  # then `secret` gives a new one, also where it cannot ask

    def start(self, label: str, total: int) -> None:
        """Begins a stage of about `total` bytes."""

    def advance(self, size: int) -> None:
        """Counts bytes of the current stage. Several threads may call it."""

    def pulled(self, result: Result) -> None:
        """Is given the first half of a `sync` or `resume` at once, so that a later failure cannot hide it."""

    def choose(self, question: str, options: Sequence[str]) -> int:
        """Returns the index of the user's choice."""
        raise CcsyncError(f"nobody is there to answer: {question}")

    def confirm(self, question: str, details: Sequence[str]) -> bool:
        return False

    def secret(self, question: str, *, twice: bool) -> str:
        """Asks for a passphrase."""
        raise CcsyncError(f"nobody is there to answer: {question}")


class Scope(Struct, frozen=True):
    """Which sessions. With none named and no `everything`: those of the project at `here`."""

    here: Place
    names: Sequence[str] = ()
    everything: bool = False
    exclude: Sequence[str] = ()
    since: float = 0
    ids: Sequence[str] = ()  # chosen by ccsync rather than named by the user
    asked_for: Sequence[str] = ()  # those of them that the user has chosen all the same, as with `resume`
    without_sessions: bool = False  # of `everything`, only what goes with the sessions

    def is_named(self, session: Item) -> bool:
        """Whether the user has asked for this one of the selected sessions, so that `exclude` does not hold for it."""
        return bool(self.names) or session.id in self.asked_for

    @property
    def is_current_project(self) -> bool:
        return not (self.names or self.ids or self.everything)

    @property
    def has_every_session(self) -> bool:
        return self.everything and not (self.ids or self.without_sessions)


class Routing(Struct, frozen=True):
    """What decides where a project goes."""

    to: str = ""
    maps: Maps = ()
    configured_maps: Maps = ()
    anywhere: bool = False  # also to a folder that does not exist yet


class Command(Enum):
    """A command that makes a transfer, with the word that is typed for it."""

    PUSH = "push"
    PULL = "pull"
    SYNC = "sync"
    PACK = "pack"
    UNPACK = "unpack"
    SCAN = "scan"


class Rerun(Struct, frozen=True):
    """The command line of a run, for the hints that say how to repeat it."""

    command: Command | None = None
    where: str = ""  # the remote or the file
    sessions: Sequence[str] = ()
    everything: bool = False
    options: Sequence[str] = ()
    style: Style = "posix"

    @property
    def can_name_sessions(self) -> bool:
        return self.command not in (Command.PACK, Command.UNPACK, Command.SCAN)

    @property
    def can_clone(self) -> bool:
        return self.command is not Command.SYNC

    def line(self) -> str:
        return self.adding()

    def adding(self, *options: str) -> str:
        words = [self.command.value] if self.command else []
        if self.where:
            words.append(self.where)
        if self.everything:
            words.append("--all")
        return shell_line(self.style, "ccsync", *words, *self.sessions, *options, *self.options)

    def answering(self, answer: str) -> str:
        return self.adding("--on-code-conflict", answer) if answer else self.line()

    def one_way(self, half: Command) -> "Rerun":
        """Returns one half of a `sync`. Any other command stays as it is."""
        return replace(self, command=half) if self.command is Command.SYNC else self

    def for_project(self, answer: str = "") -> str:
        """Returns the line with no session named."""
        return replace(self, sessions=()).answering(answer)

    def for_session(self, session_id: str, answer: str = "") -> str:
        command = self.one_way(Command.PULL).command or Command.PULL
        return replace(self, command=command, sessions=[session_id], everything=False).answering(answer)


class CodeOptions(Struct, frozen=True):
    """Whether a project's code travels, and how."""

    asked_for: bool = False  # on the command line, so a project that has none is worth a line
    if_any: bool = False  # the remote's setting
    on_conflict: Answer | None = None  # None asks, where there is a terminal
    carry: Sequence[str] = ()  # the config's patterns of ignored files that go with the code
    keeps_branches: bool = False  # for `sync` and the background: no checkout switches
    only_fetch: bool = False  # into the cache. No checkout changes, though a worktree may be made

    @property
    def travels(self) -> bool:
        return self.asked_for or self.if_any

    @property
    def changes_checkouts(self) -> bool:
        return self.travels and not self.only_fetch


class SessionOptions(Struct, frozen=True):
    """How sessions arrive on a machine."""

    revive: bool = True  # False for `sync`: it creates no session that cleanup would take again
    wanted: Sequence[str] = ()  # ids that come even so
    may_queue: bool = True  # turns for a session that is open go to its machine's inbox, if the service runs there
    earlier_name: str = ""  # for an earlier state: what it is called if it has to be a session of its own


class Request(Struct, frozen=True):
    """One transfer's options."""

    scope: Scope
    ui: UserInterface = field(default_factory=UserInterface)
    routing: Routing = field(default_factory=Routing)
    code: CodeOptions = field(default_factory=CodeOptions)
    sessions: SessionOptions = field(default_factory=SessionOptions)
    rerun: Rerun = field(default_factory=Rerun)
    timeout: float = 60

    # What else travels
    personal: bool = True  # memory and typed prompts. A bundle is for others, so there it takes --setup
    setup: bool = False
    has_setup_always: bool = False  # by the remote's setting, and not by --setup
    hooks_remote: str = ""  # what ccsync's hooks would push to, if the source has them and this machine has not

    # What the user allows
    dry_run: bool = False
    clone: bool = False
    yes: bool = False  # consent to all that would run by itself
    allow_secrets: bool = False
    delete_missing: bool = False  # what is held was meant: on this machine, or for a pull on the other one

    # The circumstances
    is_private: bool = True  # what leaves goes over SSH, or is encrypted
    is_from_bundle: bool = False  # which may be a stranger's
    in_background: bool = False  # nobody is watching, so nothing is asked, and no checkout loses changes

    @property
    def is_of_a_turn(self) -> bool:
        """Whether the service transfers a few sessions, as after a turn. What else has changed goes by itself."""
        return self.in_background and not self.scope.everything

    @property
    def sets_up(self) -> bool:
        """Whether it sets a machine up, rather than keeping one in step."""
        return (
            self.setup and not (self.has_setup_always or self.delete_missing) and self.rerun.command is not Command.SYNC
        )

    def confirms_losses(self, *, is_here: bool) -> bool:
        """Whether --delete-missing counts for one end of the transfer: for a pull the other one, or else this one."""
        return self.delete_missing and is_here != (self.rerun.command is Command.PULL)

    @property
    def is_with_bundle(self) -> bool:
        """Whether a bundle file is at either end. That may be a stranger's, so it deletes and corrects nothing."""
        return self.rerun.command in (Command.PACK, Command.UNPACK, Command.SCAN)


class Selection(Struct, frozen=True):
    """The sessions that a transfer is about. Each kind finds its own items from these."""

    request: Request
    sessions: Sequence[Session]  # every copy that the source has
    wants_project: Callable[[Place], bool]  # for items that belong to a project rather than to a session
    in_current_project: Callable[[Sequence[Place]], list[bool]] = lambda places: [False] * len(places)

    @property
    def is_about_something(self) -> bool:
        """Whether the items that belong to no project go along."""
        return bool(self.sessions) or self.request.scope.everything or self.request.setup


class Match(Struct, frozen=True):
    """Where a project of the source is at the destination."""

    place: Place
    root: str = ""  # what stands for the source's root
    ordered: bool = False  # by --to or --map, which also move a copy that is somewhere else
    missing: bool = False  # the folder does not exist yet
