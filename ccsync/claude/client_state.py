"""`.claude.json`, the client's own state. Of all that is in it, only the MCP servers travel."""

import json
from typing import Any

CLIENT_STATE = ".claude.json"

Servers = dict[str, dict[str, Any]]
"""The definitions of MCP servers, by name."""


class ClientState:
    """What ccsync reads of the file. If it cannot be read it says nothing, and `error` tells why."""

    def __init__(self, path: str, data: bytes, error: Exception | None = None) -> None:
        self.path, self.error = path, error
        try:
            self._values = _as_object(json.loads(data) if data.strip() else {})
        except (ValueError, RecursionError):
            self._values, self.error = {}, OSError(f"{path} is not valid JSON")
        self._projects = _as_object(self._values.get("projects"))

    @property
    def projects(self) -> list[str]:
        """The folders that the client has been opened in."""
        return list(self._projects)

    @property
    def is_logged_in(self) -> bool:
        return bool(self._values.get("oauthAccount") or self._values.get("primaryApiKey"))

    @property
    def trusted(self) -> list[str]:
        return [path for path, entry in self._projects.items() if _as_object(entry).get("hasTrustDialogAccepted")]

    @property
    def began(self) -> str:
        """Changes when the client makes the file anew."""
        return str(self._values.get("firstStartTime", ""))

    def servers(self, project: str = "") -> Servers:
        """Returns the user's MCP servers, or one project's own."""
        return as_servers(self._owner(project).get("mcpServers"))

    def lists_servers(self, project: str) -> bool:
        """Whether it has such a list at all. Removing the last server leaves an empty one."""
        return "mcpServers" in self._owner(project)

    def _owner(self, project: str) -> dict[str, Any]:
        if not project:
            return self._values
        # On Windows the client writes these paths with forward slashes.
        return _as_object(self._projects.get(project) or self._projects.get(project.replace("\\", "/")))


def as_servers(value: Any) -> Servers:
    return {name: server for name, server in _as_object(value).items() if isinstance(server, dict)}


def _as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
