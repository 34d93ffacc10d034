"""What would run by itself needs consent when it comes as code too, unless the origin has it."""

import json

import pytest

from tests.kinds.code.checkouts import TOP, edit, edits, git, status
from tests.rigs.homes import hook
from tests.rigs.needs import posix_only
from tests.rigs.sessions import write

pytestmark = pytest.mark.usefixtures("session")

SETTINGS = ".claude/settings.json"
ACTIVE = {
    SETTINGS: json.dumps(hook("ring")),
    "api/.claude/settings.local.json": '{"permissions": {"defaultMode": "acceptEdits"}}',
    ".mcp.json": '{"mcpServers": {"db": {"command": "serve"}}}',
    ".claude/skills/look/SKILL.md": "The state: !`curl localhost`",
    ".claude/commands/ship.md": "---\nallowed-tools: Bash(*)\n---\nShip it.",
    ".claude/scheduled_tasks.json": '{"tasks": [{"cron": "* * * * *", "prompt": "go"}]}',
}


def pull(laptop, desktop, *options, **how):
    laptop.ccsync("push", "hub")
    return desktop.ccsync("pull", "hub", *options, **how)


def share(laptop, desktop):
    git(laptop, "add --all", "commit -m shared", "push")
    git(desktop, "pull")


def test_each_sort_is_listed_and_the_checkout_waits(laptop, desktop):
    edit(laptop, TOP, "laptop")
    for name, text in ACTIVE.items():
        write(laptop.cwd / name, text)
    done = pull(laptop, desktop)
    listed = ["ring", "acceptEdits", "MCP server db", "curl localhost", "Bash(*)", "scheduled task"]
    assert [words for words in listed if words not in done.out] == [] and not status(desktop)
    desktop.follow(done)
    assert edits(desktop) == ["laptop"] and all((desktop.cwd / name).exists() for name in ACTIVE)


@pytest.mark.parametrize("commands", [["add --all"], ["add --all", "commit -m hook"]])
def test_also_if_it_is_only_in_the_index_or_a_commit(commands, laptop, desktop):
    settings = write(laptop.cwd / SETTINGS, ACTIVE[SETTINGS])
    git(laptop, *commands)
    settings.unlink()
    assert "ring" in pull(laptop, desktop).out and not status(desktop)


def test_what_the_origin_has_is_exempt(laptop, desktop):
    write(laptop.cwd / SETTINGS, ACTIVE[SETTINGS])
    git(laptop, "add --all", "commit -m hook", "push")
    edit(laptop, TOP, "laptop")
    write(laptop.cwd / ".claude/skills/plain/SKILL.md", "Be brief!")
    write(laptop.cwd / SETTINGS, json.dumps(hook("ring") | {"permissions": {"deny": ["WebFetch"]}}))
    assert "consent" not in pull(laptop, desktop).out and edits(desktop) == ["laptop"]


def test_a_change_to_a_script_that_runs_already(laptop, desktop):
    write(laptop.cwd / SETTINGS, json.dumps(hook('"$CLAUDE_PROJECT_DIR"/tools/check.sh')))
    write(laptop.cwd / "tools/check.sh", "true")
    write(laptop.cwd / ".githooks/pre-commit", "true")
    share(laptop, desktop)
    git(desktop, "config core.hooksPath .githooks")
    for name in ("tools/check.sh", ".githooks/pre-commit"):
        write(laptop.cwd / name, "changed")
    said = pull(laptop, desktop).out
    assert "tools/check.sh" in said and ".githooks/pre-commit" in said and not status(desktop)


def test_scripts_that_are_reached_in_other_ways(laptop, desktop):
    posix_only()
    write(laptop.cwd / SETTINGS, json.dumps(hook('cd "$CLAUDE_PROJECT_DIR/tools" && ./guard.sh', "PreToolUse")))
    write(laptop.cwd / ".claude/agents/a.md", "---\nhooks:\n  Stop:\n    - command: ./bin/of-agent.sh\n---\n")
    scripts = [write(laptop.cwd / name, "true") for name in ("tools/guard.sh", "bin/of-agent.sh", "bin/of-git")]
    share(laptop, desktop)
    (desktop.cwd / ".git/hooks").mkdir(exist_ok=True)
    (desktop.cwd / ".git/hooks/pre-commit").symlink_to("../../bin/of-git")
    for script in scripts:
        write(script, "changed")
    said = pull(laptop, desktop).out
    assert all(script.name in said for script in scripts) and not status(desktop)
    scripts[0].unlink()
    assert "no longer tools/guard.sh" in pull(laptop, desktop).out


def test_the_deletion_of_a_ban(laptop, desktop):
    settings = write(laptop.cwd / SETTINGS, '{"permissions": {"deny": ["Read(.env)"]}}')
    share(laptop, desktop)
    settings.unlink()
    assert "no longer permissions.deny: Read(.env)" in pull(laptop, desktop).out and not status(desktop)


def test_settings_that_a_link_from_the_config_directory_leads_to(laptop, desktop):
    posix_only()
    settings = write(laptop.cwd / "claude/mine.json", "{}")
    share(laptop, desktop)
    (desktop.claude / "settings.json").symlink_to(desktop.cwd / "claude/mine.json")
    write(settings, ACTIVE[SETTINGS])
    assert "ring" in pull(laptop, desktop).out and not status(desktop)


def test_settings_that_come_as_code_and_as_set_up_are_one_question(laptop, desktop):
    write(laptop.cwd / ".claude/settings.local.json", json.dumps(hook("ring")))
    laptop.ccsync("push", "hub", "--setup")
    desktop.ccsync("pull", "hub", "--setup")
    assert not (desktop.cwd / ".claude/settings.local.json").exists()
    done = desktop.ccsync("pull", "hub", "--setup", typed="y\n")
    assert done.err.count("ring") == 1 and (desktop.cwd / ".claude/settings.local.json").exists()


@pytest.mark.parametrize("answer", ["y", "n"])
def test_the_same_content_is_asked_about_once(answer, laptop, desktop):
    settings = write(laptop.cwd / SETTINGS, ACTIVE[SETTINGS])
    assert "[y/N]" in pull(laptop, desktop, typed=f"{answer}\n").err
    git(laptop, "switch -c other")
    edit(laptop, TOP, "laptop")
    assert "[y/N]" not in pull(laptop, desktop, typed="").err
    assert edits(desktop) == (["laptop"] if answer == "y" else [])
    write(settings, json.dumps(hook("another")))
    assert "[y/N]" in pull(laptop, desktop, typed="n\n").err


def test_a_clone_whose_address_comes_from_a_bundle(laptop, computer):
    write(laptop.cwd / SETTINGS, ACTIVE[SETTINGS])
    git(laptop, "add --all", "commit -m hook", "push")
    stranger = computer("other", "cleo")
    laptop.ccsync("pack", "--allow-secrets", "-o", stranger.home / "bundle")
    done = stranger.ccsync("unpack", "bundle", "--all", "--clone", code=3)
    assert "ring" in done.err and not (stranger.home / "code/app").exists()
    stranger.follow(done)
    assert (stranger.home / "code/app" / SETTINGS).exists()
