"""Moves objects between repositories as git bundles, and from ccsync's folder into `.git`."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile

from ccsync.errors import ItemError
from ccsync.files.interface import Append, Move, Range, Write, raise_first
from ccsync.files.spool import Spool, Spooled
from ccsync.files.streams import from_bytes
from ccsync.git.objects import Objects
from ccsync.git.repository import Repository, encoded
from ccsync.model.inventory import Content
from ccsync.model.snapshots import Work

PARTIAL_COPY = "objects/ccsync-incoming"  # in `.git`, while a file is being copied there
_NO_PROMPTS = {"GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")


def make_bundle(objects: Objects, work: Work, base: Work | None, without: Sequence[str], spool: Spool) -> Spooled:
    """Returns a bundle of `work` for a repository that has `base`, and the commits that `without` names."""
    tip, excluded = objects.commit(work), list(without)
    if base:  # git leaves out a commit's files, and sends deltas against them, only if it is a parent
        parents = dict.fromkeys([tip, objects.commit(base), objects.staged_commit(base)])
        tip = objects.commit_tree(work.tree, list(parents), "A snapshot, and the one that it builds on")
        excluded.append(objects.commit(base))
    in_scratch, path = {"GIT_DIR": _git_folder_with_head(objects, tip)}, objects.temporary_path()
    objects.git("bundle", "create", "--quiet", path, "HEAD", "--not", *excluded, "--", environment=in_scratch)
    (found,) = objects.files.stat([path])
    (content,) = objects.files.fetch([Range(path, 0, found.size if found else 0)], spool)
    bundle = spool.keep(content())
    objects.files.remove([path])
    return bundle


def _git_folder_with_head(objects: Objects, commit: str) -> str:
    """Makes a git folder like a linked worktree's. A bundle needs a ref, and the repository does not see this HEAD."""
    folder, files = objects.temporary_path(), objects.files
    files.make_folders([objects.below(folder, name) for name in ("reftable", "refs")])
    common = objects.folders.common.replace("\\", "/") if files.windows else objects.folders.common
    contents = {"commondir": common, "HEAD": "ref: refs/heads/.invalid"}
    writes = [Write(objects.below(folder, name), from_bytes(encoded([text], "\n"))) for name, text in contents.items()]
    raise_first(files.write(writes))
    objects.git("update-ref", "--no-deref", "HEAD", commit, environment={"GIT_DIR": folder})
    return folder


def pushed_parents(objects: Objects, work: Work) -> list[str]:
    """Returns the commits of a remote that the work builds on."""
    lines = objects.git("rev-list", "--boundary", objects.commit(work), "--not", "--remotes", "--").split()
    return [line[1:] for line in lines if line.startswith("-")]


def patch_of(objects: Objects, work: Work, base: Work | None) -> bytes:
    """Returns as text all that a bundle of `work` on top of `base` holds."""
    options = ("--patch", "--root", "--text", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames")
    excluded = ["--remotes", base.head] if base and base.head else ["--remotes"]
    return objects.output("log", *options, "--diff-merges=first-parent", objects.commit(work), "--not", *excluded, "--")


def prerequisites(bundle: Content) -> list[str]:
    """Returns the commits that a bundle builds on."""
    header = b""
    for chunk in bundle():
        header += chunk
        if b"\n\n" in header:
            break
    lines = b"\n".join(takewhile(bool, header.split(b"\n")))
    return [found.decode() for found in re.findall(rb"(?m)^-([0-9a-f]{40,64})", lines)]


def unbundle(objects: Objects, bundle: Content) -> None:
    path = objects.temporary_path()
    raise_first(objects.files.write([Write(path, bundle)]))
    objects.git("bundle", "unbundle", path)
    objects.files.remove([path])


def fetch_commits(objects: Objects, commits: Collection[str], seconds: float) -> str:
    """Gets those of the commits that are missing from the repository's remotes. No ref changes.

    Returns why that failed, or nothing.
    """
    missing, cause = sorted(set(commits) - objects.sizes(commits).keys()), "it has no remote"
    for remote in _remotes(objects) if missing else ():
        done = objects.attempt(*_FETCH, "--", remote, *missing, environment=_NO_PROMPTS, seconds=seconds)
        if done.code == 0:
            return ""
        cause = done.errors.strip().partition("\n")[0] or f"{remote} did not answer in {seconds:g} seconds"
    return cause if missing else ""


def update_remote_branches(repository: Repository, seconds: float) -> None:
    """Tries a plain fetch, without which commits that were fetched by id would look unpushed."""
    for remote in _remotes(repository)[:1]:
        repository.attempt(*_FETCH, "--", remote, environment=_NO_PROMPTS, seconds=seconds)


def fetched_tips(repository: Repository) -> list[str]:
    """Returns the commits of the origin's branches, as they were last fetched."""
    patterns = [f"refs/remotes/{remote}/" for remote in _remotes(repository)[:1]]
    return sorted(set(repository.git("for-each-ref", "--format=%(objectname)", *patterns).split())) if patterns else []


def present_tips(objects: Objects, seconds: float) -> list[str]:
    """Asks the origin for the commits of its branches, and gets those. No ref changes."""
    tips = set[str]()
    for remote in _remotes(objects)[:1]:
        done = objects.attempt("ls-remote", "--heads", "--", remote, environment=_NO_PROMPTS, seconds=seconds)
        tips.update(found.decode() for found in re.findall(rb"(?m)^[0-9a-f]{40,64}", done.output))
    fetch_commits(objects, tips, seconds)
    return sorted(objects.sizes(tips))


def _remotes(repository: Repository) -> list[str]:
    return sorted(repository.git("remote").splitlines(), key=lambda name: name != "origin")


def copy_into_repository(objects: Objects, commits: Collection[str], *more_options: str) -> None:
    """Gives `.git` what it lacks of these commits, as one pack."""
    if not commits:
        return
    files, prefix = objects.files, objects.below(objects.own[0], "objects/outgoing")
    tips = objects.git("for-each-ref", "--format=^%(objectname)", "refs/heads", "refs/remotes").split()
    options = ("--quiet", "--revs", "--local", "--non-empty", "--delta-base-offset", *more_options)
    packs = objects.git("pack-objects", *options, prefix, feed=encoded([*commits, *set(tips)], "\n")).split()
    names = [f"{pack}.{suffix}" for pack in packs for suffix in ("pack", "idx")]  # git finds a pack by its idx
    into = objects.below(objects.folders.common, "objects/pack/pack-")
    copy_whole(objects, [(f"{prefix}-{name}", into + name) for name in names])
    files.remove([f"{prefix}-{pack}.{suffix}" for pack in packs for suffix in ("pack", "idx", "rev")])


def copy_whole(objects: Objects, pairs: Sequence[tuple[str, str]]) -> None:
    """Copies files into `.git`, in order. Each appears whole or not at all."""
    files, partial = objects.files, objects.below(objects.folders.common, PARTIAL_COPY)
    stats = files.stat([path for pair in pairs for path in pair])
    for (source, target), found, existing in zip(pairs, stats[::2], stats[1::2], strict=True):
        if found is None:
            raise ItemError(f"{source} has gone", "Run the command again.")
        if not existing and files.link([(source, target)])[0]:
            raise_first(files.append([Append(source, found.size, partial)]))
            raise_first(files.rename([Move(partial, target)]))
    files.flush([target for _, target in pairs])
