"""What a machine remembers of the files that it has exchanged."""

from msgspec import Struct

from ccsync.model.lineage import Lineage

FILE = "file "  # begins the key of a file's record. Its path follows
SESSION = "session "
REMOVAL = "removal "


class Collision(Struct, frozen=True):
    """Another machine's version, which lies beside a file until the user has settled the two."""

    lineage: Lineage
    path: str
    sha256: str
    keys: tuple[str, ...] = ()  # the names of the settings that collide


class FileRecord(Struct, frozen=True, omit_defaults=True):
    lineage: Lineage
    topic: str = ""  # of the set that it was seen in. Only with one can its absence be a deletion
    is_held: bool = False  # it has vanished, or been replaced, in a way that may be a loss
    arriving: Lineage | None = None  # of a version that was about to be written, in case that run was stopped
    collisions: dict[str, Collision] = {}  # by the copy's name in its set
