"""`/ccsync handoff` and `/ccsync back`, which the plugin runs."""

import json

from ccsync.endpoints.finder import Endpoints
from ccsync.errors import CcsyncError, UsageError, to_user_error
from ccsync.handing.away import hand_off
from ccsync.handing.back import take_back
from ccsync.handing.common import Options, Route
from ccsync.machine.handoffs import Handoffs
from ccsync.model.text import plain, with_hint
from ccsync.profile import Profile
from ccsync.service.notices import lines_for_window

_USAGE = "Write `/ccsync`, `/ccsync handoff HOST [PROMPT]` or `/ccsync back [now]`."
_GO_ON = "Go on with what you were doing when you were interrupted."


def run_in_window(claude_dir: str, session_id: str, typed: str, stage: str) -> None:
    """Prints what the window shows. `stage` is "check", "interrupted" once a turn was, or else "run"."""
    try:
        with Endpoints(Profile(claude_dir)) as endpoints:
            answer = {"ok": True, "lines": _run(endpoints, session_id, typed, stage)}
    except (CcsyncError, OSError) as error:
        cause = to_user_error(error)
        answer = {"ok": False, "lines": [plain(with_hint(cause.message, cause.hint))]}
    print(json.dumps(answer))


def _run(endpoints: Endpoints, session_id: str, typed: str, stage: str) -> list[str]:
    options = Options(dry_run=stage == "check", is_in_window=True)
    match typed.split(maxsplit=2):
        case ["handoff", host, *words] if not any(each.startswith("--") for each in (host, *words)):
            prompt = "".join(words) or (_GO_ON if stage == "interrupted" else "")
            route = Route(endpoints, host, session_id, prefers_handed=False)
            done = hand_off(route, prompt, (), options)
            how = f"To watch it: `{route.line('--attach')}`. To take it back: /ccsync back"
            return [plain(f"Handed to {done.machine}. {how}")]
        case ["back"] | ["back", "now"] as words:
            handed = Handoffs(endpoints.profile.state).get(session_id)
            by_others = (each for each in endpoints.here.open_elsewhere(None).get(session_id, ()) if each.handed_by)
            host = handed.remote if handed else next((each.machine for each in by_others), "")
            if not host:
                raise CcsyncError("this session is not handed off")
            route = Route(endpoints, host, session_id, prefers_handed=True)
            done = take_back(route, options, now="now" in words)
            results = [done.transfer] if done.transfer else []
            failures = [each for result in results for each in result.items if each.kind == "session" and each.hint]
            if route.records.get(session_id) and failures:
                raise CcsyncError(f"it is stopped on {done.machine}, but {failures[0].reason}", failures[0].hint)
            return [plain(f"Taken back from {done.machine}."), *lines_for_window(results)]
    raise UsageError(_USAGE)
