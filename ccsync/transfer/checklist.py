"""What only the user can do on a machine that has been set up."""

from collections.abc import Sequence

from ccsync.kinds.base import Step
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.readiness import plugins_without_marketplace, unmet_needs
from ccsync.model.place import Place
from ccsync.model.results import Note
from ccsync.model.text import names_text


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
