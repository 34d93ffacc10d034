"""What the far side says before the link begins. It is imported first on both sides, so it imports little."""

from msgspec import Struct

from ccsync.files.interface import Completed

PROTOCOL = 1
"""Two ccsyncs work together if this is the same. Raise it with any change to a method, or to what one means."""

GREETING = b"\nccsync is here\n"  # an `Introduction` follows, as one line of JSON
REFUSAL = b"\nccsync will not do: "  # one line follows, which says why


class Introduction(Struct):
    """What the far side tells of its machine."""

    home: bytes
    macos: bool
    shell: Completed  # what `machine/probe.py` has printed
