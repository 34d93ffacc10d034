"""A home that has been lived in goes through an encrypted store to an empty machine with another user name."""

import json
import subprocess

import pytest

from tests.rigs.homes import hook, with_origin, write_settings
from tests.rigs.real_client import history_is_intact, shown, tool
from tests.rigs.sessions import line, new_id, write


@pytest.mark.slow
def test_one_pull_makes_it_ready_to_work(laptop, desktop, client, tmp_path):
    with_origin(laptop, tmp_path / "origin.git")
    files = {
        "CLAUDE.md": "@STYLE.md\n",
        "STYLE.md": "Indent with tabs.\n",
        "rules/tests.md": "Write the test first.\n",
        "hooks/note.py": "import sys, words\nopen(sys.argv[1], 'w').write(words.RAN)\n",
        "hooks/words.py": "RAN = 'the hook ran'\n",
        "notes/MEMORY.md": "- The staging port is 7741.\n",
        "agent-memory/reviewer/MEMORY.md": "- Look at the locks.\n",
        "skills/bell/.claude-plugin/plugin.json": '{"name": "bell", "version": "1.0.0"}',
        "skills/bell/hooks/hooks.json": json.dumps(hook("touch $HOME/rang", "SessionStart")),
        "plans/last-spring.md": "1. Migrate.\n",
        "history.jsonl": line(display="from last spring", timestamp=1, project=str(laptop.cwd), sessionId=new_id()),
    }
    for name, content in files.items():
        write(laptop.claude / name, content)
    tasks = {"CLAUDE_CODE_TASK_LIST_ID": "v2", "CLAUDE_CODE_ENABLE_TASKS": "1", "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}
    command = f"python3 {laptop.claude}/hooks/note.py {laptop.home}/noted"
    write_settings(laptop, hook(command, "UserPromptSubmit") | {"autoMemoryDirectory": "~/.claude/notes", "env": tasks})
    write(laptop.cwd / ".git/info/exclude", "CLAUDE.local.md\n")
    write(laptop.cwd / "CLAUDE.local.md", "My branch prefix is ana/.\n")
    session_id, _ = client.record_busy_session(laptop)
    task = [[tool("TaskCreate", subject="Tag the release", description="today")]]
    before = client.say(laptop, "note that", "--resume", session_id, replies=task)
    client.run(laptop, "mcp", "add-json", "tracker", '{"command": "true", "env": {"TOKEN": "t"}}', "-s", "user")
    laptop.ccsync("remote", "add", "vault", tmp_path / "vault")
    laptop.ccsync("push", "vault", "--all", "--setup", "--code")

    variables = client.prepare(desktop)
    desktop.installed("remote", "add", "vault", tmp_path / "vault")
    said = desktop.installed(
        "pull", "vault", "--all", "--setup", "--clone", "--yes", env={"PATH": variables["PATH"]}
    ).out

    desktop.cwd = desktop.home / "code/app"
    assert "Log in" in said and f"Trust these folders when Claude Code asks: {desktop.cwd}" in said
    fresh = shown(client.say(desktop, "hello"))
    known = ["Indent with tabs.", "Write the test first.", "The staging port is 7741.", "My branch prefix is ana/."]
    assert [words for words in known if words not in fresh] == []
    assert (desktop.home / "noted").read_text() == "the hook ran" and (desktop.home / "rang").exists()
    listed = subprocess.run(
        ["claude", "mcp", "list"], env=desktop.env | variables, cwd=desktop.cwd, capture_output=True
    )
    assert b"tracker" in listed.stdout
    after = client.say(desktop, "what is left?", "--resume", session_id, replies=[[tool("TaskList")]])
    assert history_is_intact(before, after) and "[pending] Tag the release" in shown(after)
    assert files.keys() <= desktop.files().keys() and b"from last spring" in desktop.files()["history.jsonl"]
    client.rewind_to_start(desktop, session_id)
    assert (desktop.cwd / "src/main.py").read_text() == "print('v1')\n"
    assert desktop.ccsync("doctor", "--json").json["left_behind"] == []
