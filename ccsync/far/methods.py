"""All that two ccsyncs can ask of each other. The near one is where the user gave the command."""

from msgspec import Struct

from ccsync.far.contents import Part
from ccsync.far.link import Method
from ccsync.far.wire import Failure
from ccsync.files.interface import Append, Completed, Move, Range, Stat
from ccsync.kinds.base import Effect
from ccsync.kinds.code.sender import Shared
from ccsync.model.inventory import Location
from ccsync.model.items import GitState
from ccsync.model.place import Place
from ccsync.model.presence import Presence
from ccsync.model.request import Request
from ccsync.model.results import Note, Outcome, Result
from ccsync.model.snapshots import Work

Handle = bytes
"""Names an item that has been offered. It is the hash of its description."""


class Offered(Struct, array_like=True, gc=False):
    """One item. A large description is sent only on request, since the other side may have it from an earlier run."""

    kind: str
    handle: Handle
    slot: str  # under which that side keeps it. The item's next description takes the same
    description: bytes = b""


class Opening(Struct):
    """Which config directory the far side is to work on, and what the user calls it."""

    base: Place
    url: str
    fixed_folder: str
    near: str  # the other machine's name
    cache_key: str
    log_level: int


class End(Struct, array_like=True):
    """A file of an offered item, from an offset on."""

    handle: Handle
    name: str
    start: int
    data: bytes


class Push(Struct):
    request: Request
    can_ask: bool
    offers: list[Offered]
    presence: Presence | None
    project_map: dict[str, str]
    git_states: list[tuple[Handle, GitState | None]]  # those that the far side would most likely ask for
    ends: list[End] = []  # likewise


class PushedStep(Struct, array_like=True):
    """What the near side needs of a step."""

    handle: Handle
    outcomes: tuple[Outcome, ...]
    effect: Effect
    dest_id: str


class Pushed(Struct):
    """A push as it turned out, or as a dry run plans it."""

    steps: list[PushedStep]
    result: Result
    already_queued: set[str] = set()  # only of a dry run
    matches: list[tuple[Place, str, str, str]] = []  # for the project map


class Piece(Struct, array_like=True):
    """A file to write, or the next part of one."""

    path: str
    data: bytes
    append: bool
    executable: bool
    mtime: float | None


class Run(Struct):
    """The arguments of `Files.run`."""

    command: list[str]
    environment: dict[str, str | None]
    feed: bytes
    seconds: float | None
    folder: str


_Failures = list[Failure | None]

# From near to far.
OPEN = Method[Opening, None]("notice")
PUSH = Method[Push, Pushed]("conversation")
SCAN = Method[bool, None]("post")  # whether transcripts are enough. What follows is about this inventory
LOCATIONS = Method[None, list[Location]]()
SESSIONS = Method[list[str] | None, list[Offered]]()
SHARED_SESSIONS = Method[list[str] | None, list[Offered]]()
OFFER = Method[tuple[Request, list[Handle]], list[Offered]]("conversation")
PRESENCES = Method[None, list[Presence]]()
REPORT_UNREADABLE = Method[None, None]("post")
SETTLE = Method[None, None]()  # is answered once all that was posted has been done

# To the side whose items travel.
DESCRIBE = Method[list[Handle], list[tuple[Handle, bytes]]]("stream")
FETCH = Method[list[tuple[Handle, str, int]], Part]("stream")
GIT_STATES = Method[list[Handle], list[GitState | None]]()
WITH_HASHES = Method[tuple[Handle, list[str]], Offered]()
SHARED_CODE = Method[tuple[Handle, list[str], list[Work]], Shared]()
PACK_CODE = Method[tuple[Handle, Work | None, list[str]], Offered]()
REMEMBER = Method[list[tuple[Handle, list[str] | None, GitState | None]], None]("post")

# From that side.
FINDINGS = Method[tuple[list[tuple[str, Failure, str]], list[Note]], None]("notice")

# From far to near.
IN_CURRENT_PROJECT = Method[list[Place], list[bool]]()
RECORD = Method[tuple[list[bytes], list[int]], None]()  # the journal's entries, and those that have saved bytes
CHOOSE = Method[tuple[str, list[str]], int]()
CONFIRM = Method[tuple[str, list[str]], bool]()
START_STAGE = Method[tuple[str, int], None]("notice")
ADVANCE = Method[int, None]("notice")
LOG = Method[tuple[int, str, str], None]("notice")

# From near to far, while it records.
SAVED_BYTES = Method[None, Part]("stream")

# From near to far, where there is no SFTP: the methods of `Files`.
LIST_FOLDERS = Method[list[str], list[tuple[dict[str, Stat], Failure | None]]]()
STAT = Method[tuple[list[str], bool], list[Stat | None]]()
RESOLVE = Method[list[str], list[str]]()
READ_LINK = Method[str, str | None]()
READ = Method[list[Range], Part]("stream")
WRITE = Method[list[Piece], _Failures]()
APPEND = Method[list[Append], _Failures]()
RESIZE = Method[tuple[str, int], None]()
RESIZE_SOON = Method[tuple[str, int], None]("notice")
RENAME = Method[list[Move], _Failures]()
LINK = Method[list[tuple[str, str]], _Failures]()
SET_PERMISSIONS = Method[list[tuple[str, int]], _Failures]()
REMOVE = Method[list[str], _Failures]()
MAKE_FOLDERS = Method[list[str], list[tuple[str, bool | Failure]]]()
REMOVE_EMPTY_FOLDERS = Method[list[str], None]()
FLUSH = Method[list[str], None]()
RUN = Method[Run, Completed | None]()
TEMPORARY_FOLDER = Method[None, str]()
