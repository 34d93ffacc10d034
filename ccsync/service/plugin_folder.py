"""Copies the plugin to where the client loads it by itself, and takes it away again."""

import contextlib
import shutil
from pathlib import Path

from ccsync.claude.layout import PLUGIN_FOLDER, PLUGIN_SCRIPT
from ccsync.errors import CcsyncError
from ccsync.files.private import private_folder, write_atomically

SOURCE = Path(__file__).with_name("plugin")
_FILES = (PLUGIN_SCRIPT, "hooks/hooks.json", ".claude-plugin/plugin.json")  # the last one makes it a plugin


def check_free(claude_dir: Path) -> None:
    """Raises if something of the user's is in the plugin's place."""
    folder = claude_dir / PLUGIN_FOLDER
    if not _is_ours(folder) and (folder.is_file() or any(path.is_file() for path in folder.rglob("*"))):
        raise CcsyncError(f"{folder} is in the way of ccsync's plugin", "Rename it, then run the command again.")


def add_plugin(claude_dir: Path) -> None:
    for name in _FILES:
        path = claude_dir / PLUGIN_FOLDER / name
        private_folder(path.parent)
        write_atomically(path, (SOURCE / name).read_bytes())


def has_current_plugin(claude_dir: Path) -> bool:
    paths = {name: claude_dir / PLUGIN_FOLDER / name for name in _FILES}
    return all(path.is_file() and path.read_bytes() == (SOURCE / name).read_bytes() for name, path in paths.items())


def remove_plugin(claude_dir: Path, *, with_parent: bool) -> bool:
    """Removes the plugin, and the empty folder that the client has made for its data. Returns whether it was there."""
    folder = claude_dir / PLUGIN_FOLDER
    if not _is_ours(folder):
        return False
    shutil.rmtree(folder.resolve())
    folder.unlink(missing_ok=True)  # if it was a link
    empty = [claude_dir / "plugins/data/ccsync-skills-dir", claude_dir / "plugins/data"]
    for path in [*empty, folder.parent] if with_parent else empty:
        with contextlib.suppress(OSError):
            path.rmdir()
    return True


def _is_ours(folder: Path) -> bool:
    return (folder / PLUGIN_SCRIPT).is_file()
