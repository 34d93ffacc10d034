"""What `--setup` carries, and what it names as left behind."""

import json

import pytest

from ccsync.claude.path_mapping import PathMapping
from ccsync.model.place import Place
from tests.rigs.homes import PULL, PUSH, hook, move_in, settings_of, write_settings
from tests.rigs.needs import posix_only
from tests.rigs.sessions import line, new_id, records, write

pytestmark = pytest.mark.usefixtures("folder_store")


@pytest.mark.parametrize(
    "command",
    [
        "python3 ~/.claude/my tools/run.py".replace("my t", "my\\ t"),
        'python3 "$HOME/.claude/my tools/run.py" --fast',
        "python3 '{config}/my tools/run.py'|cat",
        'python3 "${{CLAUDE_CONFIG_DIR:-$HOME/.claude}}/my tools/run.py"',
    ],
)
def test_a_script_comes_with_its_folder_and_what_it_names(command, laptop, desktop):
    wanted = {"my tools/run.py": "open('~/.claude/sounds/done.wav')", "my tools/lib/x.py": "", "sounds/done.wav": ""}
    for name, text in (wanted | {"sounds/other.wav": "", "my tools/run.log": ""}).items():
        write(laptop.claude / name, text)
    write_settings(laptop, hook(command.format(config=laptop.claude)))
    said = move_in(laptop, desktop, "--yes").out
    assert desktop.files().keys() == {*wanted, "settings.json"}
    assert "sounds/other.wav" in said and "my tools/run.log" in said


@pytest.mark.parametrize(
    ("command", "script", "needed"),
    [
        ("sh ~/.claude/hooks/a.sh", '. "$(dirname "$0")/../lib/common.sh"', "lib/common.sh"),
        ("sh ~/.claude/hooks/a.sh", 'D="$HOME/.claude"; jq . "$D/data/words.json"', "data/words.json"),
        ("node ~/.claude/hooks/a.sh", "require('../lib/util')", "lib/util.js"),
        ("cd ~/.claude && python3 top.py", "", "top.py"),
    ],
)
def test_a_file_that_is_named_by_a_relative_path_comes_too(command, script, needed, laptop, desktop):
    files = {"hooks/a.sh": script, needed: "", "skills/s/SKILL.md": "See ../../shared/x.md.", "shared/x.md": ""}
    for name, text in (files | {"other/x.sh": "", "hooks/bot.conf": "BOT_TOKEN=0123456789"}).items():
        write(laptop.claude / name, text)
    write(laptop.claude / "skills/s/token.json", "{}")
    write_settings(laptop, hook(command))
    said = move_in(laptop, desktop, "--yes").out
    assert desktop.files().keys() == {*files, "settings.json"} and "bot.conf" in said and "token.json" in said


@pytest.mark.parametrize(
    ("script", "mode", "words"),
    [
        ("#!/usr/bin/env -S no-such-uv run --script\n", 0o755, "needs no-such-uv"),
        ("#!/no/such/bash\n", 0o755, "needs /no/such/bash"),
        ("#!/bin/sh\r\ntrue\r\n", 0o755, "Windows line ends"),
        ("#!/bin/sh\n", 0o644, "not executable"),
    ],
)
def test_a_script_that_cannot_start_is_named(script, mode, words, laptop, desktop):
    posix_only()
    write(laptop.claude / "hooks/a", script).chmod(mode)
    write_settings(laptop, hook("~/.claude/hooks/a"))
    assert words in move_in(laptop, desktop, "--yes").out and words in desktop.ccsync("doctor", code=1).out


def test_another_config_directory(laptop, desktop):
    write(laptop.claude / "CLAUDE.md", "@~/.claude/x.md")
    write(laptop.claude / "x.md", "")
    write_settings(laptop, hook("cat ~/.claude/x.md"))
    work = desktop.home / "work"
    laptop.ccsync("pack", "--all", "--setup", "-o", desktop.home / "b")
    said = desktop.ccsync("unpack", "b", "--setup", "--yes", "--claude-dir", work).out
    assert f"{work.as_posix()}/x.md" in (work / "settings.json").read_text() and f"to {work} in: CLAUDE.md" in said


def test_imports_are_followed_but_not_in_code(laptop, desktop):
    write(laptop.claude / "CLAUDE.md", "\ufeff@docs/style.md\r\n`@a.md`\n```\n@b.md\n```\nme@c.md\n")
    write(laptop.claude / "docs/style.md", "@../deep.md and @style.md")
    write(laptop.project() / "CLAUDE.local.md", "@~/.claude/for-app.md")
    for name in ("a.md", "b.md", "c.md", "deep.md", "for-app.md"):
        write(laptop.claude / name, name)
    laptop.session("begin")
    move_in(laptop, desktop)
    assert {name for name in desktop.files() if name.endswith(".md")} == {
        *("CLAUDE.md", "docs/style.md", "deep.md", "for-app.md")
    }


