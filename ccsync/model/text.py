"""Small pieces of messages: counts, ages, and command lines that can be pasted."""

import re
import shlex
from collections.abc import Collection
from datetime import UTC, datetime

from ccsync.model.place import Place, Style
from ccsync.model.times import DAY

# Control characters, line separators, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_AGES = (("y", 365 * DAY), ("mo", 30 * DAY), ("d", DAY), ("h", 3600), ("min", 60))


def count_text(number: int, thing: str) -> str:
    """Returns "1 session" or "2 sessions"."""
    return f"1 {thing}" if number == 1 else f"{number:,} {thing}s"


def names_text(names: Collection[str], limit: int = 10) -> str:
    """Returns "a, b and 3 more": the first names in sorted order, and how many are left."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(plain, sorted(names)[:limit])) + more


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 999.5:
            return f"{size:.1f} {unit}" if size < 9.95 and unit != "B" else f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


def with_hint(message: str, hint: str) -> str:
    """Returns an error and its hint on one line."""
    return f"{message.rstrip('.')}. {hint}".strip()


def shell_line(style: Style, *words: str) -> str:
    """Returns the words quoted for that system's shell."""
    if style == "posix":
        return shlex.join(words)
    return " ".join(map(_windows_word, words))


def _windows_word(word: str) -> str:
    if re.fullmatch(r"[\w:\\/.+-]+", word):
        return word
    # Double quotes suit both cmd and PowerShell, until there is something in them that either would expand.
    if re.search('[$`%!"\u201c-\u201e]', word):
        return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", word) + "'"
    return f'"{word}"'


def one_then_another(style: Style, first: str, second: str) -> str:
    """Returns a line that runs the second command if the first succeeds. Windows' own PowerShell has no &&."""
    return f"{first} && {second}" if style == "posix" else f"{first}; if ($?) {{ {second} }}"


def in_folder(style: Style, folder: str, command: str) -> str:
    """Returns a line that goes to a folder and runs a command there."""
    literal = ["-LiteralPath"] if style == "windows" and re.search(r"[\[`]", folder) else []
    return one_then_another(style, shell_line(style, "cd", *literal, folder), command)


def resume_line(place: Place, session_id: str) -> str:
    """Returns the line that goes to the session's project and resumes it."""
    command = shell_line(place.style, "claude", "--resume", session_id)
    return in_folder(place.style, place.project, command) if place.project else command


def time_text(then: datetime, *, seconds: bool = False) -> str:
    """Returns a time in this machine's zone, in a form that the options for a time take."""
    return f"{then.astimezone():%Y-%m-%d %H:%M:%S}" if seconds else f"{then.astimezone():%Y-%m-%d %H:%M}"


def age_text(then: datetime) -> str:
    """Returns an age in its largest unit, such as "3h", or "now"."""
    seconds = (datetime.now(UTC) - then).total_seconds()
    for unit, length in _AGES:
        if seconds >= length:
            return f"{int(seconds / length)}{unit}"
    return "now"


def ago_text(then: datetime) -> str:
    age = age_text(then)
    return "just now" if age == "now" else f"{age} ago"


def plain(text: str) -> str:
    """Returns text from a transcript, a bundle or a remote, with nothing in it that a terminal acts on."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
