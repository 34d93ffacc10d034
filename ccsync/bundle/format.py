"""How an item is written in a manifest and in a store's log.

These types are the format. A change to them, or a new kind, that a release could misread needs a higher FORMAT.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Protocol

import msgspec
from msgspec import Meta, Raw, Struct

from ccsync import legacy
from ccsync.errors import ItemError
from ccsync.model import limits
from ccsync.model.items import File, Item
from ccsync.model.names import TRANSCRIPT, is_id, is_transcript
from ccsync.model.outline import NUMBER
from ccsync.model.place import Place, is_direct_path

FORMAT = 4  # of all that is written. `legacy.py` has what differs in the earlier ones


class BadBundle(ItemError):
    """A bundle cannot be read. The message continues a sentence that begins with the bundle's name."""


class NewerFormat(BadBundle):
    """A later release has written it."""

    def __init__(self, number: int) -> None:
        super().__init__(f"has format {number}, which this ccsync cannot read", "Upgrade ccsync.")


class _Numbered(Struct):
    format: int


def format_of(data: bytes) -> int:
    """Returns the `format` of a JSON object of any shape. Raises NewerFormat, or ValueError if it has none."""
    number = msgspec.json.decode(data, type=_Numbered).format
    if number > FORMAT:
        raise NewerFormat(number)
    return number


class _KeyLineage(Struct, omit_defaults=True):
    marks: tuple[str, ...] = ()
    stamps: dict[str, tuple[tuple[int, int], ...]] = {}
    form: str = ""


class _Lineage(_KeyLineage, omit_defaults=True):
    keys: dict[str, _KeyLineage] = {}


class _Outline(Struct, omit_defaults=True, gc=False):
    ids: bytes = b""
    times: bytes = b""
    ends: bytes = b""
    tail: tuple[tuple[bytes, int], ...] = ()
    ending: Literal["newline", "open", "torn"] = "newline"
    names: tuple[tuple[int, str], ...] = ()
    automatic_title: str = ""
    prompts: str = ""
    last_answer: str = ""
    branch: str = ""
    permission_mode: str = ""
    slugs: tuple[str, ...] = ()
    borrowed: tuple[str, ...] = ()
    owner: str = ""
    project: str = ""
    project_rank: int = 0
    relocations: int = 0
    empty_turns: tuple[int, ...] = ()
    filler: Annotated[int, Meta(ge=0)] = 0
    by_script: bool = False
    was_typed_in: bool = False
    has_late_prompt: bool = False
    earlier_projects: tuple[str, ...] = ()


class _Place(Struct, omit_defaults=True, gc=False):
    style: Literal["posix", "windows"]
    home: str
    config_dir: str
    machine: str
    project: str = ""
    folder: str = ""
    root: str = ""
    main: str = ""
    origin: str = ""
    relocations: int = 0
    macos: bool = False
    client_root: str = ""
    aliases: tuple[str, ...] = ()
    moved_from: tuple[str, ...] = ()


class _Stretch(Struct, gc=False):
    end: int
    place: _Place


class _File(Struct, omit_defaults=True, gc=False):
    size: int
    mtime: float
    sha256: str = ""
    outline: _Outline | None = None
    settled_sha256: str = ""
    lineage: _Lineage | None = None
    executable: bool = False
    settled_crc32: Annotated[int, Meta(ge=0, lt=1 << 32)] | None = None
    stretches: tuple[_Stretch, ...] = ()
    rewritten: bytes = b""


class _GitState(Struct, gc=False):
    branch: str
    commit: str
    dirty: bool


class _Item(Struct, omit_defaults=True, gc=False):
    """The fields that every kind has. Its `stored_details` stand beside them, in the same JSON object."""

    kind: str
    id: str
    place: _Place
    files: dict[str, _File]
    git: _GitState | None = None


class _Entry(Struct, omit_defaults=True, gc=False):
    title: str
    item: Raw
    starts: dict[str, int] = {}


_decode_entry = msgspec.json.Decoder(_Entry).decode
_decode_item = msgspec.json.Decoder(_Item).decode


class StoredKind(Protocol):
    """What bundles and stores need to know of a kind."""

    item_type: type[Any]
    names_its_base: bool

    def check(self, item: Any) -> None: ...

    def adds_to(self, item: Any, heads: Mapping[str, Sequence[Any]]) -> bool: ...

    def superseded(self, heads: Sequence[Any]) -> set[str]: ...

    def can_build_on(self, item: Any, base: Any, continues: Callable[[str], bool]) -> bool: ...


