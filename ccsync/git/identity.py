"""Which checkout a folder belongs to, and its origin. It reads files, so it works where git cannot be run."""

import configparser
import re
from collections.abc import Collection
from typing import NamedTuple

from ccsync.files.interface import Files, read_small
from ccsync.model.place import Style, join, pure


class Checkout(NamedTuple):
    root: str
    main: str
    origin: str = ""


def identify(files: Files, style: Style, home: str, projects: Collection[str]) -> dict[str, Checkout]:
    """A project outside any repository is its own root."""
    chains = {project: _upwards(style, home, project) for project in projects}
    folders = list({folder for chain in chains.values() for folder in chain})
    marks = dict(
        zip(folders, files.stat([join(style, folder, ".git") for folder in folders], follow=True), strict=True)
    )
    roots = {project: next((folder for folder in chain if marks[folder]), None) for project, chain in chains.items()}
    git_folders = {root: join(style, root, ".git") for root in roots.values() if root}
    linked = [root for root in git_folders if (mark := marks[root]) and mark.kind == "file"]
    git_folders |= _follow(files, style, {root: (root, git_folders[root]) for root in linked}, "gitdir:")
    shared = _follow(files, style, {r: (git_folders[r], join(style, git_folders[r], "commondir")) for r in linked}, "")
    configs = read_small(
        files, [join(style, shared.get(root, folder), "config") for root, folder in git_folders.items()]
    )
    checkouts = {}
    for root, config in zip(git_folders, configs, strict=True):
        common = pure(style, shared.get(root, root))
        checkouts[root] = Checkout(root, str(common.parent) if common.name == ".git" else root, _origin(config or b""))
    return {
        project: checkouts[root] if root else Checkout(*[chains[project][0]] * 2) for project, root in roots.items()
    }


def _upwards(style: Style, home: str, project: str) -> list[str]:
    """Where to look for `.git`. A worktree made by `claude -w` counts as the checkout that holds it, even once gone."""
    path = pure(style, re.sub(r"[/\\]\.claude[/\\]worktrees[/\\].+", "", project) or project)
    # A repository of dotfiles in the home is not the project of everything below it.
    above_home = {pure(style, home), *pure(style, home).parents}
    return [str(path), *(str(parent) for parent in path.parents if parent not in above_home)]


def _follow(files: Files, style: Style, pointers: dict[str, tuple[str, str]], prefix: str) -> dict[str, str]:
    """Reads files that each hold a path, which may be relative to the folder given with it."""
    targets = {}
    for key, data in zip(pointers, read_small(files, [path for _, path in pointers.values()]), strict=True):
        if data:
            target = data.decode("utf-8", "replace").removeprefix(prefix).strip()
            targets[key] = str(pure(style, pointers[key][0]) / target)
    return dict(zip(targets, files.resolve(list(targets.values())), strict=True))


def _origin(config: bytes) -> str:
    parser = configparser.ConfigParser(strict=False, interpolation=None, allow_no_value=True)
    try:
        parser.read_string("\n".join(line.strip() for line in config.decode("utf-8-sig", "replace").splitlines()))
    except configparser.Error:
        return ""
    return without_credentials((parser.get('remote "origin"', "url", fallback="") or "").strip('"'))


def without_credentials(url: str) -> str:
    """An SSH address keeps its user, which cloning needs. Over HTTP the user is often the token."""
    if re.match(r"(git\+)?ssh://", url):
        return re.sub(r"(?<=://)([^/:@]*):[^/]*@", r"\1@", url)
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", url)
