"""A bundle file: written once, and read whole."""

import contextlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ccsync.config import RemoteConfig
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.receipts import Fault
from ccsync.machine.journal import Journal
from ccsync.model.presence import Presence
from ccsync.model.request import Request, UserInterface
from ccsync.passphrase import get_passphrase, require_passphrase
from ccsync.profile import Profile

if TYPE_CHECKING:
    from ccsync.bundle.bundle_file import BundleInventory
    from ccsync.transfer.plan import Destination


class BundleFile(Endpoint):
    """It has no URL, and nothing of it is cached: it may be encrypted, or a stranger's."""

    def __init__(
        self,
        file: str,
        profile: Profile,
        ui: UserInterface,
        *,
        identities: Sequence[str] = (),
        recipients: Sequence[str] = (),
        encrypt: bool = False,
    ) -> None:
        """`identities` are files of private keys, for reading. `recipients` and `encrypt` are the options of `pack`."""
        super().__init__(file, "", RemoteConfig(""), profile, ui)
        self.path = Path(file).expanduser()
        self._identities = identities
        self._recipients = recipients
        self._has_passphrase = encrypt and not recipients

    @property
    def is_private(self) -> bool:
        return self._has_passphrase or bool(self._recipients)

    def scan(self, *, transcripts_only: bool = False) -> "BundleInventory":
        from ccsync.bundle.bundle_file import BundleInventory
        from ccsync.bundle.encryption import read_identities
        from ccsync.kinds import kinds_by_name

        keys = [key for path in self._identities for key in read_identities(Path(path).expanduser())]
        passphrase = partial(get_passphrase, self.ui, self.name, is_new=False)
        inventory = BundleInventory(self.path, kinds_by_name(), passphrase, keys, self.ui)
        return self.enter_context(contextlib.closing(inventory))

    def prepare(self, request: Request, *, may_create: bool) -> None:
        from ccsync.bundle.bundle_file import check_target
        from ccsync.bundle.encryption import parse_recipient

        check_target(self.path)
        for key in self._recipients:
            parse_recipient(key)
        if self._has_passphrase:
            require_passphrase(self.ui, self.name, is_new=True)

    def receiving(
        self, request: Request, journal: Journal, presence: Presence | None
    ) -> contextlib.AbstractContextManager["Destination[Any]"]:
        from ccsync.bundle.encryption import parse_recipient
        from ccsync.transfer.to_store import BundleDestination

        passphrase = partial(get_passphrase, self.ui, self.name, is_new=True) if self._has_passphrase else None
        recipients = [parse_recipient(key) for key in self._recipients]
        return contextlib.nullcontext(BundleDestination(self.path, passphrase, recipients))

    def check(self) -> list[Fault]:
        return [Fault(problem.error.message, problem.error.hint) for problem in self.scan().problems]
