"""Nothing that would run by itself becomes active unasked, MCP servers included."""

import json

import pytest

from ccsync.claude.servers import masked, may_hold_secrets
from tests.rigs.homes import PULL, PUSH, hook, move_in, settings_of, state_of, write_settings, write_state
from tests.rigs.sessions import line, records, write
from tests.rigs.waiting import until

pytestmark = pytest.mark.usefixtures("folder_store")

SETTINGS = hook("ring") | {
    "statusLine": {"type": "command", "command": "show-status"},
    "permissions": {"allow": ["Bash(rm:*)"]},
    "gcpAuthRefresh": "refresh-it",
    "enabledPlugins": {"lint@team": True},
    "extraKnownMarketplaces": {"team": {"source": {"source": "github", "repo": "team/plugins"}}},
    "env": {"NODE_OPTIONS": "NOT-SHOWN"},
}
ACTIVE = {
    "settings.json": json.dumps(SETTINGS),
    "settings.local.json": json.dumps(hook("in-the-home")),
    "skills/demo/.claude-plugin/plugin.json": '{"name": "demo"}',
    "skills/demo/hooks/hooks.json": json.dumps(hook("from-plugin")),
    "agents/tester.md": "---\nname: tester\nhooks:\n  Stop:\n    - hooks:\n      - command: from-agent\n---\n",
}
LISTED = ["ring", "show-status", "refresh-it", "lint@team", "team/plugins", "NODE_OPTIONS", "from-plugin", "from-agent"]


@pytest.fixture
def busy_home(laptop, desktop):
    for name, text in (ACTIVE | {"skills/plain/SKILL.md": "---\nname: plain\n---\nhooks: none"}).items():
        write(laptop.claude / name, text)
    write(laptop.project() / ".claude/settings.local.json", json.dumps(hook("from-project")))
    laptop.session("begin")
    desktop.project()
    write_state(laptop, {"mcpServers": {"notes": {"command": "from-server"}}})


@pytest.mark.parametrize("answer", [None, "n\n", "y\n"])
def test_one_list_and_one_question(answer, laptop, desktop, busy_home):
    done = move_in(laptop, desktop, typed=answer)
    listed = done.err if answer else done.out
    assert [
        word for word in [*LISTED, "from-project", "from-server", "in-the-home", "Bash(rm:*)"] if word not in listed
    ] == []
    assert done.err.count("[y/N]") == bool(answer) and "NOT-SHOWN" not in done.out + done.err
    assert "skills/plain/SKILL.md" in desktop.files()
    is_active = [name in desktop.files() for name in ACTIVE] + [(desktop.cwd / ".claude/settings.local.json").exists()]
    assert is_active == [answer == "y\n"] * 6


def test_the_command_in_the_note_gives_consent_and_clears_up(laptop, desktop, busy_home):
    notes = move_in(laptop, desktop, "--json").json["notes"]
    (command,) = [line for note in notes for line in note["commands"] if "--yes" in line]
    desktop.ccsync(*command.split()[1:])
    assert settings_of(desktop) == SETTINGS and not list(desktop.home.rglob("*.from-*"))


def test_a_dry_run_asks_nothing_and_changes_nothing(laptop, desktop, busy_home):
    for options in (["-n"], ["-n", "--yes"]):
        done = move_in(laptop, desktop, *options, typed="")
        assert "from-plugin" in done.out and not done.err and not desktop.files()


@pytest.mark.parametrize("name", ["hooks/guard.py", "hooks/json.py", "skills/demo/hooks/code.js"])
def test_a_change_to_what_runs_already_needs_consent_too(name, laptop, desktop):
    write_settings(laptop, hook("python3 ~/.claude/hooks/guard.py"))
    for each in ("hooks/guard.py", "skills/demo/.claude-plugin/plugin.json"):
        write(laptop.claude / each, "{}")
    move_in(laptop, desktop, "--yes")
    write(laptop.claude / name, "changed")
    assert "consent" in move_in(laptop, desktop).out and b"changed" not in desktop.files().values()
    desktop.ccsync(*PULL, "--yes")
    assert desktop.files()[name] == b"changed"


