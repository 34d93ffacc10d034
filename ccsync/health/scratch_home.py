"""A made-up machine in a scratch folder, for the drill and the self-test."""

from pathlib import Path

from ccsync.config import Config
from ccsync.endpoints.finder import Endpoints
from ccsync.model.place import Place
from ccsync.profile import Profile
from ccsync.requesting import current_place


class _ScratchProfile(Profile):
    def __init__(self, home: Path, project: Path, timeout: float) -> None:
        super().__init__(home / ".claude")
        self.home = home
        self.variables = {}
        self.config = Config(timeout=timeout, machine_name=home.name)
        self._project = project

    @property
    def own_config(self) -> None:
        return None

    def current_directory(self) -> str:
        return str(self._project)


class ScratchHome(Endpoints):
    """One run on a made-up machine. Only the way to the remote is the user's own: SSH settings and credentials."""

    def __init__(self, home: Path, project: str, timeout: float) -> None:
        (home / project).mkdir(parents=True, exist_ok=True)
        super().__init__(_ScratchProfile(home, home / project, timeout))

    @property
    def place(self) -> Place:
        return current_place(self.profile, self.here.scan())
