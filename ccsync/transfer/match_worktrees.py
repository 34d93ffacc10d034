"""Which of a destination's checkouts stands for a worktree of the source, once the repository has been found."""

import re
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from ccsync.errors import ItemError
from ccsync.kinds.base import Clues
from ccsync.machine.inventory import MachineInventory
from ccsync.model.names import is_relative_name
from ccsync.model.place import Place, join, pure


class Counterpart(NamedTuple):
    path: str
    why: str
    is_new: bool = False


class WorktreeMatcher:
    def __init__(self, inventory: MachineInventory, clues: Clues, real_folder: Callable[[str], str | None]) -> None:
        self._inventory, self._style, self._clues, self._real_folder = (
            inventory,
            inventory.base.style,
            clues,
            real_folder,
        )
        self._claims: dict[str, str] = {}  # by a new worktree's path: the source's root that it is for

    def counterpart(self, place: Place, main: Place, same_path: str) -> Counterpart | None:
        """Returns the checkout for the source's root: one that is there, or one that its code makes.

        `main` is the destination's main checkout. None leaves it to that one.
        """
        if place.root == place.main and not main.client_root:
            return None
        if place.client_root == place.root:
            top = self._inventory.projects.place_of(str(pure(self._style, main.root).parent))
            return Counterpart(top.root, "it is the top of that layout") if top.client_root == top.root else None
        branch = self._clues.can_make.get(place.root) or self._clues.last_used.get(place.root, "")
        path = self._path_for(place, main)
        if place.root != place.main or place.client_root:
            for real in filter(None, map(self._real_folder, (same_path, path))):
                there = self._inventory.projects.place_of(real)
                if (
                    there.main == main.root
                    and (real != main.root or main.client_root)
                    and self._is_top(real, there, main)
                ):
                    return Counterpart(real, "it is a worktree of that checkout")
        elif branch != self._default_branch(main):  # a plain clone goes from branch to branch, and needs one checkout
            return None
        if on_branch := self._checkout_on(main, branch):
            return Counterpart(on_branch, "its branch is checked out there")
        if place.root not in self._clues.can_make:
            return None
        return self._new(place, main, path if place.root != place.main or place.client_root else "", branch)

    def _is_top(self, folder: str, there: Place, main: Place) -> bool:
        """A worktree in `.claude/worktrees`, or in any other folder of the main checkout, may pass for part of that."""
        return there.root == folder or bool(main.naming.parts_below(folder, main.root))

    def _path_for(self, place: Place, main: Place) -> str:
        """Returns the path that is to the destination's main checkout what the worktree's is to the source's."""
        beside, own_name = str(pure(self._style, main.root).parent), pure(self._style, main.root).name
        if inside := place.naming.parts_below(place.root, place.main):
            return join(self._style, main.root, *inside)
        parts = place.naming.parts_below(place.root, str(pure(place.style, place.main).parent))
        parts = parts or (pure(place.style, place.root).name,)
        has_same_layout = pure(self._style, main.root).parts[-2:] == pure(place.style, place.main).parts[-2:]
        if place.client_root and not (main.client_root or has_same_layout or parts[0].startswith(own_name)):
            parts = ("-".join((own_name, *parts)),)  # it would lie among other projects
        return join(self._style, beside, *parts)

    def _new(self, place: Place, main: Place, path: str, branch: str) -> Counterpart:
        """Returns a free path for a new worktree: `path`, or else one that is named after its branch."""
        beside, own_name = str(pure(self._style, main.root).parent), pure(self._style, main.root).name
        name = ("" if main.client_root else f"{own_name}-") + re.sub(r"[^\w]+", "-", branch).strip("-")[:40]
        others = (join(self._style, beside, f"{name}-{number}" if number > 1 else name) for number in count(1))
        if not self._is_plain(path, main):
            path = next(others)
        while self._claims.get(path, place.root) != place.root or self._inventory.files.stat([path])[0]:
            path = next(others)
        self._claims[path] = place.root
        return Counterpart(path, "its code makes a worktree there", is_new=True)

    def _is_plain(self, path: str, main: Place) -> bool:
        """The name may be a stranger's, so it must not lead to where programs keep their settings."""
        inside = main.naming.parts_below(path, main.root)
        parts = inside or main.naming.parts_below(path, str(pure(self._style, main.root).parent))
        if not (path and parts and is_relative_name("/".join(parts))) or ".git" in parts:
            return False
        if inside:
            return not parts[-1].startswith(".")
        return not any(part.startswith(".") for part in parts) and (len(parts) == 1 or bool(main.client_root))

    def _checkout_on(self, main: Place, key: str) -> str:
        """Returns the checkout of a repository that is on a branch. Empty if none is, or git cannot tell."""
        try:
            checkouts = self._inventory.projects.repository(main.root).worktrees() if key else {}
        except ItemError:
            return ""
        return next((path for path, each in checkouts.items() if each == key), "")

    def _default_branch(self, main: Place) -> str | None:
        try:
            return self._inventory.projects.repository(main.client_root).branch()
        except ItemError:
            return None
