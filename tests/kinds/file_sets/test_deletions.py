"""Deletions, renames and the executable bit travel. What may be a loss does not."""

import json
import os
import shlex
import shutil
import time

import pytest

from tests.rigs.needs import posix_only
from tests.rigs.sessions import memory, write


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def files(laptop, shared):
    for name in ("MEMORY.md", "wrong.md", "right.md"):
        write(memory(laptop, name), f"- {name}\n")
    for name in ("CLAUDE.md", "skills/old/SKILL.md", "skills/old/run.sh", "skills/kept/SKILL.md"):
        write(laptop.claude / name, name)


def test_a_deletion_and_a_rename_travel_and_are_named(laptop, desktop, files, exchange):
    exchange()
    memory(laptop, "wrong.md").unlink()
    (desktop.claude / "skills/old").rename(desktop.claude / "skills/new")

    said = exchange()

    assert "removed: wrong.md" in said and "removed: skills/old/SKILL.md, skills/old/run.sh" in said
    assert "changed: skills/new/SKILL.md, skills/new/run.sh" in said
    for each in (laptop, desktop):
        assert names(memory(each, "")) == ["MEMORY.md", "right.md"]
        assert sorted(os.listdir(each.claude / "skills")) == ["kept", "new"]
    assert "removed" not in exchange()


def test_the_executable_bit_travels_both_ways_and_beside_an_edit(laptop, desktop, files, exchange):
    posix_only()
    own, other = (each.claude / "skills/old/run.sh" for each in (laptop, desktop))
    exchange()
    own.chmod(0o755)
    write(other, "edited")
    exchange()
    assert all(os.access(each, os.X_OK) and each.read_text() == "edited" for each in (own, other))
    other.chmod(0o644)
    exchange()
    assert not own.stat().st_mode & 0o100


def test_an_edit_beats_a_deletion(laptop, desktop, files, exchange):
    exchange()
    memory(laptop, "wrong.md").unlink()
    write(memory(desktop, "wrong.md"), "put right")
    exchange()
    assert memory(laptop, "wrong.md").read_text() == memory(desktop, "wrong.md").read_text() == "put right"


def test_a_file_can_be_made_again_as_it_was(laptop, desktop, files, exchange):
    exchange()
    away = memory(laptop, "wrong.md").rename(laptop.home / "away")
    exchange()
    away.rename(memory(laptop, "wrong.md"))
    exchange()
    assert memory(desktop, "wrong.md").exists()


def test_a_new_machine_gets_none_of_it_from_two_heads(laptop, desktop, third, files, sync):
    sync(laptop, desktop)
    write(memory(desktop, "own.md"), "own")
    memory(laptop, "wrong.md").unlink()
    for each in (desktop, laptop):
        each.ccsync("push", "shelf")
    third.project()
    assert "wrong.md" not in third.ccsync("pull", "shelf", "-v").out
    assert names(memory(third, "")) == ["MEMORY.md", "own.md", "right.md"]


def test_what_was_removed_is_kept_for_30_days(laptop, desktop, files, sync, monkeypatch):
    sync(laptop, desktop)
    memory(laptop, "wrong.md").unlink()
    assert "for 30 days" in sync(laptop, desktop)
    now = time.time
    for days, count in ((29, 1), (31, 0)):
        monkeypatch.setattr(time, "time", lambda days=days: now() + days * 86_400)
        sync(desktop)
        assert len(list(desktop.claude.glob("ccsync/removed/*/projects/*/memory/wrong.md"))) == count


def test_undo_brings_it_back_for_every_machine(laptop, desktop, files, sync):
    sync(laptop, desktop)
    memory(laptop, "wrong.md").unlink()
    sync(laptop, desktop)
    assert "changed: wrong.md" in desktop.ccsync("undo").out
    sync(desktop, laptop)
    assert memory(laptop, "wrong.md").read_text() == memory(desktop, "wrong.md").read_text() == "- wrong.md\n"


