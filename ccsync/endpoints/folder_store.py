"""A store in a folder on this machine, and the built-in one."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from ccsync.config import RemoteConfig
from ccsync.endpoints.base import Endpoint, Usage
from ccsync.endpoints.store import StoreEndpoint
from ccsync.errors import CcsyncError
from ccsync.files.local import LocalFiles
from ccsync.files.private import data_folder, folder_key
from ccsync.model.request import Request, UserInterface
from ccsync.model.results import Note
from ccsync.profile import Profile
from ccsync.store.backend import Backend

if TYPE_CHECKING:
    from ccsync.store.store import IfMissing, Store

LOCAL = "local"


def folder_of(url: str) -> Path:
    """Returns the folder that a file:// URL names, whether it was typed or escaped."""
    typed = re.sub(r"^(localhost)?/(?=~|[A-Za-z]:)|^localhost(?=/)", "", url.removeprefix("file://"))
    return Path(unquote(typed)).expanduser()


def url_of_folder(folder: str | Path) -> str:
    return "file://" + Path(os.path.abspath(folder)).as_posix().replace("%", "%25")


class FolderStore(StoreEndpoint):
    usage = Usage("/a/folder or file:///a/folder", "a store in a folder")

    @classmethod
    def normal_url(cls, url: str) -> str:
        return url_of_folder(folder_of(url))

    @classmethod
    def is_relative(cls, url: str) -> bool:
        return not folder_of(url).anchor

    @property
    def hint_if_missing(self) -> str:
        if self.name:
            return f"Check that the disk with {folder_of(self.url)} is attached."
        return "Check the path, and that its disk is attached."

    def open_backend(self) -> Backend:
        from ccsync.store.folder_backend import FolderBackend

        return FolderBackend(LocalFiles(), str(folder_of(self.url)), self.cache)

    def open(
        self, if_missing: "IfMissing" = "fail", *, trust_cache: bool = True, focus: Collection[str] | None = None
    ) -> "Store":
        if if_missing != "fail" and self._is_away():  # a disk that is away must not get a new store in its place
            afresh = f"`ccsync remote remove {self.name}` first" if self.name else "name it with `ccsync remote add`"
            hint = f"{self.hint_if_missing} To start a new store there, {afresh}."
            raise CcsyncError(f"the store {self.label} is no longer there", hint)
        return super().open(if_missing, trust_cache=trust_cache, focus=focus)

    def _is_away(self) -> bool:
        """Whether this machine has used the store, and its folder is gone, or is empty as a mount point would be."""
        from ccsync.store.log_cache import has_seen_log

        may_be_new = self.name and self.name not in self.profile.config.remotes  # `local`, or one that is being added
        if may_be_new or any(folder_of(self.url).glob("*")):
            return False
        return self.key_file.exists() or has_seen_log(self.cache)


class LocalStore(FolderStore):
    """The store on this disk that needs no set-up. Its first push makes it, and until then it reads as empty."""

    def __init__(self, profile: Profile, ui: UserInterface, remotes: Sequence[Endpoint]) -> None:
        """`remotes` are those that the user has configured."""
        own_folder = "" if profile.is_for("~/.claude") else f"-{folder_key(profile.claude_dir)}"
        url = url_of_folder(data_folder() / f"local-store{own_folder}")
        super().__init__(LOCAL, url, RemoteConfig(url, encrypt=False), profile, ui)
        self.notes_on_push = [_stayed_here([remote.name for remote in remotes if remote.is_store])]

    def open(
        self, if_missing: "IfMissing" = "fail", *, trust_cache: bool = True, focus: Collection[str] | None = None
    ) -> "Store":
        return super().open("empty" if if_missing == "fail" else if_missing, trust_cache=trust_cache, focus=focus)

    def prepare(self, request: Request, *, may_create: bool) -> None:
        self.open("empty" if request.dry_run else "create")


def _stayed_here(stores: Sequence[str]) -> Note:
    text = "This backup stayed on this disk. To keep one elsewhere,"
    if stores:
        return Note(f"{text} name the remote, or set `default_remote`:", (f"ccsync push {stores[0]} --all",))
    return Note(f"{text} add a remote:", ("ccsync remote add s3 s3://BUCKET/claude --default",))
