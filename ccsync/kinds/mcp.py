"""MCP servers: the user's, and each project's own. They merge by name, and the client makes each change."""

import hashlib
import json
import time
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccsync.bundle.format import BadBundle
from ccsync.claude.client_state import Servers, as_servers
from ccsync.claude.path_mapping import PathMapping
from ccsync.claude.servers import MASK, Server, description, is_server_name, masked, may_hold_secrets
from ccsync.claude.setting_keys import Key
from ccsync.claude.settings import digest_of
from ccsync.errors import ITEM_ERRORS, ItemError, to_user_error
from ccsync.files.streams import from_bytes
from ccsync.kinds.base import Effect, Kind, NeedsConsent, Renaming, Report, Step, Transfer, Undoing, missing_project
from ccsync.kinds.by_key import KeyChange, Keyed, key_changes, with_keys_stamped
from ccsync.machine.client import NoClient, run_client
from ccsync.machine.consent import Run
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.record_log import encoded
from ccsync.machine.writer import Writer
from ccsync.model import limits
from ccsync.model.inventory import Want
from ccsync.model.items import File, Item, item_id
from ccsync.model.lineage import Lineage, mark
from ccsync.model.place import Place, Style
from ccsync.model.records import FILE, FileRecord
from ccsync.model.request import Match, Request, Selection
from ccsync.model.results import Action, Note, Outcome, failure, outcome
from ccsync.model.text import in_folder, names_text, shell_line

_FILE = "servers.json"


class _StoredDetails(Struct):
    withheld: tuple[str, ...] = ()


class McpServers(Item, frozen=True, kw_only=True):
    """The servers of one scope: the user's if its place has no project."""

    kind = "mcp"
    stored_details = _StoredDetails

    withheld: tuple[str, ...] = ()  # the names of those that stayed, since the way here was not private

    @property
    def option(self) -> str:
        return "--setup"

    @property
    def title(self) -> str:
        return "MCP servers"


class McpStep(Step, frozen=True, kw_only=True):
    item: McpServers
    project: str = ""
    changes: tuple[KeyChange, ...] = ()
    key: str = ""  # by which the machine remembers that scope
    lineage: Lineage | None = None  # with none of the changes
    by_hand: tuple[tuple[str, Server], ...] = ()  # those that the client could not be made to add


class _JournalEntry(Struct, tag="mcp"):
    name: str
    project: str
    is_removal: bool
    server: bytes
    record: tuple[str, str] | None = None  # as in an edit


