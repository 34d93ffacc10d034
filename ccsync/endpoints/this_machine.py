"""The machine where the command was given. Every transfer begins or ends here."""

import contextlib
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ccsync.cache import HERE, Cache
from ccsync.config import RemoteConfig
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.machine import MachineEndpoint
from ccsync.errors import CcsyncError
from ccsync.files.local import LocalFiles
from ccsync.files.private import load_state, name_for, save_state
from ccsync.legacy import remove_old_caches
from ccsync.machine.connect import fixed_folder, this_base
from ccsync.machine.handoffs import Handoffs
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.machine.reader import Care
from ccsync.machine.traces import ask_to_erase_traces
from ccsync.model.inventory import Inventory
from ccsync.model.presence import PRESENCE_CACHE, OpenOn, Presence, by_session
from ccsync.model.release import VERSION
from ccsync.model.request import Request, UserInterface
from ccsync.model.results import Note, Result
from ccsync.model.text import names_text
from ccsync.profile import Profile

# A search of this machine needs no transfer, and must start quickly.
if TYPE_CHECKING:
    from ccsync.transfer.gate import Offer
    from ccsync.transfer.plan import Transferred
    from ccsync.transfer.to_machine import MachineDestination

log = logging.getLogger(__name__)

OWN_WORD = "own-word"  # in the state folder: what is failing and waiting here, as the service last found


class ThisMachine(MachineEndpoint):
    def __init__(self, profile: Profile, ui: UserInterface) -> None:
        super().__init__("", "", RemoteConfig(""), profile, ui)

    @property
    def label(self) -> str:
        return self.profile.machine_name

    @property
    def key(self) -> str:
        return HERE

    def open_machine(self) -> Machine:
        profile = self.profile
        if profile.claude_dir.is_file():
            raise CcsyncError(f"{profile.claude_dir} is a file", "Claude Code's config directory is a folder.")
        log.debug("this machine is %s, with the config directory %s", self.label, profile.claude_dir)
        remove_old_caches()
        base = this_base(profile.home, profile.claude_dir, self.label)
        return Machine(LocalFiles(), base, "", self.cache, self.ui, fixed_folder(profile.variables), profile.own_config)

    def scan(self, *, transcripts_only: bool = False) -> MachineInventory:
        return MachineInventory(self.machine(), transcripts_only=transcripts_only)

    def scan_to_send(self, *, dry_run: bool, care: Care = "usual") -> MachineInventory:
        """Scans once no half-changed transcript or checkout can travel on."""
        errors = [] if dry_run else self.recover()
        inventory = MachineInventory(self.machine(), care=care)
        for error in errors:
            inventory.report(error)
        if not dry_run:
            inventory.exclusions.save()
        return inventory

    def send(
        self,
        source: Inventory,
        target: Endpoint,
        request: Request,
        journal: Journal,
        offers: "Sequence[Offer] | None" = None,
    ) -> "Transferred":
        """Runs a transfer from `source`, a scan of this machine. The caller has locked the target's pushes.

        Given `offers`, it sends those in place of what the request selects.
        """
        from ccsync.transfer.run import send

        request = replace(request, is_private=target.is_private)
        target.prepare(request, may_create=True)
        presence = None if request.dry_run else self.presence()
        sent = send(source, lambda: target.receiving(request, journal, presence), request, offers)
        if not request.dry_run:
            target.receipts.note_push(sent.plan, is_store=target.is_store)
            if not request.in_background and offers is None:
                target.purge_mark.unlink(missing_ok=True)
            sent = sent._replace(result=self._with_plain_folders(sent.result, source.plain_folders))
        purged = [item.id for item in sent.result.items if item.action == "purged"]
        if purged and not request.dry_run:  # what was read of them is in that endpoint's cache
            ask_to_erase_traces(self.scan().sync_state, purged)
        return sent

    def presence(self) -> Presence:
        """Returns what this machine says of itself with each push."""
        said = load_state(self.profile.state / OWN_WORD, tuple[str, str], "Other machines hear of it later.")
        failing, waiting = said or ("", "")
        open_now = self.machine().registry.presence(self.profile.machine_id())
        handed = Handoffs(self.profile.state).to_tell()
        return replace(open_now, version=VERSION, failing=failing, waiting=waiting, handed=handed)

    def _with_plain_folders(self, result: Result, folders: set[str]) -> Result:
        """Says once of each project that is no git repository that its files do not travel."""
        path = self.profile.state / "plain-folders"
        told = (load_state(path, set[str], "They are named again.") or set()) if folders else set()
        if not (new := {each for each in folders if name_for(each) not in told}):
            return result
        save_state(path, told | set(map(name_for, new)))
        text = f"{names_text(new, 5)} {'is no git repository' if len(new) == 1 else 'are no git repositories'}"
        note = Note(f"{text}, so the sessions travel, and the files do not. `git init` there changes that.")
        return replace(result, notes=[*result.notes, replace(note, is_warning=True)])

    def receive(self, source: Inventory, request: Request, journal: Journal) -> "Transferred":
        """Runs a transfer to this machine."""
        from ccsync.transfer.run import receive

        with self.receiving(request, journal, None) as destination:
            if not request.dry_run:
                destination.inventory.exclusions.save()
            return receive(source, destination, request)

    def receiving(
        self, request: Request, journal: Journal, presence: Presence | None
    ) -> contextlib.AbstractContextManager["MachineDestination"]:
        from ccsync.transfer.project_map import ProjectMap
        from ccsync.transfer.to_machine import machine_destination

        return machine_destination(self.machine(), self.profile.state, request, journal, ProjectMap(self.profile.state))

    def open_elsewhere(self, source: Inventory | None) -> dict[str, tuple[OpenOn, ...]]:
        """Returns where else each session is open. Unless another machine is asked, it goes by what was last heard."""
        records = Handoffs(self.profile.state)
        away = {each.session_id: (each.open_on,) for each in records.all()}
        return by_session(records.without_returned(self._heard_from_others(source))) | away

    def _heard_from_others(self, source: Inventory | None) -> list[Presence]:
        if source and source.url:
            return source.presences()
        heard = self.scan().presences()
        if source:
            heard += source.presences()
        for cache in Cache.all_of(self.profile.claude_dir):
            heard += cache.table(PRESENCE_CACHE, list[Presence]).get() or []
        own_id = self.profile.saved_machine_id()
        return [presence for presence in heard if presence.id != own_id]
