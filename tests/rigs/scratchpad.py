"""The example of a kind, as one that ccsync has."""

import contextlib

from ccsync.kinds import KINDS
from examples.scratchpad_kind import ScratchpadKind


@contextlib.contextmanager
def knowing_scratchpads(kind=ScratchpadKind):
    """Within the block, ccsync in this process is a release that has the kind."""
    KINDS.append(kind())
    try:
        yield
    finally:
        KINDS.pop()