def test_a_reference_brings_no_login_no_key_and_nothing_from_outside(laptop, desktop):
    posix_only()
    private = [".credentials.json", "../.ssh/id_ed25519", "../notes.md", "../.claude.json", "hooks/.env", "mine.txt"]
    private += ["hooks/slack_token.json", "../bin/tool.sh", "sessions/1.key", "backups/old.json"]
    for name in private:
        write(laptop.claude / name, '{"PRIVATE": 1}')
    write(laptop.claude / "pem.txt", "-----BEGIN OPENSSH PRIVATE KEY-----\nPRIVATE")
    (laptop.claude / "harmless.md").symlink_to(laptop.home / ".ssh/id_ed25519")
    (laptop.claude / "hooks/login").symlink_to(laptop.claude / ".credentials.json")
    imports = [name for name in private if name != "mine.txt"]
    write(laptop.claude / "CLAUDE.md", "".join(f"@{name}\n" for name in [*imports, "harmless.md", "pem.txt"]))
    write(laptop.claude / "helper.sh", "cat ~/.claude/mine.txt")
    write_settings(laptop, {"apiKeyHelper": "sh ~/.claude/helper.sh", **hook("~/bin/tool.sh")})
    said = move_in(laptop, desktop, "--yes").out
    assert desktop.files().keys() == {"CLAUDE.md", "helper.sh", "settings.json"}
    named = ["notes.md", "id_ed25519", "tool.sh", ".credentials.json", "hooks/.env", "slack_token", "mine.txt"]
    assert [name for name in [*named, "harmless.md", "hooks/login", "pem.txt"] if name not in said] == []


def test_everything_is_carried_or_state_or_named(laptop, desktop):
    session = laptop.session("begin").with_sidecars()
    folder = f"projects/{session.path.parent.name}"
    state = ["statsig/x", "debug/a.txt", ".credentials.json", "plugins/cache/p/x.js", f"{folder}/sessions-index.json"]
    unknown = ["later-feature/x", "notes.txt", f"{folder}/odd.bin", f"file-history/{new_id()}/a", "plugins/data/p/db"]
    for name in [*state, *unknown, "skills/x/node_modules/y.js", "themes/a.json", "workflows/b.js"]:
        write(laptop.claude / name, "x")
    expected = ["later-feature/", "notes.txt", unknown[2], unknown[3][:-2], "plugins/data/p/", "skills/x/node_modules"]
    assert sorted(laptop.ccsync("doctor", "--json", code=None).json["left_behind"]) == sorted(expected)
    for said in (laptop.ccsync(*PUSH).out, desktop.ccsync(*PULL).out, laptop.ccsync("doctor", code=None).out):
        assert all(name in said for name in expected) and "statsig" not in said
    assert {"themes/a.json", "workflows/b.js"} < desktop.files().keys()
    write(laptop.claude / "one-more", "x")
    assert "one-more" in move_in(laptop, desktop).out


def test_older_prompts_and_plans_come_once_and_before_the_newer(laptop, desktop):
    gone = laptop.session("begin").typed("the store still has this session")
    laptop.ccsync("push", "shelf")
    gone.path.unlink()
    laptop.configure('exclude = ["~/secret"]')
    with (laptop.claude / "history.jsonl").open("ab") as history:
        history.write(line(display="no id", timestamp=1, project=str(laptop.home / "old")))
        history.write(line(display="excluded", timestamp=2, project=str(laptop.home / "secret"), sessionId=new_id()))
    laptop.session().typed("today")
    write(laptop.claude / "plans/old-plan.md", "1. migrate")
    for _ in range(2):
        move_in(laptop, desktop)
        move_in(desktop, laptop)
    found = records((desktop.claude / "history.jsonl").read_bytes())
    assert [each["display"] for each in found] == ["the store still has this session", "no id", "today"]
    assert found[1]["project"] == str(desktop.home / "old")
    assert len(records((laptop.claude / "history.jsonl").read_bytes())) == 4
    assert "1 plan in plans/" in laptop.ccsync(*PUSH).out and "plans/old-plan.md" not in desktop.files()
    laptop.config.write_text(laptop.config.read_text().replace("exclude", "# exclude"))
    move_in(laptop, desktop)
    assert "plans/old-plan.md" in desktop.files()


