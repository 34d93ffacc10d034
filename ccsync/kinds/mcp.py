"""MCP servers: the user's, and each project's own. The client makes them again; one that exists is never changed."""

import hashlib
import json
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccsync.bundle.format import BadBundle
from ccsync.claude.client_state import Servers, as_servers
from ccsync.claude.path_mapping import PathMapping
from ccsync.claude.servers import MASK, Server, description, is_server_name, masked, may_hold_secrets
from ccsync.claude.settings import digest_of
from ccsync.errors import ITEM_ERRORS, ItemError, to_user_error
from ccsync.files.streams import from_bytes
from ccsync.kinds.base import Kind, NeedsConsent, Renaming, Report, Step, Transfer, Undoing, missing_project
from ccsync.machine.client import NoClient, run_client
from ccsync.machine.consent import Run
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.writer import Writer
from ccsync.model import limits
from ccsync.model.inventory import Want
from ccsync.model.items import File, Item, item_id
from ccsync.model.lineage import advanced
from ccsync.model.place import Place, Style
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
    def title(self) -> str:
        return "MCP servers"


class McpStep(Step, frozen=True, kw_only=True):
    item: McpServers
    project: str = ""
    to_add: tuple[tuple[str, Server], ...] = ()
    by_hand: tuple[tuple[str, Server], ...] = ()  # those that the client could not be made to add


class _JournalEntry(Struct, tag="mcp"):
    name: str
    project: str
    is_removal: bool
    server: bytes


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
        projects = inventory.projects.places_of(project for project in state.projects if state.servers(project))
        # The client keeps those of a bare repository by its git folder.
        by_root = {each.client_root: each.main for each in inventory.known_projects() if each.client_root != each.root}
        projects |= {path: inventory.projects.place_of(by_root[path]) for path in projects.keys() & by_root.keys()}
        scopes = [
            ("", inventory.base),
            *((path, place) for path, place in projects.items() if selection.wants_project(place)),
        ]
        return [
            _item_for(inventory, place, state.servers(path), selection.request)
            for path, place in scopes
            if state.servers(path)
        ]

    def pick(self, stored: list[McpServers], selection: Selection) -> list[McpServers]:
        wanted = [item for item in stored if not item.place.project or selection.wants_project(item.place)]
        return wanted if selection.request.setup else []

    def unpicked_note(self, stored: list[McpServers], request: Request) -> Note | None:
        return None if request.setup else Note("The bundle also holds MCP servers. Add --setup to take them.")

    def plan(self, items: list[McpServers], transfer: Transfer, earlier: Sequence[Step]) -> list[McpStep]:
        present: dict[str, Servers] = {}  # by project, with what the steps so far add
        steps = []
        for item, match in zip(items, transfer.match_projects(items), strict=True):
            try:
                if isinstance(match, ItemError):
                    raise match
                steps.append(
                    _plan_scope(item, match if item.place.project else Match(transfer.dest.base), present, transfer)
                )
            except ITEM_ERRORS as error:
                steps.append(McpStep(item=item, outcomes=(failure(item, error),)))
        return steps

    def plan_move(self, renaming: Renaming, transfer: Transfer) -> list[McpStep]:
        """The servers stay under the old path too, since the client can remove them only in that folder."""
        inventory, steps, present = transfer.dest, [], dict[str, Servers]()
        places = inventory.projects.places_of(
            renaming.moved(place.project) for _, place in inventory.locations() if place.project
        )
        by_root = {place.client_root: place for place in places.values()}
        for old in filter(renaming.covers, inventory.settings.client_state.projects):
            new, servers = renaming.moved(old), inventory.settings.client_state.servers(old)
            if servers and inventory.files.stat([new])[0]:
                item = _item_for(
                    inventory, replace(inventory.base, project=old, main=renaming.old), servers, transfer.request
                )
                there = replace(by_root.get(new) or inventory.projects.place_of(new), main=renaming.new)
                steps.append(replace(_plan_scope(item, Match(there), present, transfer), runs=()))
        return steps

    def apply(
        self, steps: Sequence[McpStep], transfer: Transfer, writer: Writer, earlier: Sequence[Step]
    ) -> list[McpStep]:
        done = [_add_servers(step, writer) if step.to_add else step for step in steps]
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
        if now is not None and not _is_same(now, json.loads(change.server)):
            raise undoing.changed_since
        if undoing.writer:
            reverse = _JournalEntry(change.name, change.project, not change.is_removal, change.server)
            undoing.writer.journal.record([(reverse, None)])
            _carry_out(reverse, inventory)
        return True

    def check(self, item: McpServers) -> None:
        if list(item.files) != [_FILE] or item.size > limits.DOCUMENT:
            raise BadBundle("has MCP servers in a form that is not known")


