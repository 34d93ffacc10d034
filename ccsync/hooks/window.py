"""Runs beside each interactive client, as its plugin's child, and decides when that window catches up.

It writes orders to its standard output and reads the plugin's answers, a line of JSON each. It ends with its input.
"""

import contextlib
import json
import os
import queue
import socket
import subprocess
import sys
import threading
import time
from typing import Any

from ccsync.hooks.board import STAY, Behind, Board, News, WindowState, python_command

_TICK_SECONDS = 0.5
_HEARTBEAT_SECONDS = 10
_ANSWER_SECONDS = 60
_BRIEF_SECONDS = 3  # the client is busy while the guard runs, and that is no turn yet
_QUICK_ATTEMPTS = 3  # a key that is pressed at the wrong moment spoils one
_MAX_PAUSE = 300
_OBSTACLES = {"idle": "", "busy": "Claude is at work.", "waiting": "it is waiting for your answer."}
_BACKGROUND_WORK = "it has work in the background."


class Plugin:
    """The other end of this process's input and output."""

    def __init__(self) -> None:
        self._answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.child: subprocess.Popen[bytes] | None = None
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, order: dict[str, Any]) -> dict[str, Any]:
        print(json.dumps(order), flush=True)
        answer: dict[str, Any] = json.loads(self._answers.get(timeout=_ANSWER_SECONDS))
        return answer

    def _listen(self) -> None:
        for line in sys.stdin.buffer:
            self._answers.put(line)
        if self.child:
            self.child.kill()  # a worker finishes what it began
        os._exit(0)