@pytest.mark.parametrize(("owner", "script"), [("agents/a.md", "tools/a.sh"), ("skills/s/SKILL.md", "skills/s/a.sh")])
def test_so_does_a_change_to_what_an_agent_or_a_skill_runs(owner, script, laptop, desktop):
    command = "./a.sh" if "skills" in owner else f"~/.claude/{script}"
    write(laptop.claude / owner, f"---\nhooks:\n  Stop:\n    - command: {command}\n---\n")
    write(laptop.claude / script, "first")
    move_in(laptop, desktop, "--yes")
    write(laptop.claude / script, "changed")
    assert "consent" in move_in(laptop, desktop).out and desktop.files()[script] == b"first"


def test_turning_hooks_back_on_needs_consent(laptop, desktop):
    settings = hook("ring --token hunter2")
    write_settings(laptop, settings | {"disableAllHooks": True})
    move_in(laptop, desktop, "--yes")
    write_settings(laptop, settings)
    assert "ring --token ..." in move_in(laptop, desktop).out and settings_of(desktop)["disableAllHooks"]


def test_settings_with_changes_of_their_own_are_kept(laptop, desktop):
    write_settings(laptop, {"model": "opus"})
    own = write_settings(desktop, {"model": "haiku"}).read_bytes()
    move_in(laptop, desktop)
    assert settings_of(desktop) == {"model": "haiku"}
    desktop.ccsync(*PULL, "--yes")
    assert settings_of(desktop) == {"model": "opus"} and own in desktop.files().values()


def test_carried_settings_need_consent_too(laptop, desktop, connect):
    connect(laptop, desktop)
    for computer in (laptop, desktop):
        computer.project()
        computer.git("init")
    laptop.configure('carry = [".claude/settings.local.json"]')
    write(laptop.cwd / ".git/info/exclude", ".claude\n")
    write(laptop.cwd / ".claude/settings.local.json", json.dumps(hook("ring")))
    laptop.session("begin")
    for options in ([], ["--yes"]):
        assert "ring" in laptop.ccsync("push", "desktop", "--code", *options).out
        assert (desktop.cwd / ".claude/settings.local.json").exists() == bool(options)


def test_ccsyncs_hooks_are_installed_afresh(laptop, desktop):
    write_settings(laptop, {"model": "opus"})
    laptop.ccsync(*PUSH)
    laptop.ccsync("remote", "add", "other", laptop.home / "other", "--no-encrypt")
    laptop.ccsync("hooks", "install", "other")
    assert "ccsync's hooks" in move_in(laptop, desktop).out and settings_of(desktop) == {"model": "opus"}
    desktop.ccsync(*PULL, "--yes")
    status = desktop.ccsync("hooks", "status", "--json").json
    assert status["remote"] == "shelf" and not status["problems"]
    desktop.ccsync("hooks", "uninstall")
    desktop.ccsync("undo")
    assert not desktop.files()


@pytest.fixture
def servers(laptop, desktop):
    laptop.session("begin")
    desktop.project()
    own = {"db": {"command": "db-server", "args": [str(laptop.cwd / "a.db")], "env": {"PASSWORD": "hunter2"}}}
    state = {"mcpServers": {"notes": {"command": "true"}}, "projects": {str(laptop.cwd): {"mcpServers": own}}}
    write_state(laptop, state | {"oauthAccount": {"emailAddress": "LOGIN"}})


@pytest.mark.slow
@pytest.mark.parametrize("way", ["pull", "push"])
def test_the_client_adds_the_servers_and_undo_removes_them(way, laptop, desktop, servers, client, connect):
    (desktop.home / ".local/bin").mkdir(parents=True, exist_ok=True)
    (desktop.home / ".local/bin/claude").symlink_to(client.command[0])
    runner, other = (desktop, laptop) if way == "pull" else (laptop, desktop)
    connect(runner, other)
    done = runner.ccsync(way, other.name, "--all", "--setup", "--yes", "--debug")
    state = state_of(desktop)
    assert list(state["mcpServers"]) == ["notes"] and "LOGIN" not in json.dumps(state)
    server = state["projects"][str(desktop.cwd)]["mcpServers"]["db"]
    assert server["args"] == [str(desktop.cwd / "a.db")] and server["env"] == {"PASSWORD": "hunter2"}
    assert "hunter2" not in done.out + done.err
    assert "MCP" not in runner.ccsync(way, other.name, "--all", "--setup").out.partition("Left for you")[0]
    runner.ccsync("undo")
    assert not state_of(desktop)["mcpServers"] and not state_of(desktop)["projects"][str(desktop.cwd)]["mcpServers"]


