"""The table from a URL's scheme to its endpoint, and how what the user types becomes a URL."""

import os
import re

from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.directory import Directory
from ccsync.endpoints.folder_store import FolderStore, url_of_folder
from ccsync.endpoints.network_stores import FsspecStore, RcloneStore, S3Store, SftpStore
from ccsync.endpoints.ssh import SshMachine
from ccsync.errors import CcsyncError, UsageError

SCHEMES: dict[str, type[Endpoint]] = {
    "ssh": SshMachine,
    "dir": Directory,
    "s3": S3Store,
    "file": FolderStore,
    "sftp": SftpStore,
    "rclone": RcloneStore,
}

_FOLDER = re.compile(r"[/\\~]|\.\.?([/\\]|$)|[A-Za-z]:[/\\]")
_SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f-]+)?")


def endpoint_class(url: str) -> type[Endpoint]:
    scheme = "rclone" if url.startswith("rclone:") else url.partition("://")[0]  # its form is the one of restic
    return SCHEMES.get(scheme, FsspecStore)


def url_of(text: str) -> str:
    """Returns the one spelling of a URL, a folder or an SSH host."""
    text = text.strip()
    if not text:
        raise UsageError("the remote's name is empty", "Leave it out to use the default.")
    if text.startswith("rclone:"):
        return RcloneStore.normal_url(text)
    scheme, is_url, rest = text.partition("://")
    if is_url:
        url = f"{scheme.lower()}://{rest}"
        return endpoint_class(url).normal_url(url)
    if _FOLDER.match(text):
        return url_of_folder(os.path.expanduser(text))
    if " " in text or _SESSION_ID.fullmatch(text):
        raise UsageError(f"{text} is not a remote", "The remote comes before the session: ccsync push REMOTE SESSION.")
    scheme, has_colon, _ = text.partition(":")
    if has_colon and scheme in SCHEMES:
        raise UsageError(f"{text} is not a URL", f"Begin it with {scheme}://.")
    if "/" in text:
        raise UsageError(
            f"{text} is not a remote, a URL or an SSH host",
            "For a project on another machine, write HOST --to DIR. For a folder here, start with ./ or file://.",
        )
    return SshMachine.normal_url(f"ssh://{text}")


def configured_url(name: str, text: str) -> str:
    """Returns the one spelling of the `url` of a remote in the config file."""
    if text.startswith(".") or ("://" in text and endpoint_class(text).is_relative(text)):
        raise CcsyncError(f"the remote {name} has a relative path: {text}", "Write it in full in the config file.")
    try:
        return url_of(text)
    except UsageError as error:
        raise CcsyncError(f"the remote {name} in the config file: {error.message}", error.hint) from None


def could_be_remote(text: str) -> bool:
    """Whether it has the form of a URL, a folder or an SSH host."""
    try:
        url_of(text)
    except CcsyncError:
        return False
    return True
