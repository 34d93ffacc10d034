"""What the client runs. It waits for this, so after a turn it only starts a worker, and imports next to nothing."""

import json
import os
import subprocess
import sys

MODULE = "ccsync.cli.automatic.hook"


def main() -> None:
    """Handles the event on standard input, and ends the process. It never fails the client."""
    try:
        _handle(sys.argv[1] if sys.argv[1:] else None)
    finally:
        os._exit(0)  # whatever happened, and without waiting for a remote that is slow


def _handle(remote: str | None) -> None:
    event = json.load(sys.stdin.buffer)
    transcript = event["transcript_path"]  # the event's cwd drifts; this does not
    claude_dir = os.path.dirname(os.path.dirname(os.path.dirname(transcript)))
    session_id = os.path.basename(transcript).removesuffix(".jsonl")
    is_start = event["hook_event_name"] == "SessionStart"
    if remote:
        ids = [] if is_start else [session_id]  # at a start it only pushes what is still waiting
        _detach(["ccsync.hooks.worker", claude_dir, remote, *ids])
    if is_start and event.get("source") == "resume":
        from ccsync.hooks.session_start import answer_resume

        print(json.dumps(answer_resume(claude_dir, session_id, remote)), flush=True)


def _detach(arguments: list[str]) -> None:
    """Runs a module in a process that outlives the hook."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    nowhere = subprocess.DEVNULL
    subprocess.Popen(
        [sys.executable, "-P", "-m", *arguments],
        stdin=nowhere,
        stdout=nowhere,
        stderr=nowhere,
        cwd=os.path.expanduser("~"),
        start_new_session=True,
        creationflags=flags,
    )
