"""Tells of all that a transfer would have run by itself, whichever kind brings it."""

from collections.abc import Sequence

from ccsync.kinds.base import Step, Transfer, lines_of
from ccsync.model.results import Note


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
    return [Note(text, details=waiting), Note("To give it:", (request.rerun.adding("--yes"),))]
