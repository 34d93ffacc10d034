"""Where each file lives in a config directory."""

import re

from ccsync.claude.folders import folder_name
from ccsync.errors import ItemError
from ccsync.model.names import TRANSCRIPT, is_id, is_of_prompts, is_relative_name, is_session_file
from ccsync.model.place import Place, join

PLUGIN_FOLDER = "skills/ccsync"  # the client loads a plugin from there without being asked to
PLUGIN_SCRIPT = "hooks/ccsync.js"

_UUID_LENGTH = 36
_OWN_ID = "{id}"  # an old task list has the session id in its name a second time
_MACHINE_STATE = re.compile(r"tasks/(.*/)?\.lock")


def todo_name(file_name: str, session_id: str) -> str:
    """Returns an old task list's name within its session."""
    return "todos/" + file_name.removeprefix(session_id + "-").replace(session_id, _OWN_ID)


def is_machine_state(name: str) -> bool:
    """Whether a file in a session's folders only has a meaning on this machine."""
    return bool(_MACHINE_STATE.fullmatch(name))


def project_folder(place: Place) -> str:
    return join(place.style, place.config_dir, "projects", place.folder)


def session_path(place: Place, session_id: str, name: str) -> str:
    """Returns where a session's file lies. Every write goes through here, so names from elsewhere are checked."""
    if not is_id(session_id) or not is_relative_name(place.folder) or "/" in place.folder:
        raise ItemError(f"{place.folder}/{session_id} is not a session's name")
    if not is_session_file(name) or is_machine_state(name):
        raise ItemError(f"{name} is not a file that a session can have")
    area, _, rest = name.partition("/")
    if area == "todos" and len(session_id) != _UUID_LENGTH:  # the start of another id would name its task list
        raise ItemError(f"{name} is not a file that {session_id} can have")
    if name == TRANSCRIPT:
        relative = f"projects/{place.folder}/{session_id}.jsonl"
    elif area == "session":
        relative = f"projects/{place.folder}/{session_id}/{rest}"
    elif area in ("agents", "parent"):
        relative = f"projects/{place.folder}/{rest}"
    elif area == "todos":
        relative = f"todos/{session_id}-{rest.replace(_OWN_ID, session_id)}"
    elif area == "plans" and place.plans:
        return join(place.style, place.plans, rest)
    elif area == "plans" or is_of_prompts(name):
        relative = name
    else:
        relative = f"{area}/{session_id}/{rest}"
    return join(place.style, place.config_dir, relative)


def memory_owner(place: Place) -> str:
    """Returns the name of the project folder that has a project's auto memory.

    A subfolder or a worktree shares that of its main checkout.
    """
    if place.main and place.naming.key(place.folder) == place.naming.key(folder_name(place.project)):
        return folder_name(place.client_root or place.main)
    return place.folder


def memory_folder(place: Place) -> str:
    folder = memory_owner(place)
    if not is_relative_name(folder) or "/" in folder:
        raise ItemError(f"{folder} is not a project's folder")
    return join(place.style, place.config_dir, "projects", folder, "memory")
