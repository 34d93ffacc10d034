"""The one question about all that a transfer would have run by itself, whichever kind brings it."""

from collections.abc import Sequence

from ccsync.kinds.base import Step, Transfer
from ccsync.machine.consent import Run
from ccsync.model.results import Note


def ask_consent(runs: Sequence[Run], transfer: Transfer) -> bool:
    """Asks about those that the user has not been asked about. Returns whether more is allowed now than before."""
    request, consent = transfer.request, transfer.consent
    if request.yes:
        consent.answer(runs, True)
        return False
    new = consent.unanswered(runs)
    if not new or request.dry_run or request.in_background or not request.ui.can_ask:
        return False
    question = f"From now on, Claude Code on {transfer.machine.label} would run or allow these by itself:"
    is_given = request.ui.confirm(question, _lines(new))
    consent.answer(new, is_given)
    return is_given


def consent_notes(steps: Sequence[Step], transfer: Transfer) -> list[Note]:
    """Lists what has been made active without a question, or what waits for consent."""
    request, label, consent = transfer.request, transfer.machine.label, transfer.consent
    runs = [run for step in steps for run in step.runs]
    if request.yes:
        new = _lines([run for run in runs if not consent.was_given_before(run)])
        return (
            [Note(f"From now on, Claude Code on {label} runs or allows these by itself:", details=new)] if new else []
        )
    waiting = _lines([run for run in runs if not consent.allows([run])])
    if not waiting:
        return []
    text = f"These would run by themselves on {label}, or loosen permissions, so none is active without your consent:"
    return [Note(text, details=waiting), Note("To give it:", (request.rerun.adding("--yes"),))]


def _lines(runs: Sequence[Run]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(run.text for run in runs))
