"""The one question about all that a transfer would have run by itself."""

from collections.abc import Sequence

from ccsync.kinds.base import Delivery, Step
from ccsync.model.results import Note
from ccsync.transfer.plan import Offer


def ask_consent(offers: Sequence[Offer], delivery: Delivery) -> bool:
    """Returns whether the user agrees. With nobody to ask, only --yes does."""
    request = delivery.request
    if request.yes or request.dry_run or request.in_background or not request.ui.can_ask:
        return request.yes
    lines = [line for kind, items in offers for line in kind.what_runs(items, delivery)]
    question = f"From now on, Claude Code on {delivery.machine.label} would run these by itself:"
    return bool(lines) and request.ui.confirm(question, list(dict.fromkeys(lines)))


def consent_notes(steps: Sequence[Step], delivery: Delivery) -> list[Note]:
    """Lists what has been made active without a question, or what waits for consent."""
    request, label = delivery.request, delivery.machine.label
    lines = tuple(dict.fromkeys(line for step in steps for line in step.runs))
    if not lines or (delivery.has_consent and not request.yes):
        return []
    if delivery.has_consent:
        return [Note(f"From now on, Claude Code on {label} runs these by itself:", details=lines)]
    return [
        Note(
            f"These would run by themselves on {label}, so none of them is active without your consent:", details=lines
        ),
        Note("To give it:", (request.rerun.adding("--yes"),)),
    ]