class McpKind(Kind[McpServers, McpStep]):
    item_type = McpServers

    def collect(self, inventory: MachineInventory, selection: Selection) -> list[McpServers]:
        if not selection.request.setup:
            return []
        state = inventory.settings.client_state
        if state.error:
            inventory.notes.append(
                Note(f"The MCP servers stay on {inventory.label}: {to_user_error(state.error).message}")
            )
        # A scope that has been exchanged may have lost its last server.
        known = {path for path in ("", *state.projects) if state.servers(path) or _was_exchanged(inventory, path)}
        projects = inventory.projects.places_of(known - {""})
        # The client keeps those of a bare repository by its git folder.
        places = inventory.projects_for(selection) if projects else []
        by_root = {each.client_root: each.main for each in places if each.client_root != each.root}
        projects |= {path: inventory.projects.place_of(by_root[path]) for path in projects.keys() & by_root.keys()}
        scopes = [
            ("", inventory.base),
            *((path, place) for path, place in projects.items() if selection.wants_project(place)),
        ]
        return [
            _item_for(inventory, place, path, selection.request)
            for path, place in scopes
            if path in known and not state.error
        ]

    def pick(self, stored: list[McpServers], selection: Selection) -> list[McpServers]:
        wanted = [item for item in stored if not item.place.project or selection.wants_project(item.place)]
        return wanted if selection.request.setup else []

    def unpicked_note(self, stored: list[McpServers], request: Request) -> Note | None:
        return None if request.setup else Note("The bundle also holds MCP servers. Add --setup to take them.")

    def plan(self, items: list[McpServers], transfer: Transfer, earlier: Sequence[Step]) -> list[McpStep]:
        present: dict[str, Keyed] = {}  # by project, with what the steps so far add
        steps = []
        for item, match in zip(items, transfer.match_projects(items), strict=True):
            try:
                if isinstance(match, ItemError):
                    raise match
                steps.append(
                    _plan_scope(
                        item, match if item.place.project else Match(transfer.dest.base), present, transfer, items
                    )
                )
            except ITEM_ERRORS as error:
                steps.append(McpStep(item=item, outcomes=(failure(item, error),)))
        return steps

    def plan_move(self, renaming: Renaming, transfer: Transfer) -> list[McpStep]:
        """The servers stay under the old path too, since the client can remove them only in that folder."""
        inventory, steps, present = transfer.dest, [], dict[str, Keyed]()
        places = inventory.projects.places_of(
            renaming.moved(place.project) for _, place in inventory.locations() if place.project
        )
        by_root = {place.client_root: place for place in places.values()}
        for old in filter(renaming.covers, inventory.settings.client_state.projects):
            new, servers = renaming.moved(old), inventory.settings.client_state.servers(old)
            if servers and inventory.files.stat([new])[0]:
                item = _item_for(
                    inventory, replace(inventory.base, project=old, main=renaming.old), old, transfer.request
                )
                there = replace(by_root.get(new) or inventory.projects.place_of(new), main=renaming.new)
                steps.append(replace(_plan_scope(item, Match(there), present, transfer), runs=()))
        return steps

    def apply(
        self, steps: Sequence[McpStep], transfer: Transfer, writer: Writer, earlier: Sequence[Step]
    ) -> list[McpStep]:
        done = [_change_servers(step, writer) if step.lineage else step for step in steps]
        transfer.source.remember([step.item for step in done])
        return done

    def report(self, steps: Sequence[McpStep], transfer: Transfer, earlier: Sequence[Step]) -> Report:
        to_do = _to_do(steps, transfer.dest) if transfer.wants_checklist else []
        return Report(_notes_by_hand(steps, transfer.dest), to_do)

    def title_of_entry(self, entry: bytes) -> str:
        return f"MCP server {msgspec.json.decode(entry, type=_JournalEntry).name}"

    def undo(self, entry: bytes, undoing: Undoing) -> bool:
        change, inventory = msgspec.json.decode(entry, type=_JournalEntry), undoing.inventory.rescan()
        now = inventory.servers_of(change.project).get(change.name)
        if (now is None) != change.is_removal:
            return False
        if now is not None and _bare(now) != _bare(json.loads(change.server)):
            raise undoing.changed_since
        if undoing.writer:
            records = undoing.writer.inventory.sync_state.records
            record = change.record and (change.record[0], records.raw(change.record[0]).decode())
            reverse = _JournalEntry(change.name, change.project, not change.is_removal, change.server, record)
            undoing.writer.journal.record([(reverse, None)])
            _carry_out(reverse, inventory)
            if change.record:
                undoing.writer.remember(change.record[0], change.record[1].encode())
        return True

    def check(self, item: McpServers) -> None:
        if list(item.files) != [_FILE] or item.size > limits.DOCUMENT:
            raise BadBundle("has MCP servers in a form that is not known")


def _key_of(inventory: MachineInventory, root: str) -> str:
    """Returns what stands for the path of a scope's servers. `root` is what the client calls its project."""
    return f"{inventory.settings.client_state.path} ({root or 'user'})"


def _was_exchanged(inventory: MachineInventory, root: str) -> bool:
    return bool(inventory.sync_state.records.raw(FILE + _key_of(inventory, root)))


def _values_of(servers: Servers) -> dict[Key, Server]:
    return {Key((name,)): server for name, server in servers.items()}


def _lineage_of(inventory: MachineInventory, root: str) -> Lineage:
    state, client = inventory.sync_state, inventory.settings.client_state
    servers = _all_bare(client.servers(root))
    lineage = state.lineage(_key_of(inventory, root), mark(digest_of(servers)), 0)
    # Nobody has deleted the servers that went with a whole `.claude.json`, or with a project's part of it.
    is_purged = root and not servers and sum(not each.is_deleted for each in lineage.keys.values()) > 1
    is_lost = is_purged or lineage.form != client.began or not client.lists_servers(root)
    last = {key: each for key, each in lineage.keys.items() if not is_lost or each.is_deleted}
    keys = with_keys_stamped(Keyed(_values_of(servers), last), state.author, time.time() if is_lost else 0)
    return replace(lineage, keys=keys, form=client.began)


