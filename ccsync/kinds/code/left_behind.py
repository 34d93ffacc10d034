"""Finds what a snapshot lacks of its checkout, and names it."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ccsync.claude.settings import LOCAL_SETTINGS
from ccsync.git.conversion import converted, ids_as_written, ids_on_disk, tracked_with_a_filter
from ccsync.git.look import Look, unreadable_among
from ccsync.git.objects import covering
from ccsync.git.repository import as_file_name
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.code.item import Code
from ccsync.machine.clones import Clone
from ccsync.model import limits
from ccsync.model.names import is_carried
from ccsync.model.results import Note
from ccsync.model.text import names_text, plain

_LARGEST_NAMED_FILE = 100_000
_MAX_NAMES = 20
_UNREAD = {
    "unreadable": "These cannot be read, or git refuses them, so they stay behind in {project}: {names}",
    "flagged": "git was told to pass over these, so their changes stay behind in {project}: {names}",
    "filtered": "What git's filter takes out of these stays behind in {project}: {names}",
    "line-ends": "git converts the line ends or the encoding of these in {project}, so they travel changed: {names}",
    "placeholders": "Empty read-only files, as Claude Code's sandbox leaves them, stay behind in {project}: {names}",
}


def with_left_behind(code: Code, clone: Clone, tree: WorkingTree, look: Look, carried: Sequence[str]) -> Code:
    """Returns the item with the names of what stays in the checkout. The clone must be open for editing."""
    filtered, line_ends = _not_taken_whole(clone, tree, look)
    folders = {name[:-1] for name in look.unreadable if name.endswith("/")}
    unreadable = [name for name in look.unreadable if name.endswith("/") or not covering(folders, name)]
    unread = zip(_UNREAD, (unreadable, look.flagged, filtered, line_ends, look.placeholders), strict=True)
    return replace(
        code,
        left_behind=(*_small_ignored_files(tree, look, carried), *_names(look.status.submodules)),
        too_large=_names(look.too_large),
        repositories=_names(look.status.repositories),
        unread={cause: _names(paths) for cause, paths in unread if paths},
    )


def _not_taken_whole(clone: Clone, tree: WorkingTree, look: Look) -> tuple[list[str], list[str]]:
    """Returns the files that git could not write again as they are: those with a filter, and the others."""
    status, checkout = look.status, clone.checkout_state(tree.path)
    paths = {*status.staged, *status.modified, *status.untracked, *tracked_with_a_filter(tree)}
    attributes = converted(tree, paths - {*look.too_large, *look.flagged, *look.unreadable})
    blobs = {
        path: blob for path, blob in tree.blobs_in(look.work.tree, tree.plain_files(attributes.paths)).items() if blob
    }
    on_disk = ids_on_disk(tree, blobs.keys() - set(unreadable_among(tree, list(blobs))))
    differing = {path: blob for path, blob in on_disk.items() if blob != blobs[path]}
    # To decrypt a file may be slow, or need the user, so it is done once for each content.
    known = set(checkout.read_whole)
    written = ids_as_written(tree, {path: blobs[path] for path, blob in differing.items() if blob not in known})
    lacking = {path for path, blob in written.items() if blob != differing[path]}
    whole = {differing[path] for path in differing.keys() & attributes.filtered - lacking}
    clone.set_checkout_state(tree.path, replace(checkout, read_whole=tuple(sorted(whole))))
    return sorted(lacking & attributes.filtered), sorted(lacking - attributes.filtered - attributes.with_id)


def _small_ignored_files(tree: WorkingTree, look: Look, carried: Sequence[str]) -> tuple[str, ...]:
    names = [name for name in look.status.ignored if not name.endswith(("/", ".DS_Store", ".pyc"))]
    names = [name for name in names if not is_carried(name, carried)]
    stats = tree.stat(sorted(names, key=lambda name: name.count("/"))[: 10 * _MAX_NAMES])
    return _names(name for name, stat in stats.items() if stat and stat.size <= _LARGEST_NAMED_FILE)


def _names(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(plain(as_file_name(path)) for path in paths)[:_MAX_NAMES]


def left_behind_notes(code: Code, *, with_ignored: bool, with_setup: bool) -> list[Note]:
    """Names what a snapshot lacks, other than what travels with the set-up."""
    project, notes = code.place.project, []
    ignored = [name for name in code.left_behind if not name.endswith("/")]
    if with_setup:
        ignored = [name for name in ignored if name not in ("CLAUDE.local.md", LOCAL_SETTINGS)]
    if ignored and with_ignored:
        text = f"git ignores these, so they stay behind in {project}: {names_text(ignored)}."
        notes.append(Note(f"{text} The config key `carry` names those that should travel."))
    stays = {
        "Changes inside submodules": [name for name in code.left_behind if name.endswith("/")],
        "Nested repositories": list(code.repositories),
        f"Untracked files above {limits.UNTRACKED_FILE // limits.MIB} MiB": list(code.too_large),
    }
    notes += [Note(f"{what} stay behind in {project}: {names_text(names)}") for what, names in stays.items() if names]
    for cause, text in _UNREAD.items():
        if names := code.unread.get(cause):
            notes.append(Note(text.format(project=project, names=names_text(names))))
    return notes
