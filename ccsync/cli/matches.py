"""The lines that a search has found, made to fit."""

from ccsync.cli.tables import fitted
from ccsync.cli.wrapping import width_of
from ccsync.model.text import plain
from ccsync.search.ranking import Match

_SPEAKERS = {"user": "You", "assistant": "Claude", "output": "output"}
_LABEL_WIDTH = 9


def match_line(match: Match, width: int) -> tuple[str, str, str, str]:
    """Returns who said it, the text before the term, the term, and the text after. Together they fit the width."""
    label = _SPEAKERS.get(match.role) or match.tool.rpartition("__")[2]
    if match.subagent and match.role in ("user", "assistant"):
        label = "subagent"
    cuts = (match.text[: match.start], match.text[match.start : match.end], match.text[match.end :])
    before, term, after = map(plain, cuts)
    room = max(width - _LABEL_WIDTH - 3, 20)
    term = _at_most(term, room - 6)
    room -= width_of(term)
    before = _at_most(before, max(room // 3, room - width_of(after)), keep_end=True)
    after = _at_most(after, room - width_of(before), keep_end=not term and match.tool != "Bash")  # that is a path
    return f"  {fitted(plain(label), _LABEL_WIDTH)} ", before, term, after


def _at_most(text: str, width: int, *, keep_end: bool = False) -> str:
    return text if width_of(text) <= width else fitted(text, width, keep_end)