class Window:
    def __init__(self, board: Board, pid: int, plugin: Plugin) -> None:
        self._board, self._pid, self._plugin = board, pid, plugin
        self._session_id = self._status_line = self._status_obstacle = ""
        self._status, self._status_since = "", 0.0
        self._state: WindowState | None = None
        self._has_taken, self._heartbeat = "", 0.0
        self._failure, self._attempts, self._next_attempt = "", 0, 0.0
        self._circumstances: object = None
        self._line: socket.socket | None = None
        self._may_start_watcher = time.monotonic() + _BRIEF_SECONDS  # the client's first hook is starting one

    def run(self) -> None:
        try:
            while self._board.installed():
                is_calm = self._tick()
                self._sleep(_HEARTBEAT_SECONDS if is_calm else _TICK_SECONDS)
            self._show("")
        finally:
            self._board.remove(f"window-{self._pid}")

    def _sleep(self, seconds: float) -> None:
        """Waits until the watcher says that something has changed. If there is no watcher, it starts one."""
        if self._line is None:
            self._line = self._board.connect_to_watcher(STAY)
            if self._line is None and time.monotonic() >= self._may_start_watcher:
                self._may_start_watcher = time.monotonic() + _HEARTBEAT_SECONDS
                self._board.wake_watcher()
            time.sleep(0 if self._line else _TICK_SECONDS)
            return
        self._line.settimeout(seconds)
        with contextlib.suppress(TimeoutError):
            with contextlib.suppress(ConnectionError):
                if self._line.recv(4096):
                    return
            self._line.close()
            self._line = None

    def _tick(self) -> bool:
        """Does what is due. Returns whether nothing will be until the watcher calls."""
        self._read_registry()
        if not self._session_id:
            return False
        news = self._board.news()
        behind = news.behind_for(self._session_id)
        if behind and behind.turns == self._has_taken:
            behind = None
        if behind is None and self._board.is_reloading(self._session_id):
            behind = Behind("another machine", self._has_taken)
        self._forget_failures_if_outdated(behind, news)
        obstacle = self._publish()
        for text in self._board.take_notices(self._session_id):
            self._plugin.ask({"log": text})
        self._say_if_behind(behind, obstacle)
        if behind and self._status == "idle" and time.time() >= self._next_attempt:
            self._attempt(behind)
            return False
        is_settling = self._status == "busy" and not self._status_obstacle
        return not (is_settling or (behind and self._status == "idle" and self._attempts <= _QUICK_ATTEMPTS))

    def _read_registry(self) -> None:
        """Learns the session and what it is doing. An entry that is being written is read the next time."""
        path = os.path.join(self._board.claude_dir, "sessions", f"{self._pid}.json")
        with contextlib.suppress(OSError, ValueError, KeyError), open(path, "rb") as file:
            entry = json.load(file)
            self._session_id, status = entry["sessionId"], entry.get("status", "idle")
            if status != self._status:
                self._status, self._status_since = status, time.monotonic()
        if self._status != "busy" or time.monotonic() - self._status_since > _BRIEF_SECONDS:
            self._status_obstacle = _OBSTACLES.get(self._status, _BACKGROUND_WORK)

    def _forget_failures_if_outdated(self, behind: Behind | None, news: News) -> None:
        circumstances = (
            self._session_id,
            behind and behind.turns,
            bool(news.error),
            news.windows.get(self._session_id),
        )
        if circumstances != self._circumstances:
            self._circumstances, self._failure, self._attempts, self._next_attempt = circumstances, "", 0, 0.0

    def _publish(self) -> str:
        """Tells the guard whether this window can catch up. Returns why not."""
        state, now = WindowState(self._status_obstacle or self._failure, self._has_taken), time.time()
        if state != self._state or abs(now - self._heartbeat) >= _HEARTBEAT_SECONDS:
            self._board.write(f"window-{self._pid}", state)
            self._state, self._heartbeat = state, now
        return state.obstacle

    def _say_if_behind(self, behind: Behind | None, obstacle: str) -> None:
        line = f"behind {behind.machine}; {obstacle}" if behind and obstacle else ""
        if behind and behind.has_diverged and line and not self._failure:
            line = f"{behind.machine} went another way; both are kept once this window is idle"
        if line and line != self._status_line and self._status == "waiting":  # a dialog covers the status line
            self._plugin.ask({"log": f"This session is {line}" if line.startswith("behind") else line})
        self._show(line)

    def _show(self, status_line: str) -> None:
        if status_line != self._status_line:
            self._status_line = status_line
            self._plugin.ask({"status": status_line})

    def _attempt(self, behind: Behind) -> None:
        earlier_failure, self._failure = self._failure, ""
        self._publish()
        if error := self._catch_up():
            self._attempts += 1
            is_lasting = self._attempts >= _QUICK_ATTEMPTS
            self._next_attempt = time.time() + (min(2 ** min(self._attempts, 10), _MAX_PAUSE) if is_lasting else 0)
            self._failure = error if is_lasting else ""
            if self._failure and not earlier_failure:  # the status line has no room for the hint
                self._publish()  # the guard must agree with what the user reads
                self._plugin.ask({"log": f"Cannot catch up with {behind.machine}: {error}"})
        else:
            self._has_taken = behind.turns
        self._publish()

    def _catch_up(self) -> str:
        """Runs the catch-up, and passes its orders on. Returns what went wrong."""
        if self._plugin.ask({})["session_id"] != self._session_id:  # this also shows that the plugin still answers
            return "the window has gone on to another session."
        command = python_command(["ccsync.hooks.catch_up", self._board.claude_dir, str(self._pid), self._session_id])
        home, pipe = os.path.expanduser("~"), subprocess.PIPE
        with (
            contextlib.suppress(BrokenPipeError),
            subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=home) as child,
        ):
            self._plugin.child = child
            assert child.stdin and child.stdout
            for order in map(json.loads, child.stdout):
                if "ended" in order:
                    return str(order["ended"])
                child.stdin.write(json.dumps(self._plugin.ask(order)).encode() + b"\n")
                child.stdin.flush()
        return "ccsync stopped before it had finished. `ccsync doctor` names its log."


if __name__ == "__main__":
    Window(Board(sys.argv[1]), int(os.environ["CLAUDE_PID"]), Plugin()).run()
    os._exit(0)  # a thread is still reading the input