Kinds = Mapping[str, StoredKind]
"""The kinds, by their stored names."""


class Entry(Struct, frozen=True):
    """One item of a bundle."""

    item: Item
    starts: Mapping[str, int]  # for a file of which only the end is here: where that begins
    json: bytes


def entry_for(item: Item, title: str | None = None, starts: Mapping[str, int] | None = None) -> Entry:
    """Returns the item as it is stored, without what only makes sense on the machine that it comes from."""
    stored = msgspec.convert(item, _Item, from_attributes=True)
    for file in stored.files.values():
        if file.stretches:  # only a file from one place has a hash
            file.sha256 = ""
    details = msgspec.convert(item, item.stored_details, from_attributes=True) if item.stored_details else None
    fields = msgspec.to_builtins(stored) | msgspec.to_builtins(details) if details else stored
    entry = _Entry(item.title if title is None else title, Raw(msgspec.json.encode(fields)), dict(starts or {}))
    return Entry(_to_item(stored, details, type(item)), entry.starts, msgspec.json.encode(entry))


def readable_entry(
    item: Item, kinds: Kinds, title: str | None = None, starts: Mapping[str, int] | None = None
) -> Entry:
    """Returns `entry_for` the item, once it has been read back and has passed the reader's checks. Raises ItemError."""
    try:
        entry = entry_for(item, title, starts)
        check(decode_entry(entry.json, kinds), kinds)
    except (ValueError, BadBundle) as error:
        where = item.files[TRANSCRIPT].path if TRANSCRIPT in item.files else item.place.project
        cause = error.message if isinstance(error, BadBundle) else f"cannot be described: {error}"
        raise ItemError(f"{where or item.title} could not be read back, since its stored form {cause}") from None
    return entry


def decode_entry(data: bytes, kinds: Kinds) -> Entry:
    """Raises ValueError for an entry that is in no known form."""
    entry = _decode_entry(data)
    stored = _decode_item(entry.item)
    if stored.kind not in kinds:
        raise ValueError(f"there is no kind {stored.kind[:40]!r}")
    item_type = kinds[stored.kind].item_type
    for file in stored.files.values():
        if file.lineage and not file.lineage.stamps:
            file.lineage.stamps = legacy.lineage_of_file(file.lineage.marks).stamps
    details = None
    if item_type.stored_details:
        details = msgspec.json.decode(entry.item, type=item_type.stored_details)
    return Entry(_to_item(stored, details, item_type), entry.starts, data)


def _to_item(stored: _Item, details: Struct | None, item_type: type[Item]) -> Item:
    fields = msgspec.structs.asdict(stored) | msgspec.structs.asdict(details) if details else stored
    return msgspec.convert(fields, item_type, from_attributes=True)


def check(entry: Entry, kinds: Kinds) -> None:
    """Raises BadBundle for what no ccsync would have written."""
    item = entry.item
    if not is_id(item.id):
        raise BadBundle(f"has a session id that is not one: {item.id[:80]}")
    check_place(item.place)
    if item.git and "\0" in item.git.branch:
        raise BadBundle("does not describe a project properly")
    kinds[item.kind].check(item)
    for name, file in item.files.items():
        _check_file(name, file, entry.starts.get(name, 0))


def check_place(place: Place) -> None:
    """Raises BadBundle unless an item could have come from that place."""
    for path in (place.home, place.config_dir, place.project, place.root, place.main, place.client_root):
        if not is_direct_path(place.style, path):
            raise BadBundle(f"names a path that leads elsewhere: {path[:200]}")
    if place.project and not place.root:
        raise BadBundle("does not describe a project properly")


def _check_file(name: str, file: File, start: int) -> None:
    if not 0 <= start <= file.size <= limits.FILE:
        raise BadBundle(f"gives {name} a size that is not between 0 and {limits.FILE // limits.GIB} GiB")
    is_by_turns = not file.sha256 and file.outline is not None and is_transcript(name)
    if not (is_by_turns or len(file.sha256) == 64) or not math.isfinite(file.mtime):
        raise BadBundle(f"does not describe {name} properly")
    for stretch in file.stretches:
        check_place(stretch.place)
        if not (is_by_turns and start < stretch.end <= file.size):
            raise BadBundle(f"does not describe {name} properly")
        start = stretch.end
    outline = file.outline
    if outline and not len(outline.times) == len(outline.ends) == outline.turns * NUMBER.size:
        raise BadBundle(f"does not describe the turns of {name} properly")
