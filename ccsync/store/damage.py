"""The errors for what is wrong in a store, each with the command that mends it."""

from ccsync.errors import ItemError
from ccsync.model.items import Item
from ccsync.model.text import count_text


class Damage:
    """Makes the errors of one store."""

    def __init__(self, argument: str) -> None:
        """`argument` names the store on a command line. Without it, a command would go to the default remote."""
        self._argument = argument
        self._rebuild = f"`ccsync store verify {argument} --rebuild`"

    def not_here(self, name: str) -> ItemError:
        hint = f"If a sync tool carries the store, wait for it. If it is lost, run {self._rebuild}."
        return ItemError(f"bundles/{name} is not here yet", hint)

    def wrong(self, name: str, how: str = "is not what was stored") -> ItemError:
        return ItemError(f"bundles/{name} {how}", f"Run {self._rebuild}, then push from a machine that has it.")

    def lost(self, item: Item) -> ItemError:
        push = f"ccsync push {self._argument} --all {item.option}".strip()
        name = (
            f'{item.id[:8]} "{item.title}"' if item.is_primary else f"{item.title} of {item.place.main or 'the user'}"
        )
        return ItemError(
            f"the newest version of {name} cannot be restored, since a bundle is missing or damaged",
            f"It was pushed from {item.place.machine}. On a machine that has it, `{push}` sends it again. If none has, "
            f"{self._rebuild} gives it up.",
        )

    def pruned_base(self, name: str, machine: str) -> ItemError:
        """For a version that was pushed, while offline, onto one that `prune` has since deleted."""
        return ItemError(
            f"bundles/{name} adds to a version that `store prune` has deleted, so what it adds cannot be restored",
            f"Push from {machine} again. If that machine is gone, {self._rebuild} gives it up.",
        )

    def unlogged(self, name: str) -> ItemError:
        hint = f"Unless a push is under way, run {self._rebuild}."
        return ItemError(f"bundles/{name} is not in the log, so a pull would not bring it", hint)

    def gap(self, label: str, objects: int) -> ItemError:
        return ItemError(
            f"the log of {label} is not whole: it lacks {count_text(objects, 'object')} in bundles/",
            f"If a push is under way, or a sync tool carries the store, wait for it. Otherwise run {self._rebuild}.",
        )

    def oversized_entry(self, name: str) -> ItemError:
        return ItemError(f"log/{name} is larger than any entry that ccsync writes", f"Run {self._rebuild}.")

    def unreadable_entry(self, name: str, *, is_encrypted: bool) -> ItemError:
        if is_encrypted:
            message = f"log/{name} cannot be read: it is damaged, or was written with another key"
            return ItemError(message, f"Give the passphrase once more, or run {self._rebuild}.")
        hint = f"If a sync tool carries the store, wait for it. Otherwise run {self._rebuild}."
        return ItemError(f"log/{name} cannot be read: it is damaged", hint)
