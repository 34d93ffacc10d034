"""Which checkout a folder belongs to, and its origin. It reads files, so it works where git cannot be run."""

import configparser
import contextlib
import re
from collections.abc import Collection
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from ccsync.files.interface import Files, Stat, read_small
from ccsync.model.place import Style, join, pure, style_of_path


class Checkout(NamedTuple):
    """Where a project's repository is."""

    root: str
    main: str  # the main checkout; differs from `root` for a linked worktree
    origin: str = ""
    client_root: str = ""  # set where git has no main checkout. A worktree then stands in as `main`
    separate_git_folder: str = ""  # of a main checkout whose `.git` only names it


def identify(files: Files, style: Style, home: str, projects: Collection[str]) -> dict[str, Checkout]:
    """Returns the checkout of each project. A project outside any repository is its own root."""
    # Here, another system's path would pass for a relative one, and get the repository of the current directory.
    foreign = {project for project in projects if style_of_path(project, style) != style}
    candidates = {project: _possible_roots(style, home, project) for project in projects if project not in foreign}
    folders = list(set(chain.from_iterable(candidates.values())))
    stats = files.stat([join(style, folder, ".git") for folder in folders], follow=True)
    dot_git = {folder: stat for folder, stat in zip(folders, stats, strict=True) if stat}

    roots = {}
    for project, nearest_first in candidates.items():
        for folder in nearest_first:
            if folder in dot_git:
                roots[project] = folder
                break
    by_root = _read_checkouts(files, style, {root: dot_git[root] for root in roots.values()})

    checkouts = {project: Checkout(root=project, main=project) for project in foreign}
    for project, nearest_first in candidates.items():
        if project in roots:
            checkouts[project] = by_root[roots[project]]
        else:
            checkouts[project] = Checkout(root=nearest_first[0], main=nearest_first[0])
    return checkouts


def _read_checkouts(files: Files, style: Style, dot_git: dict[str, Stat]) -> dict[str, Checkout]:
    """Returns the checkout at each root, given what its `.git` is."""
    git_folders = {root: join(style, root, ".git") for root in dot_git}
    # In a linked worktree or a submodule, `.git` is a file that names the git folder.
    linked = [root for root, stat in dot_git.items() if stat.kind == "file"]
    gitdir_files = {root: (root, git_folders[root]) for root in linked}
    git_folders |= _follow(files, style, gitdir_files, "gitdir:")
    # A worktree's git folder in turn names that of the main checkout, which has the config.
    commondir_files = {root: (git_folders[root], join(style, git_folders[root], "commondir")) for root in linked}
    common_folders = _follow(files, style, commondir_files, "")

    commons = {root: common_folders.get(root, folder) for root, folder in git_folders.items()}
    configs = read_small(files, [join(style, folder, "config") for folder in commons.values()])
    checkouts, stand_in = {}, cache(partial(_stand_in_for_main, files, style))
    for (root, common), data in zip(commons.items(), configs, strict=True):
        config, folder = _parsed(data or b""), pure(style, common)
        origin = _origin(config)
        is_bare = (config.get("core", "bare", fallback="") or "").lower() == "true"
        # The client goes by the folder above `.git`, and by a git folder of any other name itself.
        client_root = str(folder.parent if folder.name == ".git" else folder) if root in common_folders else root
        if is_bare or (root in common_folders and folder.name != ".git"):
            checkouts[root] = Checkout(root, stand_in(common) or root, origin, client_root)
        else:
            is_separate = root in linked and root not in common_folders
            checkouts[root] = Checkout(root, client_root, origin, "", common if is_separate else "")
    return checkouts


def _stand_in_for_main(files: Files, style: Style, common: str) -> str:
    """Returns the worktree that is named after the default branch, or else is on it, or else the first by name."""
    (listing,) = files.list_folders([join(style, common, "worktrees")])
    folders = {} if isinstance(listing, OSError) else {name: join(style, common, "worktrees", name) for name in listing}
    default, *heads = read_small(files, [join(style, folder, "HEAD") for folder in (common, *folders.values())])
    is_on_default = {name: head == default for name, head in zip(folders, heads, strict=True)}
    dot_gits = _follow(files, style, {name: (path, join(style, path, "gitdir")) for name, path in folders.items()}, "")
    present = [name for name, stat in zip(dot_gits, files.stat(list(dot_gits.values())), strict=True) if stat]
    branch = (default or b"").decode("utf-8", "replace").strip().rpartition("/")[2]
    first = min(present, key=lambda name: (name != branch, not is_on_default[name], name), default="")
    return str(pure(style, dot_gits[first]).parent) if first else ""


def recorded_worktrees(files: Files, style: Style, mains: Collection[str]) -> list[str]:
    """Returns the worktrees that git has on record for these checkouts, whether or not they still exist."""
    folders, pointers = [join(style, main, ".git/worktrees") for main in mains], {}
    for folder, listing in zip(folders, files.list_folders(folders), strict=True):
        for name in () if isinstance(listing, OSError) else listing:
            pointers[join(style, folder, name)] = join(style, folder, name), join(style, folder, name, "gitdir")
    return [str(pure(style, dot_git).parent) for dot_git in _follow(files, style, pointers, "").values()]


def _possible_roots(style: Style, home: str, project: str) -> list[str]:
    """Returns the folders in which to look for `.git`, nearest first.

    A worktree made by `claude -w` counts as the checkout that holds it, even once it is gone.
    """
    path = pure(style, re.sub(r"[/\\]\.claude[/\\]worktrees[/\\].+", "", project) or project)
    # A repository of dotfiles in the home is not the project of everything below it.
    above_home = {pure(style, home), *pure(style, home).parents}
    return [str(path), *(str(parent) for parent in path.parents if parent not in above_home)]


def _follow(files: Files, style: Style, pointers: dict[str, tuple[str, str]], prefix: str) -> dict[str, str]:
    """Reads files that each hold a path after `prefix`, and returns those paths, resolved, under the same keys.

    A pointer is the folder that a relative path starts from, and the file to read.
    """
    contents = read_small(files, [path for _, path in pointers.values()])
    targets = {}
    for (key, (folder, _)), data in zip(pointers.items(), contents, strict=True):
        if data:
            target = data.decode("utf-8", "replace").removeprefix(prefix).strip()
            targets[key] = str(pure(style, folder) / target)
    resolved = files.resolve(list(targets.values()))
    return dict(zip(targets, resolved, strict=True))


def _parsed(config: bytes) -> configparser.ConfigParser:
    """Returns what can be read of a git config file."""
    parser = configparser.ConfigParser(strict=False, interpolation=None, allow_no_value=True)
    with contextlib.suppress(configparser.Error):
        parser.read_string("\n".join(line.strip() for line in config.decode("utf-8-sig", "replace").splitlines()))
    return parser


def _origin(config: configparser.ConfigParser) -> str:
    """Returns the URL of the remote `origin`, or else of the only remote, or else nothing."""
    remotes = [name for name in config.sections() if name.startswith("remote ")]
    url = config.get(remotes[0] if len(remotes) == 1 else 'remote "origin"', "url", fallback="") or ""
    return without_credentials(url.strip('"'))


def without_credentials(url: str) -> str:
    """Returns the URL without its password or token.

    An SSH address keeps its user, which cloning needs. Over HTTP the user is often the token.
    """
    if re.match(r"(git\+)?ssh://", url):
        return re.sub(r"(?<=://)([^/:@]*):[^/]*@", r"\1@", url)
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", url)