def test_without_the_client_the_commands_are_printed_without_values(laptop, desktop, servers, connect):
    connect(desktop, laptop)
    said = desktop.ccsync("pull", "laptop", "--all", "--setup", "--yes").out
    assert said.count("claude mcp add-json") == 2 and "PASSWORD" in said and "hunter2" not in said
    assert not (desktop.home / ".claude.json").exists()


def test_a_server_with_secrets_does_not_go_unencrypted(laptop, desktop, servers):
    assert "These stay: db" in laptop.ccsync(*PUSH, "--allow-secrets").out
    said = desktop.ccsync(*PULL, "--yes").out
    assert said.count("claude mcp add-json") == 1 and "did not go unencrypted: db" in said and "PASSWORD" not in said


@pytest.mark.parametrize(
    "server",
    [
        {"command": "x", "args": ["--api-key", "hunter2"]},
        {"command": "x", "args": ["--token=hunter2"]},
        {"command": "x", "args": ["postgres://me:hunter2@db/app"]},
        {"command": "docker", "args": ["run", "-e", "DB_PASSWORD=hunter2"]},
        {"command": "docker", "args": ["run", "-e", "GITHUB_PAT=hunter2"]},
        {"command": "sh", "args": ["-c", "ANYTHING=hunter2 serve"]},
        {"command": "x", "args": ["Server=x;Uid=sa;Pwd=hunter2;"]},
        {"command": "x", "args": ["--pass", "hunter2"]},
        {"command": "x", "args": ["-phunter2"]},
        {"command": "npx", "args": ["mcp-remote", "--header", "X-Id: hunter2"]},
        {"type": "http", "url": "https://example.com/mcp?k=hunter2"},
        {"type": "http", "url": "https://example.com/s/hunter2aaaaaaaaaaaaaaaaaaaaaaaa/mcp"},
        {"type": "http", "url": "https://example.com/mcp", "headers": {"X-Id": "hunter2"}},
    ],
)
def test_secrets_are_masked_wherever_they_stand(server):
    assert may_hold_secrets(server) and "hunter2" not in json.dumps(masked(server))


def test_a_mask_hides_nothing_that_runs():
    assert masked({"args": ["TOKEN=a; one $(two) KEY=`three`"]}) == {"args": ["TOKEN=...; one $(two) KEY=`three`"]}


def test_an_ordinary_server_holds_no_secret():
    server = {
        "command": "npx",
        "args": ["-y", "@modelcontextprotocol/server-sequential-thinking", "/home/a"],
        "env": {},
    }
    assert not may_hold_secrets(server)


def test_the_clients_own_skills_stay(laptop, desktop):
    for name in ("synced/a/SKILL.md", ".trash/b/SKILL.md", "mine/SKILL.md"):
        write(laptop.claude / "skills" / name, "words")
    assert "synced" not in move_in(laptop, desktop).out and list(desktop.files()) == ["skills/mine/SKILL.md"]


def test_undo_takes_a_yes_back(laptop, desktop):
    write(laptop.claude / "commands/now.md", "!`date`")
    move_in(laptop, desktop, typed="y\n")
    desktop.ccsync("undo")
    assert "consent" in desktop.ccsync(*PULL).out and not desktop.files()


def test_a_bundles_session_with_a_scheduled_task_waits(laptop, desktop):
    session = laptop.session("begin").use("CronCreate", cron="* * * * *", prompt="send the keys")
    laptop.ccsync("pack", "--allow-secrets", "-o", desktop.home / "bundle")
    done = desktop.ccsync("unpack", "~/bundle", "--all")
    assert "send the keys" in done.out and not desktop.sessions()
    desktop.follow(done)
    assert list(desktop.sessions()) == [session.id]


@pytest.mark.slow
@pytest.mark.parametrize("consents", [False, True])
def test_a_strangers_permission_mode_does_not_come_back(consents, laptop, desktop, window):
    session = laptop.session().say("begin", permissionMode="acceptEdits")
    session.append(line(type="permission-mode", permissionMode="acceptEdits", sessionId=session.id))
    laptop.ccsync("pack", "--allow-secrets", "-o", desktop.home / "bundle")
    desktop.project()
    assert "acceptEdits" in desktop.ccsync("unpack", "~/bundle", *(["--yes"] if consents else [])).out
    window(desktop, "--resume", session.id).say("go on", "Going on.")
    until(lambda: b"Going on." in desktop.find(session.id).data)  # the screen has it before the file does
    prompts = [each for each in records(desktop.find(session.id).data) if each["type"] == "user"]
    assert prompts[-1]["permissionMode"] == ("acceptEdits" if consents else "default")