def _item_for(inventory: MachineInventory, place: Place, servers: Servers, request: Request) -> McpServers:
    withheld = () if request.is_private else tuple(name for name, server in servers.items() if may_hold_secrets(server))
    if withheld:
        text = "MCP servers that may hold secrets go only to a machine, or encrypted. These stay"
        inventory.notes.append(Note(f"{text}: {', '.join(withheld)}"))
    data = json.dumps({name: server for name, server in servers.items() if name not in withheld}, indent=1).encode()
    # It is only a key for the lineage, and a name to show.
    path = f"{inventory.settings.client_state.path} ({place.project or 'user'})"
    lineage = advanced(inventory.sync_state.lineage(path), hashlib.sha256(data + repr(withheld).encode()).hexdigest())
    file = File(len(data), 0, hashlib.sha256(data).hexdigest(), lineage=lineage, path=path, generated=from_bytes(data))
    own_id = item_id(McpServers.kind, inventory.label, place.config_dir, place.project)
    return McpServers(id=own_id, place=place, files={_FILE: file}, withheld=withheld)


def _plan_scope(item: McpServers, match: Match, present: dict[str, Servers], transfer: Transfer) -> McpStep:
    inventory, project = transfer.dest, match.place.project
    if inventory.settings.client_state.error:
        raise inventory.settings.client_state.error
    if project and transfer.awaits_clone(item, project):
        step = McpStep(item=item, outcomes=(), match=replace(match, missing=True))
        return step.held_back(missing_project(item), "left-out", project)
    ours = present.setdefault(project, dict(inventory.servers_of(project)))
    to_add, notes, where = [], [], f" (in {project})" if project else ""
    mapping = PathMapping(item.place, match.place, transfer.mapped_folders(item.place))
    for name, server in _servers_in(item, transfer).items():
        server = mapping.apply(server, has_shell_lines=False)
        if name not in ours:
            to_add.append((name, ours.setdefault(name, server)))
        elif not _is_same(ours[name], server):
            notes.append(
                Note(f"The MCP server {name}{where} differs from that of {item.place.machine}, and stays as it is.")
            )
    runs = tuple(Run(f"MCP server {name}: {description(each)}{where}", digest_of(each)) for name, each in to_add)
    step = McpStep(item=item, outcomes=(), match=match, notes=tuple(notes), runs=runs, project=project)
    if not to_add:
        return replace(step, outcomes=(_outcome(step, "unchanged"),))
    if not transfer.consent.allows(runs):
        return step.held_back(NeedsConsent(), "left-out", project)
    return replace(step, outcomes=(_outcome(step, "created", ", ".join(dict(to_add))),), to_add=tuple(to_add))


def _servers_in(item: McpServers, transfer: Transfer) -> Servers:
    try:
        servers = as_servers(json.loads(transfer.read(Want(item, _FILE))))
    except (ValueError, RecursionError):
        raise ItemError("their definitions are not valid JSON") from None
    for name in [name for name in servers if not is_server_name(name)]:
        transfer.dest.report(ItemError(f"{name[:80]} is not a name that an MCP server can be added under"))
        del servers[name]
    return servers


def _is_same(one: Server, other: Server) -> bool:
    """Compares two definitions. The client fills in what one leaves out."""

    def bare(server: Server) -> Server:
        return {key: value for key, value in server.items() if value and (key, value) != ("type", "stdio")}

    return bare(one) == bare(other)


def _outcome(step: McpStep, action: Action, reason: str = "") -> Outcome:
    return outcome(step.item, action, step.project, reason=reason)


def _add_servers(step: McpStep, writer: Writer) -> McpStep:
    added, by_hand, failures = [], [], []
    for name, server in step.to_add:
        change = _JournalEntry(name, step.project, False, json.dumps(server).encode())
        try:
            writer.journal.record([(change, None)])
            _carry_out(change, writer.inventory)
            added.append(name)
        except ITEM_ERRORS as error:
            by_hand.append((name, server))
            if isinstance(error, NoClient):
                failures.append(_outcome(step, "left-out", error.message))
            else:
                failures.append(failure(step.item, error, step.project))
    outcomes = [_outcome(step, "created", ", ".join(added))] if added else []
    lines = zip(step.runs, step.to_add, strict=True) if step.runs else ()  # a move needs no consent, and has none
    runs = tuple(line for line, (name, _) in lines if name in added)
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
        remote += [name for name, server in step.to_add if "url" in server and not server.get("headers")]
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
