"""Which remote `init` sets up."""

import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from msgspec.structs import replace

from ccsync.config import RemoteConfig
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.folder_store import LOCAL
from ccsync.errors import CcsyncError, UsageError
from ccsync.files.ssh import Address
from ccsync.git.identity import without_credentials
from ccsync.health.causes import automatic_remote
from ccsync.setup.config_edits import below_home, refuse_settings_of_others
from ccsync.setup.places import offered_places

_EXAMPLES = "such as `ccsync init ~/Dropbox/ccsync`, `ccsync init HOST` or `ccsync init s3://BUCKET/claude`"


def remote_without_asking(endpoints: Endpoints) -> str:
    """Returns the default remote, else the one that the hooks use, else the one store that there is."""
    if endpoints.default:
        return endpoints.default.name
    if (in_use := automatic_remote(endpoints)) not in ("", LOCAL):
        return in_use
    stores = [each.url for each in offered_places(endpoints) if each.is_store]
    if not stores:
        raise CcsyncError("no store was found", f"Say where your work is to be kept, {_EXAMPLES}.")
    if len(stores) > 1:
        raise CcsyncError(
            f"there are several stores: {', '.join(map(without_credentials, stores))}", "Name one: `ccsync init URL`."
        )
    return stores[0]


def remote_at(endpoints: Endpoints, text: str, options: Mapping[str, Any]) -> Endpoint:
    """Returns the remote of that name or address, with a name and with these options of `remote add`."""
    found = endpoints.find(text)
    if found.name == LOCAL:
        raise UsageError(
            f"{LOCAL} lies on this disk, where no other machine reaches it", f"Name another place, {_EXAMPLES}."
        )
    given = {key: value for key, value in options.items() if value and key != "no_encrypt"}
    refuse_settings_of_others(found.url, given)
    settings = found.settings if found.name else RemoteConfig(found.url, below_home(endpoints.profile.claude_dir))
    settings = replace(settings, encrypt=settings.encrypt and not options.get("no_encrypt"), **given)
    return endpoints.at(found.url, found.name or _new_name(endpoints, found), settings)


def _new_name(endpoints: Endpoints, remote: Endpoint) -> str:
    stem = "backup"
    if remote.url.startswith("ssh://"):
        host = Address.parse(remote.url).host
        stem = host if re.fullmatch(r"[A-Za-z][\w.-]{0,50}", host, re.ASCII) and host != LOCAL else "machine"
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in endpoints.profile.config.remotes)
