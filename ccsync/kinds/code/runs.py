"""What a change to a checkout would have run by itself. Only what git would bring from the user's origin is exempt."""

from collections.abc import Collection, Sequence
from functools import cache, partial

from ccsync.git.bundles import fetched_tips, present_tips
from ccsync.git.objects import EXECUTABLE, LINK, SUBMODULE, Entry
from ccsync.git.working_tree import WorkingTree
from ccsync.kinds.base import Transfer
from ccsync.kinds.file_sets.setup_files import SetupFiles
from ccsync.kinds.project_runs import Arriving, ProjectRuns
from ccsync.machine.consent import Run
from ccsync.model import limits
from ccsync.model.place import Place
from ccsync.model.snapshots import Work


class CodeRuns:
    """Judges what comes to one checkout."""

    def __init__(self, tree: WorkingTree, checkout: str, place: Place, before: Work, transfer: Transfer) -> None:
        self._before = before
        self._tree, self._checkout, self._seconds, inventory = tree, checkout, transfer.request.timeout, transfer.dest
        setup = cache(lambda: SetupFiles(inventory, inventory.known_projects()))
        self._project = ProjectRuns(inventory, place, checkout, lambda name: setup().is_run(name))
        self._read = cache(self._read_blob)

    def of(
        self, changes: Collection[tuple[str, str]], own: Sequence[str], head: str, pushed: Sequence[str]
    ) -> list[Run]:
        """`changes` are pairs of trees, the old and the new. `own` are other trees that this clone has had.

        `pushed` are the commits below `head` that the source says a remote has.
        """
        tree = self._tree
        edits = {(path, edit.new) for old, new in changes for path, edit in tree.diff(old, new).items()}
        edits = {(path, entry) for path, entry in edits if entry.mode != SUBMODULE}
        if not self._runs(edits, own):
            return []
        tips, pushed = fetched_tips(tree), list(tree.sizes(pushed))
        if pushed and tree.git("rev-list", "-1", *pushed, "--not", *tips, "--"):  # only the remote itself can say
            tips += present_tips(tree, self._seconds)
        bases = (tree.answer("merge-base", "--all", head, *tips) or "").split() if head and tips else []
        return self._runs(edits, [*own, *bases])

    def _runs(self, edits: Collection[tuple[str, Entry]], trees: Sequence[str]) -> list[Run]:
        files, earlier = [], cache(partial(self._earlier, trees))
        for path, entry in sorted(edits):
            read = partial(self._read, entry.blob)
            files.append(Arriving(path, read, partial(earlier, path), entry.mode == EXECUTABLE, entry.mode == LINK))
        return self._project.of(files, self._git_hooks()) if files else []

    def _earlier(self, trees: Sequence[str], path: str) -> list[bytes]:
        """Returns a file as it is, and as these trees have it. That they lack an untracked one says nothing."""
        tree, before = self._tree, self._before
        present, committed, *others = tree.blobs_at(
            [(each, path) for each in (before.tree, tree.tree_of(before.head), *trees)]
        )
        return [self._read(blob) for blob in (present, *(blob for blob in others if blob or committed))]

    def _read_blob(self, blob: str) -> bytes:
        return self._tree.contents([blob], limits.UNTRACKED_FILE).get(blob, b"?") if blob else b""

    def _git_hooks(self) -> str:
        """Returns the folder in the checkout that `core.hooksPath` names. husky's is the one above its `_`."""
        tree, folder = self._tree, self._tree.settings.get("core.hookspath", "")
        parts = tree.naming.parts_below(folder, self._checkout)
        return ("/".join(parts) if parts else folder.removeprefix("./")).rstrip("/").removesuffix("/_")
