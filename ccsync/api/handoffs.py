"""`handoff`."""

import os
from collections.abc import Sequence

from ccsync.api.common import running
from ccsync.arguments import StrPath
from ccsync.errors import UsageError
from ccsync.handing.away import hand_off
from ccsync.handing.back import forget as forget_handoff
from ccsync.handing.back import take_back
from ccsync.handing.common import Handoff, Options, Route
from ccsync.model.request import UserInterface


def handoff(
    host: str,
    session: str | None = None,
    *,
    prompt: str = "",
    claude_args: Sequence[str] = (),
    back: bool = False,
    now: bool = False,
    forget: bool = False,
    to: StrPath | None = None,
    clone: bool = False,
    no_code: bool = False,
    on_code_conflict: str | None = None,
    yes: bool = False,
    dry_run: bool = False,
    claude_dir: StrPath | None = None,
    ui: UserInterface | None = None,
) -> Handoff:
    """Sends a session with its code to another machine, and resumes it there in the background. `back` returns it."""
    if isinstance(claude_args, str):
        raise UsageError("claude_args is a list of words", 'For example: ["--model", "opus"].')
    if back and forget:
        raise UsageError("--back and --forget exclude each other", "Give one of the two.")
    if now and not back:
        raise UsageError("--now goes with --back", "Add --back, or leave it out.")
    if (back or forget) and (prompt or claude_args or clone):
        raise UsageError("a prompt, --clone and arguments for Claude Code are for the way there", "Leave them out.")
    options = Options(os.fspath(to or ""), clone, no_code, on_code_conflict, yes, dry_run)
    with running(claude_dir, ui) as endpoints:
        route = Route(endpoints, host, session, prefers_handed=back or forget)
        if forget:
            return forget_handoff(route, options)
        return take_back(route, options, now=now) if back else hand_off(route, prompt.strip(), claude_args, options)
