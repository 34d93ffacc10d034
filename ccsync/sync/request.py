"""What the user asked for, apart from the two ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ccsync.model.endpoint import Progress
from ccsync.model.items import Topic
from ccsync.model.place import Place

Maps = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Scope:
    """Which sessions. With none named and no `everything`: those of the project at `here`."""

    here: Place
    names: Sequence[str] = ()
    everything: bool = False
    exclude: Sequence[str] = ()
    since: float = 0
    ids: Sequence[str] = ()  # chosen by ccsync rather than named by the user


@dataclass(frozen=True)
class Routing:
    """What decides where a project goes."""

    to: str = ""
    maps: Maps = ()
    configured_maps: Maps = ()
    anywhere: bool = False  # also to a folder that does not exist yet


@dataclass(frozen=True)
class Terminal:
    """How to ask the user. Where nobody can answer, there is none."""

    choose: Callable[[str, Sequence[str]], int]
    confirm: Callable[[str, Sequence[str]], bool]


@dataclass(frozen=True)
class Request:
    scope: Scope
    progress: Progress
    routing: Routing = field(default_factory=Routing)
    terminal: Terminal | None = None
    code: bool = False  # asked for on the command line, so a project that has none is worth a line
    code_if_any: bool = False  # the remote's setting
    setup: bool = False
    dry_run: bool = False
    allow_secrets: bool = False
    revive: bool = True  # False for `sync`: it creates no session that cleanup would take again
    wanted: Sequence[str] = ()  # ids that come even so

    @property
    def with_code(self) -> bool:
        return self.code or self.code_if_any

    @property
    def topics(self) -> list[Topic]:
        return ["memory", "setup", "project-setup"] if self.setup else ["memory"]
