"""Where git's view of a file is not the file: filters, line ends, encodings and `$Id$`.

git *cleans* a file when it reads it, and *smudges* it when it writes it. Where the second undoes the first, as with
encryption, the blob stands for the file. Otherwise the file has bytes that no tree holds.
"""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ccsync.files.interface import Write, raise_first, remove_tree
from ccsync.files.streams import from_bytes
from ccsync.git.notebooks import with_outputs
from ccsync.git.objects import PLAIN, Entry
from ccsync.git.repository import encoded
from ccsync.git.working_tree import WorkingTree
from ccsync.model import limits

_CONVERTING = ("filter", "text", "eol", "crlf", "ident", "working-tree-encoding")
_LINE = re.compile(rb"(?m)^(.*?)(\r?\n)")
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
    if not tree.has_filters:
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


def carried_over(
    tree: WorkingTree, path: str, on_disk: str, old: str, new: str, *, in_part: bool = False
) -> str | None:
    """Returns the id of bytes that have what only the file `on_disk` has, and that git reads as the blob `new`.

    `old` is the blob that stands for the file, and `new` is empty if the file goes. Returns "" if nothing needs to be
    carried over, and None if it cannot be. With `in_part`, a notebook may lose the outputs of deleted cells.
    """
    before, after = (ids_as_written(tree, {path: blob}, keep=True)[path] if blob else "" for blob in (old, new))
    texts = tree.contents(filter(None, [on_disk, before, after]), limits.UNTRACKED_FILE)
    if on_disk not in texts or before not in texts:
        return None
    if _plain(texts[on_disk]) == _plain(texts[before]):
        content = _with_line_ends_of(texts[on_disk], texts[after]) if after in texts else None
        return tree.add_blob(content) if content is not None and _read_as(tree, path, content) == new else ""
    if after not in texts:
        return None
    if path.endswith(".ipynb"):
        content = with_outputs(texts[on_disk], texts[before], texts[after], in_part=in_part)
        content = content and _with_line_ends_of(texts[on_disk], content)
    else:
        content = _with_hidden_lines(tree, texts[on_disk], texts[before], texts[after])
    # A machine without the filter makes blobs that git here reads as less.
    if content is None or _read_as(tree, path, content) not in {new, _read_as(tree, path, texts[after])} - {""}:
        return None
    return tree.add_blob(content)


def with_what_came_unfiltered(tree: WorkingTree, path: str, old: str, new: str) -> str:
    """Returns the blob `new` with what git here takes out of `old`, which a machine that converts nothing has made.

    Otherwise any edit here would take that content from the other machine.
    """
    text = tree.contents([old], limits.UNTRACKED_FILE).get(old)
    cleaned = "" if text is None else _read_as(tree, path, text, "-w")
    if cleaned in ("", old):
        return new
    return old if cleaned == new else carried_over(tree, path, old, cleaned, new) or new


def _with_hidden_lines(tree: WorkingTree, on_disk: bytes, before: bytes, after: bytes) -> bytes | None:
    """Merges the lines that git does not see into the new text. None if lines have moved, and so their place may."""
    texts = [on_disk, _with_line_ends_of(on_disk, before), _with_line_ends_of(on_disk, after)]
    paths = [tree.temporary_path() for _ in texts]
    raise_first(tree.files.write([Write(path, from_bytes(text)) for path, text in zip(paths, texts, strict=True)]))
    options = ("--no-index", "--no-ext-diff", "--no-textconv", "--no-color", "--unified=0")
    changes = tree.attempt("diff", *options, "--", *paths[1:]).output.splitlines()
    # Where the two seem to collide, both sides' lines belong.
    merged = tree.attempt("merge-file", "--stdout", "--union", *paths)
    tree.files.remove(paths)
    added, removed = ({line[1:].strip() for line in changes if line.startswith(sign)} for sign in (b"+", b"-"))
    return None if merged.code or any(added & removed) else merged.output


def _read_as(tree: WorkingTree, path: str, content: bytes, *options: str) -> str:
    """Returns the id that git gives these bytes at this path. Empty if it refuses them."""
    done = tree.attempt("hash-object", *options, "--stdin", f"--path={path}", feed=content)
    return "" if done.code else done.output.decode().strip()


def _plain(text: bytes) -> bytes:
    return _EXPANDED_ID.sub(b"$Id$", text.replace(b"\r\n", b"\n"))


def _with_line_ends_of(example: bytes, text: bytes) -> bytes:
    """Returns the text with the end that each line has in the example. A new line gets the one that most have."""
    if b"\n" not in example:
        return text
    usual = b"\r\n" if example.count(b"\r\n") > example.count(b"\n") / 2 else b"\n"
    ends = defaultdict[bytes, deque[bytes]](deque)
    for line, end in _LINE.findall(example):
        ends[line].append(end)
    return _LINE.sub(lambda found: found[1] + (ends[found[1]].popleft() if ends[found[1]] else usual), text)
