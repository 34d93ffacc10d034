"""What the rules need to know of a transcript, without its content."""

import math
import struct
from array import array
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ccsync.model.prompts import typed_words

TURN_ID_SIZE = 12
SHORT_ID_SIZE = 3
NUMBER = struct.Struct("<q")


class Outline(Struct, frozen=True, gc=False):
    """A transcript's turns, idle tail, names and project, as one pass over its lines finds them."""

    # Three packed arrays with one element for each turn: a year of sessions loads in milliseconds.
    ids: bytes = b""
    times: bytes = b""  # milliseconds since the epoch; 0 if unknown
    ends: bytes = b""  # the offset after the turn's newline, counted even where the file lacks it
    tail: tuple[tuple[bytes, int], ...] = ()  # each idle line after the last turn: masked hash, end offset
    ending: Literal["newline", "open", "torn"] = "newline"
    names: tuple[tuple[int, str], ...] = ()  # each change of name, with the number of turns before it
    automatic_title: str = ""
    prompts: str = ""  # the start of each typed prompt, a line each
    last_answer: str = ""
    branch: str = ""
    permission_mode: str = ""
    slugs: tuple[str, ...] = ()
    borrowed: tuple[str, ...] = ()  # saved output in other sessions' folders, as "id/tool-results/name"
    owner: str = ""  # the first sessionId, by which a flat subagent file names its session
    project: str = ""
    project_rank: int = 0  # how good the evidence for `project` is
    relocations: int = 0
    earlier_projects: tuple[str, ...] = ()  # those that it has left, as by /cd
    worked_in: str = ""  # its working directories and its tools' folders, with a NUL between. It is not stored
    empty_turns: tuple[int, ...] = ()  # the indexes of the turns whose message says nothing
    filler: int = 0  # how many of the last turns the client made up, to close a turn that it found unfinished
    by_script: bool = False  # its last prompt came by `claude -p` or the SDK, and was not typed
    was_typed_in: bool = False  # some prompt was typed
    has_late_prompt: bool = False  # a queued one stands after the last turn

    @property
    def turns(self) -> int:
        return len(self.ids) // TURN_ID_SIZE

    @property
    def real_ids(self) -> bytes:
        """The ids of the turns before the filler."""
        return self.ids[: len(self.ids) - self.filler * TURN_ID_SIZE]

    def first_turns(self, count: int) -> "Outline":
        """Returns the outline with only its first turns, and no idle tail."""
        size = count * NUMBER.size
        ids, filler = self.ids[: count * TURN_ID_SIZE], max(self.filler - (self.turns - count), 0)
        return replace(self, ids=ids, times=self.times[:size], ends=self.ends[:size], tail=(), filler=filler)

    @property
    def name(self) -> str:
        """The name that the user last gave the session, if any."""
        return self.names[-1][1] if self.names else ""

    @property
    def title(self) -> str:
        """What to call the session: its name, else the client's title, else its first prompt."""
        return self.name or self.automatic_title or _first_typed(self.prompts.split("\n"))[:80]

    @property
    def last_prompt(self) -> str:
        return _first_typed(reversed(self.prompts.split("\n")))

    def turn_id(self, index: int) -> bytes:
        return self.ids[index * TURN_ID_SIZE : (index + 1) * TURN_ID_SIZE]

    def short_ids(self, *, with_filler: bool = True) -> bytes:
        """Returns the start of each turn's id. That is enough to tell whether a turn is still the same."""
        return shortened(self.ids if with_filler else self.real_ids, TURN_ID_SIZE)

    def turns_through(self, time: int) -> int:
        """Returns how many turns go up to the last one that has this time. An edit leaves a turn's time alone."""
        times = array("q", self.times)
        times.reverse()
        return len(times) - times.index(time) if time in times else 0

    def turn_time(self, index: int) -> int:
        """Returns the turn's time in milliseconds since the epoch, or 0 if it is unknown."""
        return int(NUMBER.unpack_from(self.times, index * NUMBER.size)[0])

    def offset_after(self, turns: int) -> int:
        """Returns the offset in the file at which the first `turns` turns end."""
        return int(NUMBER.unpack_from(self.ends, (turns - 1) * NUMBER.size)[0]) if turns else 0

    @property
    def last_turn_time(self) -> float:
        """The time of the last turn that has a timestamp, in seconds. 0 if none has."""
        return self.last_turn_time_before(math.inf)

    def last_turn_time_before(self, limit: float) -> float:
        for index in reversed(range(self.turns)):
            seconds = self.turn_time(index) / 1000
            if 0 < seconds < limit:
                return seconds
        return 0.0


NO_TRANSCRIPT = Outline()


def unpacked(packed: bytes, size: int) -> list[bytes]:
    """Returns the elements of this size that stand one after another."""
    return [packed[start : start + size] for start in range(0, len(packed), size)]


def shortened(packed: bytes, size: int) -> bytes:
    """Returns the first bytes of each element of this size."""
    short = bytearray(len(packed) // size * SHORT_ID_SIZE)
    for index in range(SHORT_ID_SIZE):
        short[index::SHORT_ID_SIZE] = packed[index::size]
    return bytes(short)


def _first_typed(prompts: Iterable[str]) -> str:
    """In an outline that an earlier release stored, a prompt may still have the client's tags."""
    cleaned = (typed_words(prompt) if prompt.startswith(("<", "[", "Unknown ")) else prompt for prompt in prompts)
    return next(filter(None, cleaned), "")
