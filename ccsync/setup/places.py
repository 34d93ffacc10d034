"""Finds the places that `init` offers as a remote. It connects to none."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.folder_store import url_of_folder
from ccsync.files.system import find_program
from ccsync.git.identity import without_credentials
from ccsync.setup.config_edits import below_home

STORE_NAME = "ccsync"
_CLOUD_FOLDERS = {  # by their globs in the home
    "Dropbox": ("Dropbox", "Library/CloudStorage/Dropbox*"),
    "iCloud Drive": ("Library/Mobile Documents/com~apple~CloudDocs", "iCloudDrive"),
    "OneDrive": ("OneDrive", "OneDrive - *", "Library/CloudStorage/OneDrive*"),
    "Google Drive": ("Library/CloudStorage/GoogleDrive*/My Drive", "Google Drive/My Drive", "My Drive", "Google Drive"),
}
_FORGES = re.compile(r"github|gitlab|bitbucket|codeberg|visualstudio|dev\.azure|sr\.ht", re.IGNORECASE)
_MAX_HOSTS = 6
_RCLONE_SECONDS = 5


class Offered(NamedTuple):
    text: str
    url: str  # empty if the user has to type it
    is_store: bool = False  # that exists already


def offered_places(endpoints: Endpoints) -> list[Offered]:
    """Returns them in the order of likelihood. The last one asks for an address."""
    home, default = endpoints.profile.home, endpoints.default
    found = [
        Offered(f"{each.name}, your remote at {without_credentials(each.url)}", each.url, each.is_store)
        for each in sorted(endpoints.own, key=lambda each: each is not default)
    ]
    folders = cloud_folders(home)
    stores = [(service, store) for folder, service in folders.items() for store in _stores_in(folder)]
    found += [
        Offered(f"the store in {service}, {below_home(store)}", url_of_folder(store), True) for service, store in stores
    ]
    for folder, service in folders.items():
        found.append(
            Offered(f"a new store in {service}, {below_home(folder / STORE_NAME)}", url_of_folder(folder / STORE_NAME))
        )
    found += [Offered(f"the machine {host}, over SSH", f"ssh://{host}") for host in _ssh_hosts(home)]
    found += [
        Offered(f"a store at rclone:{name}{STORE_NAME}", f"rclone:{name}{STORE_NAME}") for name in _rclone_remotes()
    ]
    first_by_url = {each.url: each for each in reversed(found)}
    unique = [each for each in found if first_by_url[each.url] is each]
    return [*unique, Offered("another: an S3 bucket, a folder, an SSH host or an rclone remote", "")]


def cloud_folders(home: Path) -> dict[Path, str]:
    """Returns the folders that a service keeps in step, each with its name."""
    candidates = [("Dropbox", path) for path in _dropbox_folders(home)]
    candidates += [
        ("OneDrive", Path(os.environ[name])) for name in ("OneDrive", "OneDriveCommercial") if os.environ.get(name)
    ]
    for service, patterns in _CLOUD_FOLDERS.items():
        candidates += [(service, path) for pattern in patterns for path in sorted(home.glob(pattern))]
    if os.name == "nt":
        candidates.append(("Google Drive", Path("G:/My Drive")))
    found: dict[Path, str] = {}
    for service, path in candidates:
        if os.path.isdir(path) and not any(each.resolve().is_relative_to(path.resolve()) for each in found):
            found[path] = service
    return found


def _dropbox_folders(home: Path) -> list[Path]:
    files = [home / ".dropbox/info.json"]
    files += [Path(os.environ[name], "Dropbox/info.json") for name in ("APPDATA", "LOCALAPPDATA") if name in os.environ]
    folders = []
    for file in files:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            folders += [Path(account["path"]) for account in json.loads(file.read_bytes()).values()]
    return folders


def _stores_in(folder: Path) -> list[Path]:
    """It lists only the top: a deeper look would have the service download folder after folder."""
    try:
        tops = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    except OSError:
        return []
    candidates = [*tops, *(each / STORE_NAME for each in tops)]
    has_marker = [each for each in candidates if os.path.isfile(each / "store.json")]
    return [
        each
        for each in has_marker
        if each.name == STORE_NAME or any(os.path.isdir(each / name) for name in ("keys", "log"))
    ]


def _ssh_hosts(home: Path) -> list[str]:
    try:
        text = (home / ".ssh/config").read_text("utf-8-sig", "replace")
    except OSError:
        return []
    firsts = re.findall(r"(?im)^\s*Host[ \t=]+(\w[\w.-]*)(?=\s|$)", text)
    return [host for host in dict.fromkeys(firsts) if not _FORGES.search(host)][:_MAX_HOSTS]


def _rclone_remotes() -> list[str]:
    program = find_program("rclone")
    if program is None:
        return []
    try:
        done = subprocess.run(
            [program, "listremotes", "--ask-password=false"], input=b"", capture_output=True, timeout=_RCLONE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return re.findall(r"(?m)^\w[\w.+@ -]*:", done.stdout.decode("utf-8", "replace"))