def _item_for(inventory: MachineInventory, place: Place, root: str, request: Request) -> McpServers:
    servers, lineage = inventory.settings.client_state.servers(root), _lineage_of(inventory, root)
    withheld = () if request.is_private else tuple(name for name, server in servers.items() if may_hold_secrets(server))
    if withheld:
        text = "MCP servers that may hold secrets go only to a machine, or encrypted. These stay"
        inventory.notes.append(Note(f"{text}: {', '.join(withheld)}"))
    data = json.dumps({name: server for name, server in servers.items() if name not in withheld}, indent=1).encode()
    path = _key_of(inventory, root)
    file = File(len(data), 0, hashlib.sha256(data).hexdigest(), lineage=lineage, path=path, generated=from_bytes(data))
    own_id = item_id(McpServers.kind, inventory.label, place.config_dir, place.project)
    return McpServers(id=own_id, place=place, files={_FILE: file}, withheld=withheld)


def _plan_scope(
    item: McpServers, match: Match, present: dict[str, Keyed], transfer: Transfer, offered: Sequence[McpServers] = ()
) -> McpStep:
    inventory, project = transfer.dest, match.place.project
    if inventory.settings.client_state.error:
        raise inventory.settings.client_state.error
    if project and transfer.awaits_clone(item, project):
        step = McpStep(item=item, outcomes=(), match=replace(match, missing=True))
        return step.held_back(missing_project(item), "left-out", project)
    root = project and (inventory.projects.place_of(project).client_root or project)
    own = _lineage_of(inventory, root)
    ours = present.get(project) or Keyed(_values_of(_all_bare(inventory.servers_of(project))), own.keys)
    mapping = PathMapping(item.place, match.place, transfer.mapped_folders(item.place))
    servers = _servers_in(item, transfer)
    source = Keyed(_values_of(_all_bare(servers)), _keys_of(item))
    if not source.lineages or transfer.request.is_with_bundle:  # then it only adds
        source = Keyed(source.values, with_keys_stamped(Keyed(source.values, {}), item.files[_FILE].sha256[:8], 0))
    rivals = [
        _keys_of(each) for each in offered if each.place.names & item.place.names or not (project or each.place.project)
    ]
    changes, lineages = key_changes(
        source, ours, lambda key, each: (key, mapping.apply(each, has_shell_lines=False)), rivals
    )
    where, notes, runs, taken = f" (in {project})" if project else "", [], [], []
    for change in changes:
        name = change.key.name
        if change.collides:
            text = (
                f"The MCP server {name}{where} differs from that of {item.place.machine}, and stays as it is. "
                "To settle it, remove the one that you do not want with `claude mcp remove`. The other takes its place."
            )
            notes.append(Note(text, is_warning=True))
        elif change.is_removal:
            taken.append(change)
        else:
            runs.append(Run(f"MCP server {name}: {description(change.value)}{where}", digest_of(change.value)))
            taken += [change] if transfer.consent.allows(runs[-1:]) else []
    values = {key: value for key, value in ours.values.items() if key not in {each.key for each in taken}}
    values |= {each.key: each.value for each in taken if not each.is_removal}
    present[project] = Keyed(values, lineages | {each.id: each.lineage for each in taken})
    step = McpStep(item=item, outcomes=(), match=match, notes=tuple(notes), runs=tuple(runs), project=project)
    step = replace(step, changes=tuple(taken), key=FILE + _key_of(inventory, root), lineage=replace(own, keys=lineages))
    waits = not transfer.consent.allows(runs)
    if waits and not taken:
        return replace(step, effect="changes").held_back(NeedsConsent(), "left-out", project)
    effect: Effect = "conflicts" if notes else "changes" if taken else "none"
    return replace(step, outcomes=(_outcome_of(step, taken, waits),), effect=effect)


def _keys_of(item: McpServers) -> dict[str, Lineage]:
    lineage = item.files[_FILE].lineage
    return lineage.keys if lineage else {}


def _servers_in(item: McpServers, transfer: Transfer) -> Servers:
    try:
        servers = as_servers(json.loads(transfer.read(Want(item, _FILE))))
    except (ValueError, RecursionError):
        raise ItemError("their definitions are not valid JSON") from None
    for name in [name for name in servers if not is_server_name(name)]:
        transfer.dest.report(ItemError(f"{name[:80]} is not a name that an MCP server can be added under"))
        del servers[name]
    return servers


def _bare(server: Server) -> Server:
    """Returns a definition without what the client fills in."""
    return {key: value for key, value in server.items() if value and (key, value) != ("type", "stdio")}


def _all_bare(servers: Servers) -> Servers:
    return {name: _bare(server) for name, server in servers.items()}


def _outcome(step: McpStep, action: Action, reason: str = "") -> Outcome:
    return outcome(step.item, action, step.project, reason=reason)