def test_undoing_an_arrival_neither_deletes_nor_turns_back(laptop, desktop, files, sync):
    sync(laptop, desktop)
    write(memory(laptop, "new.md"), "new")
    write(memory(laptop, "right.md"), "later")
    sync(laptop, desktop)
    for options in ([], ["--redo"], []):
        desktop.ccsync("undo", *options)
    desktop.ccsync("push", "shelf")
    sync(laptop, desktop)
    for each in (laptop, desktop):
        assert [memory(each, name).read_text() for name in ("new.md", "right.md")] == ["new", "later"]


def wipe_and_start_again(computer):
    shutil.rmtree(memory(computer, "").parent)
    write(memory(computer), "- MEMORY.md\n")
    computer.session("after the purge")


LOSSES = {
    "skills": lambda computer: shutil.rmtree(computer.claude / "skills"),
    "memory": lambda computer: shutil.rmtree(memory(computer, "")),
    "projects": lambda computer: shutil.rmtree(computer.claude / "projects"),
    "a purge": wipe_and_start_again,
    "an emptied memory": lambda computer: [path.unlink() for path in memory(computer, "").iterdir()],
    "many": lambda computer: shutil.rmtree(computer.claude / "commands/many"),
    "a new clone": lambda computer: (computer.cwd / "CLAUDE.local.md").unlink(),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("is_meant", [False, True])
def test_what_may_be_a_loss_is_held_until_the_user_decides(laptop, desktop, files, sync, loss, is_meant):
    def documents(computer):
        found = [name.rpartition("/")[2] for name in computer.files() if name.endswith((".md", ".sh"))]
        return sorted(found + [path.name for path in computer.cwd.glob("*.md")])

    for number in range(21):
        write(laptop.claude / f"commands/many/{number}.md", str(number))
    write(laptop.cwd / "CLAUDE.local.md", "local")
    sync(laptop, desktop)
    before = documents(desktop)
    LOSSES[loss](laptop)
    left = documents(laptop)

    assert "may be a loss" in laptop.ccsync("status", "shelf", "--all", "--setup").out
    assert "--delete-missing" in sync(laptop, options=["--all", "--yes"])
    for folder in (laptop.claude / "skills", memory(laptop, "")):
        folder.mkdir(parents=True, exist_ok=True)
    sync(laptop, desktop, options=["--all"])
    assert (documents(laptop), documents(desktop)) == (left, before)

    if is_meant:
        write(laptop.home / ".claude.json", json.dumps({"projects": {str(laptop.cwd): {}}}))
        sync(laptop, options=["--all", "--delete-missing"])
    else:
        laptop.ccsync("pull", "shelf", "--all", "--setup")
    assert "may be a loss" not in sync(desktop, laptop, options=["--all"])
    assert documents(laptop) == documents(desktop) == (left if is_meant else before)


@pytest.mark.parametrize("is_seen_between", [False, True])
def test_files_that_are_made_anew_after_a_loss_replace_nothing(laptop, desktop, files, sync, is_seen_between):
    settings = write(laptop.claude / "settings.json", json.dumps({"model": "opus", "language": "nl"}))
    sync(laptop, desktop)
    for folder in (memory(laptop, ""), laptop.claude / "skills"):
        shutil.rmtree(folder)
    for path in (settings, laptop.claude / "CLAUDE.md"):
        path.unlink()
    if is_seen_between:
        sync(laptop)
    write(memory(laptop), "- fresh\n")
    write(settings, json.dumps({"theme": "light"}))
    sync(laptop, desktop)
    assert "may be lost" in laptop.ccsync("doctor", code=None).out
    laptop.ccsync("pull", "shelf", "--setup")
    sync(laptop, desktop)
    for each in (laptop, desktop):
        assert sorted(memory(each).read_text().splitlines()) == ["- MEMORY.md", "- fresh"]
        assert names(memory(each, "")) == ["MEMORY.md", "right.md", "wrong.md"]
        assert json.loads((each.claude / "settings.json").read_text()).keys() == {"model", "language", "theme"}


@pytest.mark.parametrize("has_instructions", [False, True])
def test_an_approval_after_git_clean_takes_no_rule_away(laptop, desktop, files, sync, has_instructions):
    local, instructions = ".claude/settings.local.json", laptop.cwd / "CLAUDE.local.md"
    write(laptop.cwd / local, json.dumps({"permissions": {"allow": ["a", "b"]}}))
    if has_instructions:
        write(instructions, "local")
    sync(laptop, desktop, options=["--yes"])
    instructions.unlink(missing_ok=True)
    write(laptop.cwd / local, json.dumps({"permissions": {"allow": ["c"]}}))
    assert "may be a loss" in sync(laptop, desktop, options=["--yes"])
    laptop.ccsync("pull", "shelf", "--setup", "--yes")
    sync(laptop, desktop, options=["--yes"])
    assert (desktop.cwd / instructions.name).exists() == has_instructions
    for each in (laptop, desktop):
        assert sorted(json.loads((each.cwd / local).read_text())["permissions"]["allow"]) == ["a", "b", "c"]


def test_a_rewrite_that_looks_like_a_loss_travels_as_it_is_once_confirmed(laptop, desktop, files, exchange):
    local = write(laptop.cwd / ".claude/settings.local.json", json.dumps({"permissions": {"allow": ["Bash(rm:*)"]}}))
    instructions = write(laptop.cwd / "CLAUDE.local.md", "local")
    exchange("--yes")
    for path in (instructions, memory(laptop, "wrong.md"), memory(laptop, "right.md")):
        path.unlink()
    write(memory(laptop), "- all in one\n")
    write(local, json.dumps({"permissions": {"allow": ["Bash(rm tmp)"]}}))
    assert "may be a loss" in exchange("--yes")
    assert memory(laptop).read_text() == "- all in one\n" and memory(desktop).read_text() == "- MEMORY.md\n"
    exchange("--yes", "--delete-missing")
    for each in (laptop, desktop):
        assert [path.read_text() for path in memory(each, "").iterdir()] == ["- all in one\n"]
        assert "rm:*" not in (each.cwd / ".claude/settings.local.json").read_text()


def test_the_last_memory_can_be_deleted(laptop, desktop, shared, sync):
    write(memory(laptop), "# Memory\n- only.md\n")
    write(memory(laptop, "only.md"), "only")
    sync(laptop, desktop)
    write(memory(laptop), "# Memory\n")
    memory(laptop, "only.md").unlink()
    sync(laptop, desktop)
    assert names(memory(desktop, "")) == ["MEMORY.md"] and memory(desktop).read_text() == "# Memory\n"


@pytest.mark.parametrize("is_meant", [False, True])
def test_memory_from_a_backup_is_held(laptop, desktop, files, sync, is_meant):
    def contents(computer):
        return {path.name: path.read_text() for path in memory(computer, "").iterdir()}

    sync(laptop, desktop)
    backup, earlier = shutil.copytree(memory(laptop, ""), laptop.home / "backup"), contents(laptop)
    write(memory(laptop, "right.md"), "later")
    write(memory(laptop, "new.md"), "new")
    memory(laptop, "wrong.md").unlink()
    sync(laptop, desktop)
    later = contents(laptop)
    shutil.rmtree(memory(laptop, ""))
    shutil.copytree(backup, memory(laptop, ""))

    for _ in range(2):
        assert "got other content" in sync(laptop, desktop)
        assert (contents(laptop), contents(desktop)) == (earlier, later)
    laptop.ccsync(*(("sync", "shelf", "--delete-missing") if is_meant else ("pull", "shelf")))
    assert "may be a loss" not in sync(desktop, laptop)
    assert contents(laptop) == contents(desktop) == (earlier if is_meant else later)


@pytest.mark.parametrize("is_meant", [False, True])
def test_what_is_held_on_the_other_machine_is_decided_from_here(laptop, desktop, files, is_meant):
    other = f"dir://{desktop.claude.as_posix()}"
    laptop.ccsync("sync", other, "--setup")
    shutil.rmtree(desktop.claude / "skills")
    *_, restoring, confirming = (
        line for line in laptop.ccsync("sync", other, "--setup").out.splitlines() if line.startswith("  ccsync ")
    )
    laptop.ccsync(*shlex.split(confirming if is_meant else restoring)[1:])
    assert "may be a loss" not in laptop.ccsync("sync", other, "--setup").out
    for each in (laptop, desktop):
        assert (each.claude / "skills/kept/SKILL.md").exists() != is_meant


def test_the_current_project_names_its_lost_memory_with_no_session_left(laptop, desktop, files, sync):
    sync(laptop)
    shutil.rmtree(laptop.claude / "projects")
    assert "wrong.md" in laptop.ccsync("status", "shelf").out


def test_what_editors_leave_does_not_travel(laptop, desktop, files, sync):
    for name in (".right.md.swp", "right.md~", "#right.md#"):
        write(memory(laptop, name), "litter")
    assert "stays on" not in sync(laptop, desktop)
    assert names(memory(desktop, "")) == ["MEMORY.md", "right.md", "wrong.md"]


def test_renaming_many_files_is_no_loss(laptop, desktop, files, sync):
    for number in range(30):
        write(laptop.claude / f"commands/old/{number}.md", str(number))
    sync(laptop, desktop)
    (laptop.claude / "commands/old").rename(laptop.claude / "commands/new")
    sync(laptop, desktop)
    assert os.listdir(desktop.claude / "commands") == ["new"]


def test_a_file_behind_a_broken_link_is_not_deleted(laptop, desktop, files, sync):
    posix_only()
    write(laptop.home / "dotfiles/linked/SKILL.md", "linked")
    (laptop.claude / "skills/linked").symlink_to(laptop.home / "dotfiles/linked")
    sync(laptop, desktop)
    (laptop.home / "dotfiles").rename(laptop.home / "unmounted")
    sync(laptop, desktop)
    assert (desktop.claude / "skills/linked/SKILL.md").exists()

    (laptop.home / "unmounted").rename(laptop.home / "dotfiles")
    shutil.rmtree(desktop.claude / "skills/linked")
    assert "remove that link" in sync(desktop, laptop) and (laptop.home / "dotfiles/linked/SKILL.md").exists()


def test_a_script_that_the_settings_run_goes_only_with_consent(laptop, desktop, files, sync):
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": "~/.claude/hooks/guard.sh"}]}]}
    write(laptop.claude / "settings.json", json.dumps({"hooks": hooks}))
    script = write(laptop.claude / "hooks/guard.sh", "exit 2")
    sync(laptop, desktop, options=["--yes"])
    script.unlink()
    assert "no longer hooks/guard.sh" in sync(laptop, desktop) and (desktop.claude / "hooks/guard.sh").exists()
    sync(desktop, options=["--yes"])
    assert not (desktop.claude / "hooks/guard.sh").exists()


def test_what_cleanup_takes_and_what_a_bundle_lacks_is_no_deletion(laptop, desktop, files, sync, tmp_path):
    plan, task = write(laptop.claude / "plans/old.md", "plan"), write(laptop.claude / "tasks/shared/1.json", "{}")
    sync(laptop, desktop, options=["--all"])
    for path in (plan, task):
        path.unlink()
    laptop.ccsync("push", "shelf", "--all", "--setup")
    memory(laptop, "wrong.md").unlink()
    laptop.ccsync("pack", "--all", "--setup", "-o", tmp_path / "bundle")
    before = desktop.files()
    desktop.ccsync("unpack", tmp_path / "bundle", "--setup")
    sync(desktop, options=["--all"])
    assert desktop.files() == before


def test_moving_a_project_deletes_nothing(laptop, desktop, files, sync):
    sync(laptop, desktop)
    old, laptop.cwd = laptop.cwd, laptop.cwd.rename(laptop.cwd.with_name("renamed"))
    laptop.ccsync("move", old, laptop.cwd)
    assert "may be a loss" not in sync(laptop, desktop, options=["--all"])
    assert names(memory(desktop, "")) == names(memory(laptop, "")) == ["MEMORY.md", "right.md", "wrong.md"]
