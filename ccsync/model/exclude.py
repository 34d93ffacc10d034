"""The patterns of the config's `exclude`. Each is a path or a glob, and covers all below it."""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from ccsync.model.place import Place, pure

_HOME = re.compile(r"(\$HOME|\$\{HOME\}|%USERPROFILE%|%HOMEPATH%|\$env:USERPROFILE)(?=/|\Z)", re.IGNORECASE)
_ANCHOR = re.compile(r"~(/|\Z)|/|[A-Za-z]:/")
_MISTAKES = {
    r"\A\Z": "is empty",
    r"\$[\w{]|%\w+%": "has a variable, and only $HOME is known. For a real $, write [$]",
    r"\A~[^/]": "names another user's home",
    r"(\A|/)\.\.(/|\Z)|\A\.\Z": "depends on the folder that a command is run in",
    r"\A!": "begins with !, and a project cannot be let back in",
    r"\{.*,.*\}": "has braces. Write a pattern for each choice",
    r"[,;] *[~/]| ~/": "looks like several paths. Write each between quotes of its own",
    r"\A\w\w+://|\A[\w.-]+@[\w.-]+:": "is an address. Write the folder of the checkout",
    r"\A\^|\A\.\*.|\|": "looks like a regular expression. Write a glob, with *",
}


def parse_pattern(typed: str) -> str:
    """Returns a pattern in the form that the rest of this module takes. Raises ValueError with its mistake."""
    pattern = re.sub(r"(?<=.)/(\.?/)+", "/", typed.strip().replace("\\", "/")).removeprefix("./")
    if home := _HOME.match(pattern):
        pattern = "~" + pattern[home.end() :]
    for mistake, why in _MISTAKES.items():
        if re.search(mistake, pattern):
            raise ValueError(why)
    return pattern.removesuffix("/.").removesuffix("/**").rstrip("/") or "/"


def is_anchored(pattern: str) -> bool:
    """Whether a pattern starts at the home or at the top. Any other matches at every depth."""
    return bool(_ANCHOR.match(pattern))


def is_excluded(place: Place, patterns: Collection[str]) -> bool:
    """Whether a pattern covers a project, going only by how its paths are spelt."""
    if not (patterns and (place.project or place.folder)):
        return False
    key = place.naming.key
    # A session in a folder works on all that is in it, so `acme/*` covers `acme` too.
    globs = {
        key(glob) for each in patterns for glob in (each, each.replace("**/", ""), each.removesuffix("/*")) if glob
    }
    if not place.project:  # cleanup has taken the transcripts, so only the folder's lossy name is left
        return any(fnmatchcase(key(f"{place.folder}-"), key(_as_folder(glob, place))) for glob in globs)
    place = place.as_recorded()
    spellings = {key(each) for path in {place.project, place.main or place.project} for each in _spellings(place, path)}
    return any(each == glob or fnmatchcase(each, glob) for glob in globs for each in spellings)


def _spellings(place: Place, path: str) -> Iterator[str]:
    """Yields each way in which a pattern may name the path or a folder above it."""
    folder = pure(place.style, path)
    for each in (folder, *folder.parents):
        yield each.as_posix().rstrip("/") or "/"
        below_home = place.naming.parts_below(str(each), place.home)
        if below_home is not None:
            yield "/".join(("~", *below_home))
        if place.naming.parts_below(place.home, str(each)) is None:  # the home's own name excludes nothing
            names = below_home or each.parts[1:]
            yield from ("/".join(names[start:]) for start in range(len(names)))


def _as_folder(pattern: str, place: Place) -> str:
    """Returns a glob for the names of the project folders that a pattern covers."""
    path = re.sub(r"\A~", lambda _: place.home, place.naming.composed(pattern))
    # As the client encodes a path: a hyphen for each UTF-16 unit that is no letter or digit.
    parts = (
        re.sub(r"[^A-Za-z0-9]", "-", re.sub(r"[^\0-\uffff]", "--", each)) for each in re.split(r"[*?]|\[.*?\]", path)
    )
    encoded = "*".join(parts)
    return f"{encoded}-*" if is_anchored(pattern) else f"*-{encoded}-*"
