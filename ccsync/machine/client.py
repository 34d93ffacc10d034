"""Runs a machine's own `claude`, which alone may write `.claude.json`."""

from collections.abc import Sequence

from ccsync.errors import ItemError
from ccsync.machine.inventory import MachineInventory
from ccsync.model.place import join

_SECONDS = 60


class NoClient(ItemError):
    """The machine has no `claude`, or no program can be run there."""


def run_client(inventory: MachineInventory, arguments: Sequence[str], project: str = "", feed: bytes = b"") -> None:
    """Runs it in a project's folder, or else in the home. Raises if it fails."""
    base = inventory.base
    environment = {"CLAUDE_CONFIG_DIR": None if inventory.settings.has_usual_folder else base.config_dir}
    # The PATH of a command over SSH seldom has the folder that the installer uses.
    for program in ("claude", join(base.style, base.home, ".local/bin/claude")):
        done = inventory.files.run([program, *arguments], environment, feed, _SECONDS, project or base.home)
        if done is None:
            continue
        if done.code:
            # What it printed may quote the definition, with its secrets.
            raise ItemError(
                f"`claude {' '.join(arguments[:2])}` failed on {inventory.label}, with exit code {done.code}"
            )
        return
    raise NoClient(f"`claude` cannot be run on {inventory.label}")
