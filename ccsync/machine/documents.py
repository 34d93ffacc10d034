"""Finds a machine's memory and set-up files."""

from collections.abc import Collection

from msgspec.structs import replace

from ccsync.claude.layout import NEVER_IN_SETUP, PROJECT_SETUP_FILE, SETUP_FILES, SETUP_FOLDERS, documents_folder
from ccsync.errors import ItemError, to_user_error
from ccsync.files.interface import Files
from ccsync.machine.listing import Found, Listing, Tree
from ccsync.machine.reader import Reader, Request
from ccsync.machine.sync_state import SyncState
from ccsync.model import limits
from ccsync.model.endpoint import Problem
from ccsync.model.items import FileSet, Topic, item_id
from ccsync.model.lineage import advanced
from ccsync.model.names import is_relative_name
from ccsync.model.place import Place, join


def find_documents(
    files: Files, listing: Listing, reader: Reader, notes: SyncState, wanted: Collection[tuple[Topic, Place]]
) -> tuple[list[FileSet], list[Problem]]:
    """One result for each of `wanted`, with no files where there are none."""
    trees = _trees(files, listing, wanted)
    problems = [Problem("", to_user_error(error)) for tree in trees for error in tree.errors]
    requests = {}
    for tree in trees:
        for name, found in tree.files.items():
            if found.stat.size > limits.DOCUMENT or not is_relative_name(name):
                problems.append(Problem("", ItemError(f"{found.path} is too large, or has a name that cannot travel")))
                reader.failed.add(found.path)
            else:
                requests[found.path] = Request(found, hashed=True)
    described = dict(zip(requests, reader.describe(list(requests.values())), strict=True))
    results = []
    for (topic, place), tree in zip(wanted, trees, strict=True):
        named = {}
        for name, (path, stat) in tree.files.items():
            file = described.get(path)
            if isinstance(file, Exception):
                problems.append(Problem("", to_user_error(file)))
            elif file:
                executable = stat.executable and not files.windows
                named[name] = replace(file, lineage=advanced(notes.lineage(path), file.sha256), executable=executable)
        results.append(FileSet(id=item_id(topic, place.identity), place=place, files=named, topic=topic))
    return results, problems


def _trees(files: Files, listing: Listing, wanted: Collection[tuple[Topic, Place]]) -> list[Tree]:
    """Links are followed here: people keep these files in a repository of dotfiles."""
    roots: list[dict[str, str]] = []
    singles: list[dict[str, str]] = []
    memory_folders = set(listing.memory_folders().values())
    for topic, place in wanted:
        folder = documents_folder(place, topic)
        folders = {"memory": [""], "setup": SETUP_FOLDERS, "project-setup": []}[topic]
        names = {"memory": [], "setup": SETUP_FILES, "project-setup": [PROJECT_SETUP_FILE]}[topic]
        if topic == "memory" and folder not in memory_folders:
            folders = []
        roots.append({name and name + "/": join(place.style, folder, name) if name else folder for name in folders})
        singles.append({name: join(place.style, folder, name) for name in names})
    walked = listing.walk(
        {path for named in roots for path in named.values()}, follow=True, skip=NEVER_IN_SETUP.__contains__
    )
    stats = iter(files.stat([path for named in singles for path in named.values()], follow=True))
    trees = []
    for named_roots, named_singles in zip(roots, singles, strict=True):
        found = {name: (path, next(stats)) for name, path in named_singles.items()}
        tree = Tree({name: Found(path, stat) for name, (path, stat) in found.items() if stat and stat.kind == "file"})
        for prefix, root in named_roots.items():
            tree.errors += walked[root].errors
            tree.files.update((prefix + name, file) for name, file in walked[root].files.items())
        trees.append(tree)
    return trees
