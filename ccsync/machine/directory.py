"""Opens a config directory from elsewhere as a machine, and learns the home and the path style of its system."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode

from ccsync.cache import Cache
from ccsync.claude.lines import unquoted
from ccsync.claude.scanner import scan
from ccsync.errors import CcsyncError, UsageError
from ccsync.files.mounted import DIR_SCHEME, MountedFiles
from ccsync.machine.machine import Machine
from ccsync.model.inventory import Progress
from ccsync.model.place import Place, Style, home_above, join, pure, style_of_path

log = logging.getLogger(__name__)

_SAMPLED_TRANSCRIPTS = 20
_SAMPLED_BYTES = 1 << 20
_WSL_DRIVE = re.compile(r"/mnt/([a-z])(/Users/[^/]+)/[^/]+")
_HOME_ON_A_DISK = re.compile(r".*(/(?:home|Users)/[^/]+|/root)/[^/]+")


def directory_machine(
    url: str, name: str, here: Place, typed_project: str, cache: Cache, progress: Progress
) -> Machine:
    """`typed_project` is a path on that system which the user has given, if any."""
    location, _, query = url.partition("?")
    folder, given = Path(unquote(location.removeprefix(DIR_SCHEME))), dict(parse_qsl(query))
    _check(folder, given, here)
    home, config_dir = given.get("home", ""), given.get("claude_dir", "")
    if not home:
        home, learnt = _learn(folder, here, typed_project)
        config_dir = config_dir or learnt
    style = style_of_path(home, here.style)
    home = str(pure(style, home))
    config_dir = str(pure(style, config_dir or join(style, home, ".claude")))
    log.debug("%s: home %s, config directory %s", folder, home, config_dir)
    is_mac = home.startswith("/Users/") or (here.macos and home == here.home)
    base = Place(style, home, config_dir, name or location, macos=is_mac)
    files = MountedFiles(_mounts(folder, base, here), windows=style == "windows", macos=is_mac)
    # `undo` opens it by this address, and must come to the same paths.
    return Machine(files, base, f"{location}?{urlencode({'home': home, 'claude_dir': config_dir})}", cache, progress)


def _check(folder: Path, given: dict[str, str], here: Place) -> None:
    for key, path in given.items():
        if key not in ("home", "claude_dir") or not pure(style_of_path(path, "posix"), path).is_absolute():
            raise UsageError(f"{key}={path} cannot follow a dir:// path", "Write dir://PATH?home=/home/NAME.")
    if not (folder.is_dir() or (folder.name == ".claude" and folder.parent.is_dir() and not folder.exists())):
        raise CcsyncError(f"{folder} is not a folder", "Check the path, and that its disk is attached.")
    if (folder / ".claude").is_dir() and not (folder / "history.jsonl").exists() and not _transcripts(folder):
        raise CcsyncError(f"{folder} is not Claude Code's config directory", f"Write {DIR_SCHEME}{folder / '.claude'}.")
    if folder.resolve() == Path(here.config_dir).resolve():
        raise UsageError(f"{folder} is this machine's own config directory", "Name another one.")


def _learn(folder: Path, here: Place, typed_project: str) -> tuple[str, str]:
    """Returns the home, and the config directory if anything tells it."""
    homes, config_dirs, styles = Counter[str](), Counter[str](), Counter[Style]()
    for project, config_dir in _sampled(folder):
        styles[style_of_path(project, here.style)] += 1
        homes[_home_of(project, here)] += 1
        config_dirs[config_dir] += 1
    config_dir = _commonest(config_dirs)
    style = _commonest(styles) or style_of_path(typed_project, here.style)
    above = pure(style_of_path(config_dir, here.style), config_dir).parent
    if re.search(r"[/\\]\.claude$", config_dir):
        return str(above), config_dir
    is_typed_here = folder.name == ".claude" and Path(typed_project).is_relative_to(folder.parent)
    home = _commonest(homes) or home_above(config_dir) or ("" if is_typed_here else _home_of(typed_project, here))
    if wsl := _WSL_DRIVE.fullmatch(folder.as_posix()):
        home = home or f"{wsl[1].upper()}:{wsl[2]}"
    if home:
        return home, config_dir
    on_disk = _HOME_ON_A_DISK.fullmatch(folder.as_posix())
    if style == "windows" and here.style == "posix":
        return f"C:/Users/{folder.parent.name}", config_dir
    if on_disk and styles and not folder.is_relative_to(here.home):
        return on_disk[1], config_dir
    # Nothing says that it is another system's.
    return str(folder.parent) if folder.name == ".claude" else here.home, config_dir or str(folder)


def _home_of(project: str, here: Place) -> str:
    return here.home if project and Path(project).is_relative_to(here.home) else home_above(project)


def _commonest(counts: Counter[str] | Counter[Style]) -> str:
    return next((value for value, _ in counts.most_common() if value), "")


def _transcripts(folder: Path) -> list[Path]:
    return [path for path in folder.glob("projects/*/*.jsonl") if os.access(path, os.R_OK) and path.is_file()]


def _sampled(folder: Path) -> Iterator[tuple[str, str]]:
    """Yields the project of each of the newest transcripts, with the config directory that it names, if any."""
    for path in sorted(_transcripts(folder), key=os.path.getmtime, reverse=True)[:_SAMPLED_TRANSCRIPTS]:
        with path.open("rb") as file:
            start = file.read(_SAMPLED_BYTES)
        project = scan([start], path.parent.name, whole_lines=True).outline.project
        below = rb"(?:/|\\\\)projects(?:/|\\\\)" + re.escape(os.fsencode(path.parent.name)) + rb"[/\\]"
        # Earlier messages keep the paths of wherever the session was before, so bookkeeping counts for more.
        named = re.search(rb'"persistedOutputPath":"([^"]+?)' + below, start)
        if not home_above(project):
            named = named or re.search(rb'[ `"]((?:/|[A-Za-z]:\\\\)[^\s"`]{1,300}?)' + below, start)
        if project:
            yield project, unquoted(b'"%b"' % named[1]) if named else ""


def _mounts(folder: Path, base: Place, here: Place) -> dict[str, Path]:
    """Returns where that system's folders are here: as far up from the config directory as the names agree."""
    there, mounted = pure(base.style, base.config_dir), folder
    mounts = {base.config_dir: folder}
    while there.name and there.name.lower() == mounted.name.lower():
        there, mounted = there.parent, mounted.parent
        mounts[str(there)] = mounted
    if len(mounts) <= 2 and base.home == here.home:  # a copy, or a second directory, of this machine's own
        return {base.config_dir: folder, Path(here.home).anchor: Path(Path(here.home).anchor)}
    return mounts
