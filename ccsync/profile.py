"""The Claude Code config directory that a command is for, with ccsync's settings and own files for it."""

import os
import secrets
import socket
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from ccsync.arguments import StrPath
from ccsync.config import Config, config_path, load
from ccsync.errors import CcsyncError
from ccsync.files.local import LocalFiles
from ccsync.files.locks import locked
from ccsync.files.private import folder_key, load_state, save_state, state_folder
from ccsync.machine.exclusions import OwnConfig
from ccsync.machine.journal import UNDO, Journal
from ccsync.model.place import style_of

_MACHINE_ID = "machine-id"


class Profile:
    """It opens nothing, and so needs no closing."""

    def __init__(self, claude_dir: StrPath | None = None) -> None:
        chosen = claude_dir or os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"
        self.claude_dir = Path(os.path.abspath(os.path.expanduser(chosen)))
        self.is_given = bool(claude_dir)  # by --claude-dir
        self.home = Path.home()
        self.variables = dict(os.environ)  # the environment that the client has here
        self.style = style_of(LocalFiles().windows)

    @cached_property
    def config(self) -> Config:
        return load(config_path())

    @cached_property
    def state(self) -> Path:
        """ccsync's own folder for this config directory: keys, journals and locks."""
        return state_folder(self.claude_dir)

    @property
    def machine_name(self) -> str:
        return self.config.machine_name or socket.gethostname().partition(".")[0]

    @property
    def own_config(self) -> OwnConfig | None:
        return OwnConfig(str(config_path()), self.config.exclude, self.config.machine_settings)

    def is_for(self, typed_folder: str) -> bool:
        """Whether a path, however it is spelt, names this config directory."""
        return folder_key(Path(os.path.expanduser(typed_folder))) == folder_key(self.claude_dir)

    def current_directory(self) -> str:
        try:
            return os.getcwd()
        except FileNotFoundError:
            raise CcsyncError("the current directory no longer exists", "Change to one that does.") from None

    def saved_machine_id(self) -> str | None:
        consequence = "Sessions that were open here may be listed as open elsewhere."
        return load_state(self.state / _MACHINE_ID, str, consequence)

    def machine_id(self) -> str:
        """Returns what tells this machine from another of the same name. The first call makes it."""
        machine_id = self.saved_machine_id()
        if machine_id is None:
            machine_id = secrets.token_hex(8)
            save_state(self.state / _MACHINE_ID, machine_id)
        return machine_id

    def settings_locked(self) -> AbstractContextManager[None]:
        """Keeps other runs from editing the config file and the hooks during the block."""
        return locked(self.state / "settings.lock")

    def journal(self, command: str, stack: str = UNDO, *, pushes_to_store: bool = False) -> Journal:
        """Returns a new journal, which the caller closes. `command` is what `undo` calls this run."""
        return Journal(self.state / stack, command, pushes_to_store=pushes_to_store)
