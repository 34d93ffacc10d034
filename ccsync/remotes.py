"""What a REMOTE on the command line stands for."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from ccsync.config import Config, RemoteConfig
from ccsync.errors import CcsyncError, UsageError
from ccsync.files.mounted import DIR_SCHEME
from ccsync.files.private import data_folder, name_for, private_folder
from ccsync.files.ssh import Address
from ccsync.git.identity import without_credentials
from ccsync.model.text import names_text
from ccsync.store.backend import folder_of

LOCAL = "local"

_MACHINE_SCHEMES = ("ssh://", DIR_SCHEME)
_FOLDER = re.compile(r"[/\\~]|\.\.?([/\\]|$)|[A-Za-z]:[/\\]")
_BROKEN_PASSWORD = re.compile(r"[^/?#@:\[]+:(?!\d*/|:)[^/?#@]*[/?#].*@")


@dataclass(frozen=True)
class Remote:
    """Another machine or a store, with its settings."""

    name: str  # empty for a URL or host that is not configured
    url: str
    settings: RemoteConfig

    @property
    def is_machine(self) -> bool:
        return self.url.startswith(_MACHINE_SCHEMES)

    @property
    def is_directory(self) -> bool:
        """Whether it is a config directory from elsewhere: a machine on which no program can be run."""
        return self.url.startswith(DIR_SCHEME)

    @property
    def label(self) -> str:
        if self.is_directory:
            return self.name or self.url.partition("?")[0]
        return self.name or without_credentials(self.url).removeprefix("ssh://")

    @property
    def as_argument(self) -> str:
        """What a command that is shown to the user calls it. A password is left for them to fill in."""
        return self.name or without_password(self.url)

    @property
    def hint_if_missing(self) -> str:
        """What to do if there is no store at its address. A disk that is away must not get a new one in its place."""
        if self.url.startswith("file://"):
            folder = folder_of(self.url)
            if self.name:
                return f"Check that the disk with {folder} is attached."
            return "Check the path, and that its disk is attached."
        if self.name:
            return f"It was at {without_credentials(self.url)}. Check that it has not been moved or emptied."
        return "Check the address."

    @property
    def key(self) -> str:
        """Names its cache and its unwrapped keys."""
        return name_for(self.url, self.settings.endpoint)


class Remotes:
    """Finds the remotes of one Claude config directory."""

    def __init__(self, config: Config, claude_dir: Path) -> None:
        self._config, self._claude_dir = config, claude_dir

    def all(self) -> list[Remote]:
        """Returns every configured remote, also those of other config directories."""
        return [Remote(name, _configured_url(name, each.url), each) for name, each in self._config.remotes.items()]

    def own(self) -> list[Remote]:
        return [remote for remote in self.all() if is_same_folder(remote.settings.claude_dir, self._claude_dir)]

    def names_besides_local(self, used: Remote) -> str:
        """Lists the configured remotes for a message, if the one that was used is `local`. Otherwise it is empty."""
        return names_text([remote.name for remote in self.own()]) if used.name == LOCAL else ""

    def default(self) -> Remote | None:
        return next((remote for remote in self.own() if remote.name == self._config.default_remote), None)

    def local(self) -> Remote:
        """Returns the built-in store on this disk."""
        own_folder = "" if is_same_folder("~/.claude", self._claude_dir) else f"-{identity(self._claude_dir)}"
        url = url_of(str(data_folder() / f"local-store{own_folder}"))
        return Remote(LOCAL, url, RemoteConfig(url, encrypt=False))

    def is_bundle_file(self, text: str) -> bool:
        """Whether it stands for a file, where a command takes one in the place of a remote."""
        if text in self._config.remotes or "://" in text:
            return False
        path = os.path.expanduser(text)
        if not os.path.isfile(path):
            return text.endswith(".ccsync") and not os.path.isdir(path)
        from ccsync.bundle.bundle_file import looks_like_a_bundle

        return bool(re.search(r"[./\\]", text)) or looks_like_a_bundle(Path(path))  # a script may have a host's name

    def find(self, text: str | None) -> Remote:
        """Returns what a name, URL, folder or host stands for. None stands for the default."""
        if text is None:
            return self.default() or self.local()
        found = [remote for remote in self.all() if remote.name == text]
        if not found and text == LOCAL:
            return self.local()
        if not found:
            if text.endswith(".ccsync") and os.path.isfile(os.path.expanduser(text)):
                raise CcsyncError(f"{text} is a bundle file, and no remote", "`ccsync unpack FILE` restores it.")
            url = url_of(text)
            # A machine has a config directory of its own for each of ours; a store has not.
            candidates = self.own() if url.startswith(_MACHINE_SCHEMES) else self.all()
            found = [each for each in candidates if each.url == url]
            found = found or [Remote("", url, RemoteConfig(url, str(self._claude_dir)))]
        for remote in found:
            if is_same_folder(remote.settings.claude_dir, self._claude_dir):
                return remote
        raise CcsyncError(
            f"the remote {found[0].name} belongs to {found[0].settings.claude_dir}, and this run to {self._claude_dir}",
            "Pass --claude-dir, or add a remote for this directory with `ccsync remote add`.",
        )


def identity(claude_dir: Path) -> str:
    """Returns a name for a config directory that is the same for every spelling of it."""
    return name_for(os.path.normcase(claude_dir.resolve()))


def state_folder(claude_dir: Path) -> Path:
    """Returns ccsync's own folder for a config directory: keys, journals and locks."""
    return private_folder(private_folder(data_folder() / "state") / identity(claude_dir))


