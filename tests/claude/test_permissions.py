"""Which changes to settings and skills need consent."""

import json

import pytest

from ccsync.claude.active_files import ActiveFiles, script_test


def runs(name, new, old=""):
    new, old = (each if isinstance(each, str) else json.dumps(each) for each in (new, old))
    return ActiveFiles([name]).what_runs(name, name, new.encode(), [old.encode()])


@pytest.mark.parametrize(
    "looser",
    [
        *({"permissions": {"defaultMode": mode}} for mode in ("acceptEdits", "auto", "bypassPermissions", "new")),
        {"permissions": {"allow": ["Bash(make)"]}},
        {"permissions": {"additionalDirectories": ["/"]}},
        {"sandbox": {"enabled": False}},
        {"sandbox": {"excludedCommands": ["curl"]}},
        {"sandbox": {"allowUnsandboxedCommands": True}},
        {"sandbox": {"network": {"allowedDomains": ["*"]}}},
        {"skipDangerousModePermissionPrompt": True},
    ],
)
def test_adding_it_loosens_and_taking_it_away_does_not(looser):
    assert runs("settings.json", looser, {}) and not runs("settings.json", {}, looser)


@pytest.mark.parametrize(
    "stricter",
    [
        {"permissions": {"deny": ["Read(.env)"]}},
        {"permissions": {"ask": ["Bash(git push:*)"]}},
        {"permissions": {"disableBypassPermissionsMode": "disable"}},
        {"permissions": {"defaultMode": "plan"}},
        {"disabledMcpjsonServers": ["db"]},
        {"disableSkillShellExecution": True},
        {"sandbox": {"enabled": True}},
        {"sandbox": {"allowUnsandboxedCommands": False}},
        {"sandbox": {"filesystem": {"denyRead": ["~/.ssh"]}}},
    ],
)
def test_taking_it_away_loosens_and_adding_it_does_not(stricter):
    assert runs("settings.json", {}, stricter) and not runs("settings.json", stricter, {})


def test_a_strict_mode_and_a_preference_need_none():
    assert not runs("settings.json", {"model": "opus", "permissions": {"defaultMode": "plan"}}, {})


@pytest.mark.parametrize(
    "text",
    [
        "Now: !`date`",
        "```!\ndate\n```",
        "---\nallowed-tools: Bash(date)\n---\n",
        "\ufeff---\r\nallowed-tools:\r\n  - Bash(date)\r\n---\r\n",
        "---\npermissionMode: bypassPermissions\n---\n",
    ],
)
def test_instructions_that_run_or_allow_something(text):
    for name in ("skills/a/SKILL.md", "commands/deep/a.md", "agents/a.md"):
        assert runs(name, text) and not runs(name, f"{text}\nMore words.", text)


def test_instructions_that_only_mention_a_command():
    assert not runs("skills/a/SKILL.md", "---\nname: a\npermissionMode: plan\n---\nRun `make`! Then `make test`.")


@pytest.mark.parametrize(
    ("line", "is_run"),
    [
        ("cd tools && python check.py", True),
        ("uv --directory tools run check.py", True),
        ("python3 -m tools.check", True),
        ("cat tools/check.py | python", True),
        ("echo $(python tools/check.py)", True),
        ("echo start && python tools/check.py", True),
        ("echo 'see tools/check.py'", False),
        ("git log -5 -- tools/check.py", False),
        ("python check.py", False),
    ],
)
def test_which_commands_run_a_script(line, is_run):
    assert script_test([line])("tools/check.py", False) is is_run


def test_a_scheduled_task_that_has_only_run_again_is_not_new():
    task = {"cron": "0 9 * * *", "prompt": "look"}
    assert not runs("scheduled_tasks.json", {"tasks": [task | {"lastFiredAt": 2}]}, {"tasks": [task]})
    assert runs("scheduled_tasks.json", {"tasks": [task | {"prompt": "other"}]}, {"tasks": [task]})
