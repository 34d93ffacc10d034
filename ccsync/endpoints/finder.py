"""Finds the endpoint that a word on the command line stands for."""

import contextlib
import logging
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ccsync.config import RemoteConfig
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.bundle import BundleFile
from ccsync.endpoints.folder_store import LOCAL, LocalStore
from ccsync.endpoints.schemes import configured_url, endpoint_class, url_of
from ccsync.endpoints.store import StoreEndpoint
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.errors import CcsyncError, UsageError
from ccsync.machine.traces import erase_traces_if_asked
from ccsync.model.request import UserInterface
from ccsync.model.text import names_text
from ccsync.profile import Profile

log = logging.getLogger(__name__)


class Endpoints(contextlib.ExitStack):
    """The endpoints of one config directory. Closing it closes each that it has handed out."""

    def __init__(self, profile: Profile, ui: UserInterface | None = None) -> None:
        super().__init__()
        self.profile = profile
        self.ui = ui or UserInterface()
        self.callback(erase_traces_if_asked, profile.claude_dir)  # last of all
        self.here = self.enter_context(ThisMachine(profile, self.ui))

    def at(self, url: str, name: str = "", settings: RemoteConfig | None = None) -> Endpoint:
        """Returns the endpoint at a URL that `url_of` has spelt."""
        settings = settings or RemoteConfig(url, str(self.profile.claude_dir))
        return self.enter_context(endpoint_class(url)(name, url, settings, self.profile, self.ui))

    @cached_property
    def configured(self) -> list[Endpoint]:
        """Every remote in the config file, also those of other config directories."""
        remotes = self.profile.config.remotes
        return [self.at(configured_url(name, each.url), name, each) for name, each in remotes.items()]

    @cached_property
    def own(self) -> list[Endpoint]:
        return [remote for remote in self.configured if self.profile.is_for(remote.settings.claude_dir)]

    @cached_property
    def local(self) -> LocalStore:
        return self.enter_context(LocalStore(self.profile, self.ui, self.own))

    @property
    def default(self) -> Endpoint | None:
        return next((remote for remote in self.own if remote.name == self.profile.config.default_remote), None)

    def find(self, text: str | None) -> Endpoint:
        """Returns what a name, URL, folder or host stands for. None stands for the default."""
        if text is None:
            return self.default or self.local
        found = [remote for remote in self.configured if remote.name == text]
        if not found and text == LOCAL:
            return self.local
        found = found or self._by_url(text)
        for remote in found:
            if self.profile.is_for(remote.settings.claude_dir):
                return remote
        name, owner = found[0].name, found[0].settings.claude_dir
        raise CcsyncError(
            f"the remote {name} belongs to {owner}, and this run to {self.profile.claude_dir}",
            "Pass --claude-dir, or add a remote for this directory with `ccsync remote add`.",
        )

    def _by_url(self, text: str) -> list[Endpoint]:
        if text.endswith(".ccsync") and os.path.isfile(os.path.expanduser(text)):
            raise CcsyncError(f"{text} is a bundle file, and no remote", "`ccsync unpack FILE` restores it.")
        url = url_of(text)
        # A machine has a config directory of its own for each of ours; a store has not.
        candidates = self.configured if endpoint_class(url).is_store else self.own
        return [remote for remote in candidates if remote.url == url] or [self.at(url)]

    def find_store(self, text: str | None) -> StoreEndpoint:
        remote = self.find(text)
        if not isinstance(remote, StoreEndpoint):
            raise UsageError(f"{remote.label} is a machine, not a store", "`ccsync remote list` shows your stores.")
        return remote

    def find_source(self, text: str | None, identities: Sequence[str] = ()) -> Endpoint:
        """Returns a remote or a bundle file, or with None this machine. `identities` are files of private keys."""
        if text is None:
            return self.here
        if self.is_bundle_file(text):
            return self.enter_context(BundleFile(text, self.profile, self.ui, identities=identities))
        return self.find(text)

    def is_bundle_file(self, text: str) -> bool:
        """Whether it stands for a file, where a command takes one in the place of a remote."""
        if text in self.profile.config.remotes or "://" in text or text.startswith("rclone:"):
            return False
        path = os.path.expanduser(text)
        if not os.path.isfile(path):
            return text.endswith(".ccsync") and not os.path.isdir(path)
        from ccsync.bundle.bundle_file import looks_like_a_bundle

        return bool(re.search(r"[./\\]", text)) or looks_like_a_bundle(Path(path))  # a script may have a host's name

    def names_besides_local(self, used: Endpoint) -> str:
        """Lists the configured remotes for a message, if the one that was used is `local`. Otherwise it is empty."""
        return names_text([remote.name for remote in self.own]) if used.name == LOCAL else ""

    def mention_others(self, typed: object, used: Endpoint) -> None:
        """Logs the names of the configured remotes, if the command named none and so used `local`."""
        if typed is None and (names := self.names_besides_local(used)):
            log.info("No remote is the default, so ccsync took local. You also have: %s.", names)