def is_same_folder(typed: str, folder: Path) -> bool:
    return identity(Path(os.path.expanduser(typed))) == identity(folder)


def without_password(url: str) -> str:
    return re.sub(r"(://[^/:@]*):[^/]*@", r"\1:PASSWORD@", url)


def could_be_remote(text: str) -> bool:
    """Whether it has the form of a URL, a folder or an SSH host."""
    try:
        url_of(text)
    except CcsyncError:
        return False
    return True


def url_of(text: str) -> str:
    """Returns the one spelling of a URL, a folder or an SSH host."""
    text = text.strip()
    if not text:
        raise UsageError("the remote's name is empty", "Leave it out to use the default.")
    scheme, is_url, rest = text.partition("://")
    if is_url and scheme.lower() == "dir":
        return _directory_url(rest)
    if scheme.lower() != "file" and _BROKEN_PASSWORD.match(rest):  # a library's error would quote it as a port
        raise UsageError("that URL has a password with /, ? or # in it", "Write those as %2F, %3F and %23.")
    if is_url and scheme.lower() != "file":
        url = f"{scheme.lower()}://{rest.rstrip('/')}"
    elif is_url or _FOLDER.match(text):
        folder = os.path.abspath(folder_of(f"file://{rest}") if is_url else os.path.expanduser(text))
        return "file://" + Path(folder).as_posix().replace("%", "%25")
    elif " " in text or re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f-]+)?", text):
        raise UsageError(f"{text} is not a remote", "The remote comes before the session: ccsync push REMOTE SESSION.")
    elif text.startswith(("s3:", "sftp:", "ssh:", "file:", "dir:")):
        raise UsageError(f"{text} is not a URL", f"Begin it with {text.partition(':')[0]}://.")
    elif "/" in text:
        raise UsageError(
            f"{text} is not a remote, a URL or an SSH host",
            "For a project on another machine, write HOST --to DIR. For a folder here, start with ./ or file://.",
        )
    else:
        url = f"ssh://{text}"
    if url.startswith(("ssh://", "sftp://")):
        Address.parse(url)
    if url == "s3://":
        raise UsageError("s3:// names no bucket", "Write s3://BUCKET/PREFIX.")
    return url


def _directory_url(text: str) -> str:
    path, mark, query = text.partition("?")
    if not path:
        raise UsageError("dir:// names no folder", "Write dir:///PATH/.claude.")
    path = re.sub(r"^/(?=[A-Za-z]:)", "", path) if os.name == "nt" else path
    folder = Path(os.path.abspath(os.path.expanduser(unquote(path))))
    return DIR_SCHEME + folder.as_posix().replace("%", "%25").replace("?", "%3F") + mark + query


def _configured_url(name: str, text: str) -> str:
    if text.startswith((".", "dir://.")) or (text.startswith("file://") and not folder_of(text).anchor):
        raise CcsyncError(f"the remote {name} has a relative path: {text}", "Write it in full in the config file.")
    try:
        return url_of(text)
    except UsageError as error:
        raise CcsyncError(f"the remote {name} in the config file: {error.message}", error.hint) from None
