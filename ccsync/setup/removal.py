"""`ccsync uninstall`. What may be the only copy of something stays, and is named."""

import contextlib
import os
import shutil
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from ccsync.cache import Cache
from ccsync.config import config_path
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.folder_store import FolderStore, folder_of
from ccsync.endpoints.store import StoreEndpoint
from ccsync.errors import CcsyncError, to_user_error
from ccsync.files.private import cache_folder, data_folder
from ccsync.git.saved import SAVED_FOLDER
from ccsync.machine.journal import REDO, all_runs
from ccsync.machine.sync_state import CHANGING, PENDING
from ccsync.machine.trash import TRASH
from ccsync.profile import Profile
from ccsync.service.folder import ServiceFolder
from ccsync.service.install import uninstall
from ccsync.service.process import stop_service
from ccsync.service.transfers import empty_inbox
from ccsync.setup.config_edits import drop_remotes
from ccsync.store.keys import Keyring

_KEYS = "keys"


class Kept(NamedTuple):
    path: str
    reason: str


def remove_ccsync(endpoints: Endpoints) -> list[Kept]:
    """Removes what ccsync has put on this machine for one config directory. The caller has opened no endpoint."""
    profile, own = endpoints.profile, endpoints.profile.claude_dir / "ccsync"
    stop_service(ServiceFolder(profile.claude_dir))
    if own.is_dir():
        endpoints.here.recover()
        with contextlib.suppress(CcsyncError, OSError):  # what was queued is still where it came from
            empty_inbox(endpoints.here)
    with profile.settings_locked():
        uninstall(profile)
    with_key = {
        remote: reason
        for remote in endpoints.own
        if isinstance(remote, StoreEndpoint) and (reason := _why_to_keep_key(remote))
    }
    kept = [Kept(str(remote.key_file), reason) for remote, reason in with_key.items()]
    kept += _keys_of_other_stores(endpoints)
    kept += _only_copies(endpoints)
    stores = [folder_of(each.url) for each in endpoints.configured if isinstance(each, FolderStore)]
    if names := [remote.name for remote in endpoints.own if remote not in with_key]:
        drop_remotes(profile, names)
    endpoints.close()

    staying = [*(Path(each.path) for each in kept), *stores, config_path()]  # the user may have put one anywhere
    for cache in Cache.all_of(profile.claude_dir):
        cache.delete()
    for folder in (own, profile.state):
        _remove_except(folder, staying)
    return kept + _remove_shared(profile, staying)


def _why_to_keep_key(remote: StoreEndpoint) -> str:
    """Only the passphrase proves that the store can be opened without this machine."""
    if not remote.key_file.exists():
        return ""
    try:
        cipher = remote.open().cipher
        if not isinstance(cipher, Keyring) or cipher.is_opened_by(remote.passphrase(False)):
            return ""
        cause = "that passphrase does not open it"
    except (CcsyncError, OSError) as error:
        cause = to_user_error(error).message
    return f"it may be the only key to {remote.name}: {cause}. With the passphrase, a second uninstall removes it"


def _keys_of_other_stores(endpoints: Endpoints) -> list[Kept]:
    known = {remote.key_file for remote in endpoints.own if isinstance(remote, StoreEndpoint)}
    others = sorted(set((endpoints.profile.state / _KEYS).glob("*")) - known)
    return [Kept(str(path), "it may be the only key to a store that was used by its URL") for path in others]


def _only_copies(endpoints: Endpoints) -> Iterator[Kept]:
    profile, own = endpoints.profile, endpoints.profile.claude_dir / "ccsync"
    if (local := folder_of(endpoints.local.url)).exists():
        yield Kept(str(local), "it is the store `local`")
    if any(path.is_file() for path in (own / TRASH).rglob("*")):
        yield Kept(str(own / TRASH), "it has the sessions and files that were removed lately")
    for path in sorted(path for start in (PENDING, CHANGING) for path in own.glob(f"{start}*")):
        yield Kept(str(path), "it is the record of a change that has not been finished")
    if any(any(run.glob("saved-*")) for run in all_runs(profile.state / REDO)):
        yield Kept(str(profile.state / REDO), "it has what `undo` has taken away")
    clones = endpoints.here.scan().clones
    for folder in sorted((own / "git").glob("*")):
        git_folder = clones.read_state(str(folder)).git_folder
        if git_folder and os.path.isdir(saved := os.path.join(git_folder, SAVED_FOLDER)):
            yield Kept(saved, "it has the files that incoming code replaced, for `ccsync saved`")


def _remove_shared(profile: Profile, staying: Collection[Path]) -> list[Kept]:
    """Removes what all config directories have in common, unless ccsync is still in use for another."""
    data = data_folder()
    if any(path != profile.state and any(path.iterdir()) for path in (data / "state").glob("*/")):
        return []
    _remove_except(cache_folder(), [])
    _remove_except(data, [*staying, *data.glob("local-store*")])
    path = config_path()
    if not path.exists():
        return []
    text = path.read_text("utf-8-sig")
    keys = {key for key, value in tomllib.loads(text).items() if value}
    if "exclude" in keys:
        return [Kept(str(path), "it has the projects that you left out, which the next `init` must leave out too")]
    if "remotes" in keys:
        return [Kept(str(path), "it still names a remote")]
    if keys or "#" in text or path.is_symlink():
        return [Kept(str(path), "it has lines of your own")]
    path.unlink()
    if path.parent.name == "ccsync":
        with contextlib.suppress(OSError):
            path.parent.rmdir()
    return []


def _remove_except(path: Path, staying: Collection[Path]) -> None:
    if path in staying:
        return
    if path.is_dir() and any(path in each.parents for each in staying):
        for entry in list(path.iterdir()):
            _remove_except(entry, staying)
    elif path.is_dir() and not path.is_symlink():
        for entry in path.rglob("*") if os.name == "nt" else ():  # git's objects are read-only, which counts there
            entry.chmod(0o700)
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
