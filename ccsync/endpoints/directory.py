"""A config directory from elsewhere that lies on a disk here, such as that of an old machine."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from ccsync.endpoints.base import Usage
from ccsync.endpoints.machine import MachineEndpoint
from ccsync.errors import UsageError
from ccsync.files.mounted import DIR_SCHEME
from ccsync.files.private import name_for
from ccsync.machine.connect import this_base
from ccsync.machine.machine import Machine
from ccsync.model.request import Request


class Directory(MachineEndpoint):
    usage = Usage("dir:///a/disk/.claude", "a config directory")
    can_carry_code = False  # no program can be run there

    _typed_project = ""  # a path on that system, which tells the system of an empty directory

    @classmethod
    def normal_url(cls, url: str) -> str:
        path, mark, query = url.removeprefix(DIR_SCHEME).partition("?")
        if not path:
            raise UsageError("dir:// names no folder", "Write dir:///PATH/.claude.")
        if os.name == "nt":
            path = re.sub(r"^/(?=[A-Za-z]:)", "", path)
        folder = Path(os.path.abspath(os.path.expanduser(unquote(path))))
        return DIR_SCHEME + folder.as_posix().replace("%", "%25").replace("?", "%3F") + mark + query

    @classmethod
    def is_relative(cls, url: str) -> bool:
        return url.startswith(f"{DIR_SCHEME}.")

    @property
    def label(self) -> str:
        return self.name or self._location

    @property
    def key(self) -> str:
        return name_for(self._location, "")

    @property
    def _location(self) -> str:
        return self.url.partition("?")[0]

    def prepare(self, request: Request, *, may_create: bool) -> None:
        self._typed_project = request.routing.to or next((new for _, new in request.routing.maps), "")
        self.connect()

    def open_machine(self) -> Machine:
        from ccsync.machine.directory import directory_machine

        here = this_base(self.profile.home, self.profile.claude_dir, self.profile.machine_name)
        return directory_machine(self.url, self.name, here, self._typed_project, self.cache, self.ui)