def _outcome_of(step: McpStep, changes: Sequence[KeyChange], waits: bool = False) -> Outcome:
    added = [each.key.name for each in changes if not each.is_removal]
    removed = tuple(each.key.name for each in changes if each.is_removal)
    action: Action = "created" if added else "updated" if removed else "unchanged"
    return replace(_outcome(step, action, ", ".join(added)), removed=removed, waits_for_consent=waits)


def _change_servers(step: McpStep, writer: Writer) -> McpStep:
    assert step.lineage
    done, by_hand, failures, lineage = [], [], [], step.lineage
    inventory = writer.rescan() if step.changes else writer.inventory
    for change in step.changes:
        name, after = change.key.name, replace(lineage, keys=lineage.keys | {change.id: change.lineage})
        # As with a file, bringing back what was deleted is news for the other machines.
        record = (step.key, encoded(FileRecord(after if change.is_removal else lineage)).decode())
        old = inventory.servers_of(step.project).get(name)
        entries = [(True, old)] if old is not None else []
        entries += [] if change.is_removal else [(False, change.value)]
        try:
            for is_removal, server in entries:
                entry = _JournalEntry(name, step.project, is_removal, json.dumps(server).encode(), record)
                writer.journal.record([(entry, None)])
                _carry_out(entry, inventory)
                if is_removal and not change.is_removal:  # were the next call to fail, it must not count as deleted
                    lineage = replace(
                        lineage, keys={key: each for key, each in lineage.keys.items() if key != change.id}
                    )
            done.append(change)
            lineage = after
        except ITEM_ERRORS as error:
            by_hand += [] if change.is_removal else [(name, change.value)]
            if isinstance(error, NoClient):
                failures.append(_outcome(step, "left-out", error.message))
            else:
                failures.append(failure(step.item, error, step.project))
    missed = {each.id for each in step.changes if each not in done}
    if done:  # the client may have started for the first time
        lineage = replace(lineage, form=writer.rescan().settings.client_state.began)
    if lineage.keys:
        writer.remember(step.key, encoded(FileRecord(lineage)))
    if not missed:
        return step
    outcomes = [_outcome_of(step, done)] if done else []
    names = [f"MCP server {name}:" for name, _ in by_hand]
    runs = tuple(run for run in step.runs if not run.text.startswith(tuple(names)))
    return replace(step, outcomes=(*outcomes, *dict.fromkeys(failures)), by_hand=tuple(by_hand), runs=runs)


def _scope(project: str) -> list[str]:
    return ["-s", "local" if project else "user"]


def _carry_out(change: _JournalEntry, inventory: MachineInventory) -> None:
    if change.is_removal:
        run_client(inventory, ["mcp", "remove", *_scope(change.project), change.name], change.project)
    else:  # on standard input, since any user can read a command line
        run_client(
            inventory, ["mcp", "add-json", *_scope(change.project), change.name, "-"], change.project, change.server
        )


def command_by_hand(style: Style, project: str, name: str, server: Server) -> str:
    """Returns the line that adds a server, with its secrets masked."""
    definition = json.dumps(masked(server))
    if style == "windows":  # its own PowerShell drops the quotes inside an argument
        add = shell_line(style, "claude", "mcp", "add-json", name, "-", *_scope(project))
        line = f"{shell_line(style, definition)} | {add}"
    else:
        line = shell_line(style, "claude", "mcp", "add-json", name, definition, *_scope(project))
    return in_folder(style, project, line) if project else line


def _notes_by_hand(steps: Sequence[McpStep], inventory: MachineInventory) -> list[Note]:
    commands = [
        command_by_hand(inventory.base.style, step.project, name, server)
        for step in steps
        for name, server in step.by_hand
    ]
    if not commands:
        return []
    text = f'Add these MCP servers on {inventory.label}, with the real value in the place of each "{MASK}":'
    return [Note(text, tuple(commands))]


def _to_do(steps: Sequence[McpStep], inventory: MachineInventory) -> list[str]:
    remote, withheld, lines = [], [], []
    for step in steps:
        remote += [
            each.key.name
            for each in step.changes
            if not each.is_removal and "url" in each.value and "headers" not in each.value
        ]
        withheld += [
            name for name in step.item.withheld if name not in inventory.settings.client_state.servers(step.project)
        ]
    if remote:
        lines.append(f"Sign in with /mcp, where these servers ask for it: {names_text(remote)}")
    if withheld:
        lines.append(
            f"Add these MCP servers, which may hold secrets and did not go unencrypted: {names_text(withheld)}"
        )
    return lines
