"""What the client runs. It waits for this, so after a turn it only starts a worker, and imports next to nothing.

Its module path and arguments are in users' settings files, and must keep working.
"""

import json
import os
import subprocess
import sys

MODULE = "ccsync.cli.automatic.hook"


def main(remote: str | None) -> None:
    event = json.load(sys.stdin.buffer)
    transcript = event["transcript_path"]  # the event's cwd drifts; this does not
    claude_dir = os.path.dirname(os.path.dirname(os.path.dirname(transcript)))
    session_id = os.path.basename(transcript).removesuffix(".jsonl")
    is_start = event["hook_event_name"] == "SessionStart"
    if remote:  # at a start it only catches up
        _detach(["ccsync.cli.automatic.worker", claude_dir, remote, *[session_id] * (not is_start)])
    if is_start and event.get("source") == "resume":
        from ccsync.cli.automatic.greeting import greeting

        print(json.dumps(greeting(claude_dir, session_id, remote)), flush=True)


def _detach(arguments: list[str]) -> None:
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


if __name__ == "__main__":
    try:
        main(sys.argv[1] if sys.argv[1:] else None)
    finally:
        os._exit(0)  # whatever happened, and without waiting for a remote that is slow
