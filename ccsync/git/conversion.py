"""Where git's view of a file is not the file: filters, line ends, encodings and `$Id$`.

git *cleans* a file when it reads it, and *smudges* it when it writes it. Where the second undoes the first, as with
encryption, the blob stands for the file. Otherwise the file has bytes that no tree holds.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ccsync.files.interface import Write, raise_first, remove_tree
from ccsync.files.streams import from_bytes
from ccsync.git.objects import PLAIN, Entry
from ccsync.git.repository import encoded
from ccsync.git.working_tree import WorkingTree
from ccsync.model import limits

_CONVERTING = ("filter", "text", "eol", "crlf", "ident", "working-tree-encoding")
_EXPANDED_ID = re.compile(rb"\$Id:[^$\n]*\$")


class Converted(NamedTuple):
    """The files that git may change on their way in or out."""

    paths: set[str]  # without those of Git LFS
    filtered: set[str]  # those among them that go through a filter
    with_id: set[str]  # those in which git fills in `$Id$`
    in_lfs: set[str]  # their pointer has the hash of the whole file


def converted(tree: WorkingTree, paths: Collection[str]) -> Converted:
    found = Converted(set(paths) if tree.is_on("core.autocrlf") else set(), set(), set(), set())
    fields = tree.names("check-attr", "-z", "--stdin", "--all", feed=encoded(paths)) if paths else []
    for path, attribute, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        if attribute in _CONVERTING and value != "unset":
            found.paths.add(path)
            if attribute == "filter":
                (found.in_lfs if value == "lfs" else found.filtered).add(path)
            elif attribute == "ident":
                found.with_id.add(path)
    found.paths.difference_update(found.in_lfs)
    return found


def tracked_with_a_filter(tree: WorkingTree) -> list[str]:
    if not any(name.startswith("filter.") and not name.startswith("filter.lfs.") for name in tree.settings):
        return []
    return tree.names("ls-files", "-z", "--", ":(exclude,attr:!filter)", ":(exclude,attr:filter=lfs)")


def ids_on_disk(tree: WorkingTree, paths: Collection[str], *, keep: bool = False) -> dict[str, str]:
    """Returns the id that each file's bytes have as they are. With `keep`, they are added to ccsync's objects."""
    return dict(zip(paths, _hashes(tree, paths, "--no-filters", *["-w"] * keep), strict=True))


def ids_as_read(tree: WorkingTree, paths: Collection[str]) -> dict[str, str]:
    """Returns the id that `git add` would give each file."""
    return dict(zip(paths, _hashes(tree, paths), strict=True))


def ids_as_written(tree: WorkingTree, blobs: Mapping[str, str], *, keep: bool = False) -> dict[str, str]:
    """Returns the id of the bytes that git would write for each blob at its path."""
    if not blobs:
        return {}
    index, folder = {"GIT_INDEX_FILE": tree.temporary_path()}, tree.temporary_path()
    tree.set_entries({path: Entry(PLAIN, blob) for path, blob in blobs.items()}, index)
    tree.git("checkout-index", "--all", f"--prefix={folder}/", environment=index)
    written = ids_on_disk(tree, [f"{folder}/{path}" for path in blobs], keep=keep)
    remove_tree(tree.files, folder)  # it may be what an encryption filter protects
    return dict(zip(blobs, written.values(), strict=True))


def _hashes(tree: WorkingTree, paths: Iterable[str], *options: str) -> list[str]:
    quoted = ['"' + re.sub(r'["\\\0-\x1f]', lambda found: f"\\{ord(found[0]):03o}", path) + '"' for path in paths]
    arguments = (*tree.without_lfs_copies, "hash-object", *options, "--stdin-paths")
    return tree.git(*arguments, feed=encoded(quoted, "\n")).split() if quoted else []


def carried_over(tree: WorkingTree, path: str, on_disk: str, old: str, new: str) -> str | None:
    """Returns the id of bytes that have what only the file `on_disk` has, and that git reads as the blob `new`.

    `old` is the blob that git reads the file as, and `new` is empty if the file goes. Returns "" if nothing needs to be
    carried over, and None if it cannot be.
    """
    before, after = (ids_as_written(tree, {path: blob}, keep=True)[path] if blob else "" for blob in (old, new))
    texts = tree.contents(filter(None, [on_disk, before, after]), limits.UNTRACKED_FILE)
    if on_disk not in texts or before not in texts:
        return None
    if _plain(texts[on_disk]) == _plain(texts[before]):
        content = _with_line_ends_of(texts[on_disk], texts[after]) if after in texts else None
        return tree.add_blob(content) if content is not None and _is_read_as(tree, path, content, new) else ""
    if after not in texts:
        return None
    # What a filter drops are lines that git does not see, so where it seems to collide both sides' lines belong.
    versions = {tree.temporary_path(): _with_line_ends_of(texts[on_disk], texts[each]) for each in (before, after)}
    versions = {tree.temporary_path(): texts[on_disk]} | versions
    raise_first(tree.files.write([Write(name, from_bytes(text)) for name, text in versions.items()]))
    merged = tree.attempt("merge-file", "--stdout", "--union", *versions)
    tree.files.remove(list(versions))
    return tree.add_blob(merged.output) if not merged.code and _is_read_as(tree, path, merged.output, new) else None


def _is_read_as(tree: WorkingTree, path: str, content: bytes, blob: str) -> bool:
    done = tree.attempt("hash-object", "--stdin", f"--path={path}", feed=content)
    return not done.code and done.output.decode().strip() == blob


def _plain(text: bytes) -> bytes:
    return _EXPANDED_ID.sub(b"$Id$", text.replace(b"\r\n", b"\n"))


def _with_line_ends_of(example: bytes, text: bytes) -> bytes:
    """Returns the text with the line ends of the example, if that has only one sort."""
    if not example.count(b"\n") or 0 < example.count(b"\r\n") < example.count(b"\n"):
        return text
    return re.sub(rb"\r?\n", b"\r\n" if b"\r\n" in example else b"\n", text)
