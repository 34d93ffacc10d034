"""What only the user can do on a machine that has been set up."""

import re
from collections.abc import Iterator, Sequence

from ccsync.claude.path_mapping import USUAL_FOLDER, is_in_usual_folder
from ccsync.claude.references import spellings
from ccsync.kinds.base import Step, Transfer
from ccsync.kinds.file_sets.decisions import FileSetStep
from ccsync.kinds.file_sets.setup_files import SetupFiles
from ccsync.kinds.mcp import McpStep
from ccsync.machine.machine import Machine
from ccsync.machine.readiness import plugins_without_marketplace, unmet_needs
from ccsync.model.items import Session
from ccsync.model.place import Place
from ccsync.model.results import Note
from ccsync.model.text import names_text


def checklist(steps: Sequence[Step], transfer: Transfer) -> list[Note]:
    """Returns the list as a note, going by the machine as it is now."""
    machine = transfer.machine
    machine.refresh()
    projects = list(dict.fromkeys(step.match.place for step in steps if step.match and step.match.place.project))
    with_sessions = [step.match.place for step in steps if step.match and isinstance(step.item, Session)]
    lines = [] if _is_logged_in(machine) else ["Log in: start `claude`, and type /login."]
    if untrusted := _untrusted(machine, with_sessions):
        lines.append(f"Trust these folders when Claude Code asks: {names_text(untrusted)}")
    lines += [f"Mend: {need}." for need in unmet_needs(machine, projects)]
    lines += [
        f"Add the marketplace of the plugin {name}, with /plugin." for name in plugins_without_marketplace(machine)
    ]
    lines += _with_old_paths(machine, steps)
    lines += _to_merge(steps)
    lines += _for_servers(machine, [step for step in steps if isinstance(step, McpStep)])
    if any(isinstance(step, FileSetStep) and step.wants_hooks for step in steps) and not transfer.request.hooks_remote:
        lines.append("The other machine pushes each turn by itself. For the same there: ccsync hooks install REMOTE")
    details = tuple(f"[ ] {line}" for line in dict.fromkeys(lines))
    return [Note(f"Left for you to do on {machine.label}:", details=details)] if lines else []


def _is_logged_in(machine: Machine) -> bool:
    has_file = ".credentials.json" in machine.listing.areas[""]
    return has_file or machine.client_state.is_logged_in or "apiKeyHelper" in machine.settings.user


def _untrusted(machine: Machine, places: Sequence[Place]) -> list[str]:
    naming, trusted = machine.base.naming, machine.client_state.trusted
    folders = sorted({place.main for place in places if place.main})
    return [path for path in folders if all(naming.parts_below(path, above) is None for above in trusted)]


def _with_old_paths(machine: Machine, steps: Sequence[Step]) -> Iterator[str]:
    """Yields the lines that name scripts and instructions with the source's paths. Only settings are mapped."""
    base, old_paths = machine.base, {}
    for place in {step.item.place for step in steps if isinstance(step, FileSetStep) and step.item.topic == "setup"}:
        if place.home != base.home and len(place.home) > 3:
            old_paths[f"the old home, {place.home},"] = spellings(place, place.home)
        if not machine.has_usual_folder and is_in_usual_folder(place):
            old_paths[f"~/.claude to {base.config_dir}"] = [*USUAL_FOLDER, place.config_dir]
    texts = SetupFiles(machine, ()).texts if old_paths else {}
    for what, spelt in old_paths.items():
        pattern = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, spelt))})[/\\]")
        names = [name for name, text in texts.items() if pattern.search(text) and not name.startswith("agent-memory/")]
        if names:
            yield f"Change {what} in: {names_text(names)}"


def _to_merge(steps: Sequence[Step]) -> Iterator[str]:
    """Yields the line that names set-up files which were put beside the machine's own, and so are not in force."""
    beside = []
    for step in steps:
        if isinstance(step, FileSetStep) and step.item.topic in ("setup", "project-setup"):
            kept = [each for each in step.decisions if each.action == "kept-both" and not (each.runs or each.error)]
            beside += [write.path for each in kept for write in each.writes]
    if beside:
        yield f"Take what you want from these into the files beside them: {names_text(beside)}"


def _for_servers(machine: Machine, steps: Sequence[McpStep]) -> Iterator[str]:
    remote, withheld = [], []
    for step in steps:
        remote += [name for name, server in step.to_add if "url" in server and not server.get("headers")]
        withheld += [name for name in step.item.withheld if name not in machine.client_state.servers(step.project)]
    if remote:
        yield f"Sign in with /mcp, where these servers ask for it: {names_text(remote)}"
    if withheld:
        yield f"Add these MCP servers, which may hold secrets and did not go unencrypted: {names_text(withheld)}"
