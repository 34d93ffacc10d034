"""Where each file lives in a config directory."""

import re

from ccsync.claude.folders import folder_name
from ccsync.errors import ItemError
from ccsync.model.items import Topic
from ccsync.model.names import HISTORY, TRANSCRIPT, is_id, is_relative_name, is_session_file
from ccsync.model.place import Place, join

SETUP_FILES = ("CLAUDE.md", "keybindings.json", "settings.json")
SETUP_FOLDERS = ("rules", "skills", "agents", "commands", "output-styles")
PROJECT_SETUP_FILE = "CLAUDE.local.md"
NEVER_IN_SETUP = frozenset(
    {".git", "node_modules", ".venv", "venv", "site-packages", "__pycache__", ".DS_Store", ".credentials.json", ".env"}
)

_UUID_LENGTH = 36
_OWN_ID = "{id}"  # an old task list has the session id in its name a second time
_MACHINE_STATE = re.compile(r"tasks/(.*/)?\.lock")


def todo_name(file_name: str, session_id: str) -> str:
    return "todos/" + file_name.removeprefix(session_id + "-").replace(session_id, _OWN_ID)


def is_machine_state(name: str) -> bool:
    return bool(_MACHINE_STATE.fullmatch(name))


def project_folder(place: Place) -> str:
    return join(place.style, place.config_dir, "projects", place.folder)


def session_path(place: Place, session_id: str, name: str) -> str:
    """Every write to a session goes through here, so this is where names from elsewhere are checked."""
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
    elif area == "agents":
        relative = f"projects/{place.folder}/{rest}"
    elif area == "todos":
        relative = f"todos/{session_id}-{rest.replace(_OWN_ID, session_id)}"
    elif area == "plans" or name == HISTORY:
        relative = name
    else:
        relative = f"{area}/{session_id}/{rest}"
    return join(place.style, place.config_dir, relative)


def documents_folder(place: Place, topic: Topic) -> str:
    if topic == "memory":
        # A subfolder or a worktree shares the memory of its main checkout.
        folder = folder_name(place.main) if place.folder == folder_name(place.project) and place.main else place.folder
        if not is_relative_name(folder) or "/" in folder:
            raise ItemError(f"{folder} is not a project's folder")
        return join(place.style, place.config_dir, "projects", folder, "memory")
    return place.config_dir if topic == "setup" else place.main


def document_path(place: Place, topic: Topic, name: str) -> str:
    parts = name.split("/")
    allowed = {
        "memory": True,
        "setup": name in SETUP_FILES or (len(parts) > 1 and parts[0] in SETUP_FOLDERS),
        "project-setup": name == PROJECT_SETUP_FILE,
    }[topic]
    if not allowed or not is_relative_name(name):
        raise ItemError(f"{name} is not a {topic} file")
    return join(place.style, documents_folder(place, topic), name)