def test_mapped_settings_go_back_and_forth_without_a_conflict(laptop, desktop):
    def folders(computer, *names):
        return {"permissions": {"additionalDirectories": [str(computer.home / name) for name in names]}}

    write_settings(laptop, folders(laptop, "a"))
    move_in(laptop, desktop, "--yes")
    assert settings_of(desktop) == folders(desktop, "a") and "stored" not in desktop.ccsync(*PUSH).out
    desktop.ccsync("hooks", "install", "shelf")
    write_settings(laptop, folders(laptop, "a", "b"))
    move_in(laptop, desktop, "--yes")
    assert settings_of(desktop)["permissions"] == folders(desktop, "a", "b")["permissions"]
    assert desktop.ccsync("hooks", "status", "--json").json["installed"]
    write_settings(desktop, settings_of(desktop) | folders(desktop, "c"))
    move_in(desktop, laptop, "--yes")
    assert settings_of(laptop)["permissions"] == folders(laptop, "c")["permissions"]
    assert not [name for name in (*laptop.files(), *desktop.files()) if ".from-" in name]


ANA = Place("posix", "/home/ana", "/home/ana/.claude", "a")
WINDOWS = Place("windows", "C:\\Users\\Ana", "C:\\Users\\Ana\\.claude", "w")
BOB = Place("posix", "/Users/Bob B", "/Users/Bob B/conf", "b")


@pytest.mark.parametrize(
    ("old", "new", "key", "before", "after"),
    [
        (ANA, BOB, "command", "sh /home/ana/x.sh /home/anais", "sh '/Users/Bob B'/x.sh /home/anais"),
        (ANA, BOB, "command", "ls /mnt/home/ana", "ls /mnt/home/ana"),
        (ANA, BOB, "command", 'sh "/home/ana/.claude/x.sh"', 'sh "/Users/Bob B/conf/x.sh"'),
        (ANA, BOB, "apiKeyHelper", "~/.claude/k.sh ~/y", "'/Users/Bob B/conf'/k.sh ~/y"),
        (BOB, ANA, "command", "sh '/Users/Bob B'/x.sh", "sh /home/ana/x.sh"),
        (ANA, BOB, "allow", "Read(//home/ana/lib/**)", "Read(//Users/Bob B/lib/**)"),
        (ANA, WINDOWS, "allow", "Read(//home/ana/lib/**)", "Read(//c/Users/Ana/lib/**)"),
        (ANA, WINDOWS, "command", "node /home/ana/.claude/x.js", "node C:/Users/Ana/.claude/x.js"),
        (WINDOWS, ANA, "command", "node c:\\users\\ana\\.claude\\h\\x.js a\\b", "node /home/ana/.claude/h/x.js a\\b"),
        (WINDOWS, ANA, "path", "C:\\Users\\Ana\\my plugins\\a", "/home/ana/my plugins/a"),
        (WINDOWS, ANA, "allow", "Read(//c/Users/Ana/lib/**)", "Read(//home/ana/lib/**)"),
    ],
)  # fmt: skip
def test_paths_in_settings(old, new, key, before, after):
    assert PathMapping(old, new).apply({key: before}) == {key: after}


def test_the_checklist_and_doctor_name_what_a_hook_lacks(laptop, desktop):
    posix_only()
    write(laptop.claude / "hooks/a.sh", f"cat {laptop.home}/data")
    settings = hook("sh ~/.claude/hooks/a.sh | no-such-program -x && sh ~/bin/gone.sh")
    write_settings(laptop, settings | {"enabledPlugins": {"lint@team": True}, "statusLine": {"command": "echo hi"}})
    laptop.session("begin")
    *_, checklist = move_in(laptop, desktop, "--yes", "--json").json["notes"]
    expected = ["Log in", str(desktop.home / "code/app"), "gone.sh", "no-such-program", "lint@team", "hooks/a.sh"]
    assert [word in text for word, text in zip(expected, checklist["details"], strict=True)] == [True] * 6
    findings = desktop.ccsync("doctor", "--json", code=1).json["findings"]
    assert [each["check"] for each in findings].count("settings") == 2


def test_scan_finds_what_pack_refuses(laptop):
    session = laptop.session("begin")
    key = "".join(("gh", "p_", "sbUsUmRNn8X74dFU0DJ9Fm1mvdCgtH474T38"))
    write(laptop.claude / "hooks/notify.sh", f"TOKEN={key}\n")
    assert "notify.sh" in laptop.refused("pack", "--setup", "-o", "b")
    for arguments in ([], ["--all"], [session.id, "--setup"]):
        (finding,) = laptop.ccsync("scan", *arguments, "--json", code=1).json["findings"]
        assert finding["file"].endswith("notify.sh") and key not in json.dumps(finding)
    laptop.ccsync("scan", session.id)
