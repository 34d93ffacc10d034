"""What a transfer to a machine leaves for the user to do: to clone, to consent, and to finish a set-up."""

from collections.abc import Sequence

from ccsync.kinds.base import Step, Transfer, lines_of
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.readiness import plugins_without_marketplace, unmet_needs
from ccsync.model.place import Place
from ccsync.model.results import Note
from ccsync.model.text import names_text, shell_line


def missing_project_notes(steps: Sequence[Step], transfer: Transfer) -> list[Note]:
    request, dest = transfer.request, transfer.dest
    origins = {step.match.root: step.item.place.origin for step in steps if step.match and step.match.missing}
    in_snapshots = {step.match.root for step in steps if step.match and step.item.is_whole_repository}
    clones, others = [], []
    for path, origin in sorted(origins.items()):
        if origin:
            arguments = ["--", origin] if origin.startswith("-") else [origin]
            clones.append(shell_line(dest.base.style, "git", "clone", *arguments, path))
        elif path not in in_snapshots:
            others.append(path)
    notes = []
    if clones:
        can_clone = not request.clone and request.rerun.can_clone
        text = f"These projects are not on {dest.label} yet" + (". Add --clone, or run:" if can_clone else ":")
        notes.append(Note(text, tuple(clones)))
    if made := sorted(in_snapshots & origins.keys()):
        text = f"These repositories are not on {dest.label} yet, and --clone makes them from their snapshots:"
        notes.append(Note(text, details=tuple(made)))
    if others:
        text = f"These folders are not on {dest.label} yet, and have no origin to clone:"
        notes.append(Note(text, details=tuple(others)))
    return notes


def consent_notes(steps: Sequence[Step], transfer: Transfer) -> list[Note]:
    """Lists what has been made active without a question, or what waits for consent."""
    request, label, consent = transfer.request, transfer.dest.label, transfer.consent
    runs = [run for step in steps for run in step.runs]
    if request.yes:
        new = lines_of([run for run in runs if not consent.was_given_before(run)])
        return (
            [Note(f"From now on, Claude Code on {label} runs or allows these by itself:", details=new)] if new else []
        )
    waiting = lines_of([run for run in runs if not consent.allows([run])])
    if not waiting:
        return []
    text = f"These would run by themselves on {label}, or loosen permissions, so none is active without your consent:"
    if request.in_background:  # by the time that this is read, other things may be waiting
        return [Note(text, details=waiting), Note("In a terminal, this shows it and asks:", (request.rerun.line(),))]
    return [Note(text, details=waiting), Note("To give it:", (request.rerun.adding("--yes"),))]


def checklist(steps: Sequence[Step], inventory: MachineInventory, of_kinds: Sequence[str]) -> list[Note]:
    """Returns the list as a note. `of_kinds` are the lines that the kinds add to it."""
    projects = list(dict.fromkeys(step.match.place for step in steps if step.match and step.match.place.project))
    with_sessions = [step.match.place for step in steps if step.match and step.item.is_primary]
    lines = [] if _is_logged_in(inventory) else ["Log in: start `claude`, and type /login."]
    if untrusted := _untrusted(inventory, with_sessions):
        lines.append(f"Trust these folders when Claude Code asks: {names_text(untrusted)}")
    lines += [f"Mend: {need}." for need in unmet_needs(inventory, projects)]
    lines += [
        f"Add the marketplace of the plugin {name}, with /plugin." for name in plugins_without_marketplace(inventory)
    ]
    lines += of_kinds
    details = tuple(f"[ ] {line}" for line in dict.fromkeys(lines))
    return [Note(f"Left for you to do on {inventory.label}:", details=details)] if lines else []


def _is_logged_in(inventory: MachineInventory) -> bool:
    has_file = ".credentials.json" in inventory.listing.areas[""]
    return has_file or inventory.settings.client_state.is_logged_in or "apiKeyHelper" in inventory.settings.user


def _untrusted(inventory: MachineInventory, places: Sequence[Place]) -> list[str]:
    naming, trusted = inventory.base.naming, inventory.settings.client_state.trusted
    folders = sorted({place.main for place in places if place.main})
    return [path for path in folders if all(naming.parts_below(path, above) is None for above in trusted)]
