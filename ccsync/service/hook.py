"""What the client runs, for a hook and for the plugin. It waits for this, so this imports next to nothing."""

import contextlib
import json
import os
import sys

from ccsync.service.client import Line, Message, ask_on, connect_or_start
from ccsync.service.folder import ServiceFolder
from ccsync.service.variables import RESUMED, credentials_in

_GREETING_SECONDS = {"SessionStart": 4, "UserPromptSubmit": 1.7}
_OTHER_GREETING_SECONDS = 1  # the client cuts SessionEnd off after 1.5
ANSWER_SECONDS = 25  # the service has shorter limits of its own
_FIELDS = ("cwd", "source", "reason", "notification_type")
_NOT_RUNNING = "ccsync: its service does not answer, so nothing is pushed. `ccsync service run` shows why."


def run_hook() -> None:
    """Handles the event on standard input, and ends the process. It never fails the client."""
    try:
        if answer := _handle(json.load(sys.stdin.buffer)):
            print(json.dumps(answer), flush=True)
    finally:
        os._exit(0)


def _handle(given: Message) -> Message:
    transcript, name = given["transcript_path"], given["hook_event_name"]  # the event's cwd drifts; this does not
    folder = ServiceFolder(os.path.dirname(os.path.dirname(os.path.dirname(transcript))))
    session_id = os.path.basename(transcript).removesuffix(".jsonl")
    event = _event(name, session_id) | {field: given[field] for field in _FIELDS if isinstance(given.get(field), str)}
    event["is_typed"] = _is_typed(given) and os.path.exists(transcript)
    answer = _answer_to(folder, event) if folder.installed() else {}
    if answer.get("stop"):
        return {"decision": "block", "reason": f"ccsync: {answer['stop']}"}
    lines, output = list(answer.get("lines", ())), {}
    if name == "SessionStart" and given.get("source") == "resume":
        from ccsync.service.session_start import take_launch_notes, take_move_notice

        lines += take_launch_notes(folder.claude_dir, session_id)
        if text := take_move_notice(folder.claude_dir, session_id):
            output["hookSpecificOutput"] = {"hookEventName": name, "additionalContext": text}
    return output | {"systemMessage": "\n".join(lines)} if lines else output


def _event(name: str, session_id: str) -> Message:
    """Nothing that was typed goes to the service."""
    pid = os.environ.get("CLAUDE_PID", "")
    return {
        "ask": "event",
        "name": name,
        "session_id": session_id,
        "pid": int(pid) if pid.isdecimal() else 0,
        "hook_pid": os.getpid(),
        "is_attended": not os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-"),
        "has_code": os.environ.get(RESUMED) == session_id,
        "project": os.environ.get("CLAUDE_PROJECT_DIR", ""),
        "credentials": credentials_in(os.environ),
    }


def _is_typed(event: Message) -> bool:
    """Whether a person sent the prompt. Nobody would send any other again."""
    is_notification = str(event.get("prompt")).startswith("<task-notification>")
    return event.get("source", "user") in ("user", "sdk") and not is_notification


def _answer_to(folder: ServiceFolder, event: Message) -> Message:
    with contextlib.suppress(OSError):
        line = connect_or_start(folder, _GREETING_SECONDS.get(event["name"], _OTHER_GREETING_SECONDS))
        answer = ask_on(line, event, ANSWER_SECONDS)
        if answer is not None:
            return answer
    if event["name"] != "UserPromptSubmit" or not (event["is_attended"] and event["is_typed"]):
        return {}
    mark = folder.reloading_mark(event["session_id"])
    if mark and not mark.has_stopped_prompt:
        folder.mark_reloading(event["session_id"], has_stopped_prompt=True)
        return {
            "stop": "another machine has newer turns of this session. They appear here in a moment; then send it again."
        }
    return {"lines": [_NOT_RUNNING]}


def run_for_plugin(what: str, claude_dir: str, session_id: str = "") -> None:
    """Joins the plugin to the service, or prints the answer to `/ccsync`, or why to stop what passes no hook."""
    folder, text = ServiceFolder(claude_dir), ""
    if what == "window":
        _relay(connect_or_start(folder, ANSWER_SECONDS))
    elif what == "guard" and folder.installed():
        event = _event("UserPromptSubmit", session_id) | {"is_typed": True, "only_guard": True}
        text = _answer_to(folder, event).get("stop", "")
    elif what == "command":
        text = "\n".join(_answer_to(folder, _event("/ccsync", session_id)).get("lines", ()))
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()
    os._exit(0)  # a thread may still be reading the input


def _relay(line: Line | None) -> None:
    """Passes the service's orders to the plugin, and its answers back, until either has gone."""
    import threading

    if line is None:
        return

    def pass_answers() -> None:
        with contextlib.suppress(OSError):
            for answer in sys.stdin.buffer:
                line.socket.sendall(answer)
        os._exit(0)

    with contextlib.suppress(OSError):
        line.send({"ask": "window", "pid": int(os.environ["CLAUDE_PID"])})
        threading.Thread(target=pass_answers, daemon=True).start()
        while True:
            print(json.dumps(line.receive(None)), flush=True)
