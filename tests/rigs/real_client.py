"""The real Claude Code, from the claude-agent-sdk wheel, run offline against a scripted Messages API on loopback."""

import json
import subprocess
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

from tests.rigs.needs import need
from tests.rigs.sessions import records, write

ALLOW_TOOLS = ("--permission-mode", "acceptEdits", "--allowedTools", "Bash Read Edit Write Agent Task")


def text(words):
    return {"type": "text", "text": words}


def tool(name, **arguments):
    return {"type": "tool_use", "name": name, "input": arguments}


def _events(model, blocks):
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "content": [], "model": model}
    yield "message_start", {"message": message | {"usage": {"input_tokens": 10, "output_tokens": 1}}}
    for index, block in enumerate(blocks):
        if block["type"] == "tool_use":
            opening = block | {"id": f"toolu_{uuid.uuid4().hex}", "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            parts = [key for key in block if key != "type"]
            opening, deltas = block | dict.fromkeys(parts, ""), [{"type": f"{k}_delta", k: block[k]} for k in parts]
        yield "content_block_start", {"index": index, "content_block": opening}
        yield from (("content_block_delta", {"index": index, "delta": delta}) for delta in deltas)
        yield "content_block_stop", {"index": index}
    reason = "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}}
    yield "message_stop", {}


class _Api(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "count_tokens" in self.path:
            return self._answer("application/json", '{"input_tokens":10}')
        blocks = [text("ok")]
        if request.get("tools"):  # a side request, such as for a title, has none
            self.server.requests.append(request)
            blocks = self.server.replies.pop(0) if self.server.replies else blocks
            blocks = blocks() if callable(blocks) else blocks
        events = _events(request["model"], blocks)
        body = "".join(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n" for kind, fields in events)
        return self._answer("text/event-stream", body)

    def _answer(self, kind, body):
        self.send_response(200)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())


class Client:
    def __init__(self):
        package = find_spec("claude_agent_sdk")
        self.command = [Path(package.origin).parent / "_bundled" / "claude"] if package else []
        need(self.command and self.command[0].exists(), "the client in the claude-agent-sdk wheel")
        self._api = ThreadingHTTPServer(("127.0.0.1", 0), _Api)
        self._api.socket.settimeout(1)  # an `accept` whose connection has gone must not hold up `close`
        self._api.requests = self.requests = []
        self._api.replies = []
        threading.Thread(target=self._api.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._api.shutdown()
        self._api.server_close()

    def script(self, replies):
        self.requests.clear()
        self._api.replies = list(replies)

    def prepare(self, computer, replies=()):
        """The variables that keep a run offline. A reply may be a function, which is called while the client waits."""
        self.script(replies)
        programs = computer.home / "bin"
        if not programs.exists():
            programs.mkdir()
            (programs / "claude").symlink_to(self.command[-1])
        return {
            "PATH": f"{programs}:{computer.env['PATH']}",
            "SHELL": "/bin/bash",
            "ANTHROPIC_API_KEY": "dummy-key-for-loopback",
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{self._api.server_port}",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def run(self, computer, *arguments, replies=()):
        """In the computer's current directory. Returns the last request that the model was sent."""
        variables = computer.env | self.prepare(computer, replies)
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 90}
        done = subprocess.run([*self.command, *arguments], cwd=computer.cwd, env=variables, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return self.requests[-1] if self.requests else None

    def say(self, computer, prompt, *arguments, replies=()):
        return self.run(computer, *arguments, "-p", prompt, *ALLOW_TOOLS, replies=replies)

    def record_busy_session(self, computer, name="auth bug"):
        """Leaves a checkpoint, a saved tool result, a subagent and a drifted cwd. Gives the id and the last request."""
        source = str(write(computer.cwd / "src/main.py", "print('v1')\n"))
        replies = [
            [
                {"type": "thinking", "thinking": f"read {source}", "signature": "c2lnbmVk"},
                tool("Read", file_path=source),
            ],
            [tool("Edit", file_path=source, old_string="v1", new_string="v2")],
            [tool("Bash", command="seq 1 40000")],
            [tool("Bash", command="cd src && pwd")],
            [tool("Agent", description="look", prompt=f"look at {computer.cwd}", run_in_background=False)],
            [text("the subagent's answer")],
            [text("all done")],
        ]
        session_id = str(uuid.uuid4())
        return session_id, self.say(computer, "fix it", "--session-id", session_id, "--name", name, replies=replies)

    def rewind_to_start(self, computer, session_id):
        """The client exits 0 even when it skips files, so the caller must look at them."""
        first = next(each for each in records(computer.find(session_id).data) if each["type"] == "user")
        self.run(computer, "-p", "--resume", session_id, "--rewind-files", first["uuid"])


def history_is_intact(before, after):
    """Whether request `after` begins with all that request `before` showed the model."""

    def bare(value):
        if isinstance(value, list):
            return [bare(element) for element in value]
        if not isinstance(value, dict):
            return value
        if "role" in value and isinstance(value["content"], str):
            value = value | {"content": [text(value["content"])]}
        return {key: bare(element) for key, element in value.items() if key != "cache_control"}

    # The first system block is a billing header, which differs between launches.
    old, new = (bare([each["system"][1:], each["tools"], *each["messages"]]) for each in (before, after))
    return new[: len(old)] == old


def shown(request):
    return json.dumps([request["system"], request["messages"]], ensure_ascii=False)
