import json
import os
import shutil

import pytest

from ccsync.claude.folders import folder_name
from tests.rigs.needs import posix_only
from tests.rigs.real_client import history_is_intact, shown
from tests.rigs.sessions import records, write


def test_everything_follows_a_renamed_project_and_undo_takes_it_back(laptop):
    bystander = laptop.session("bystander", project=laptop.project("code/app-two")).typed("stay")
    old = laptop.project("code/app", origin="git@example.com:app")
    inside = ["", "src", ".claude/worktrees/fix"]
    sessions = [laptop.session("x", project=old / each).with_sidecars().typed("go") for each in inside]
    write(sessions[0].path.parent / "memory/MEMORY.md", "- remember\n")
    before, laptop.cwd = laptop.files(), laptop.home
    new = old.rename(laptop.home / "renamed")

    laptop.ccsync("move", old, "renamed")

    for session, each in zip(sessions, inside, strict=True):
        moved = laptop.find(session.id)
        assert (moved.project, moved.path.parent.name) == (str(new / each), folder_name(str(new / each)))
        assert (moved.folder / "tool-results/out.txt").exists() and not session.path.parent.exists()
    assert len(laptop.files()) == len(before)
    assert (laptop.claude / "projects" / folder_name(str(new)) / "memory/MEMORY.md").read_text() == "- remember\n"
    projects = [each["project"] for each in records((laptop.claude / "history.jsonl").read_bytes())]
    assert projects == [bystander.project, *(str(new / each) for each in inside)]
    laptop.ccsync("undo")
    assert laptop.files() == before


def test_a_moved_session_resumes_and_rewinds(laptop, client):
    old = laptop.project()
    session_id, before = client.record_busy_session(laptop)
    laptop.cwd = laptop.home / "renamed"
    shutil.move(old, laptop.cwd)
    laptop.ccsync("move", old, ".")
    assert history_is_intact(before, client.say(laptop, "go on", "--continue"))
    client.rewind_to_start(laptop, session_id)
    assert (laptop.cwd / "src/main.py").read_text() == "print('v1')\n"


def test_a_running_session_stays(laptop):
    session = laptop.session("begin")
    session.running()
    assert "running" in laptop.ccsync("move", session.project, laptop.project("new"), code=3).err
    assert session.path.exists()


def test_paths_that_make_no_sense_are_refused(laptop):
    session = laptop.session("begin")
    assert "does not exist" in laptop.refused("move", session.project, "nowhere")
    assert "no session" in laptop.refused("move", "nowhere", session.project)


@pytest.mark.parametrize("both", [False, True])
def test_memory_behind_a_link_is_not_removed(both, laptop):
    posix_only()
    session, old, new = laptop.session("hello"), laptop.cwd, laptop.project("code/new")
    note, folder = (
        write(laptop.home / "dotfiles/MEMORY.md", "kept\n"),
        laptop.claude / "projects" / folder_name(str(new)),
    )
    folder.mkdir()
    for each in [session.path.parent] + [folder] * both:
        (each / "memory").symlink_to(note.parent)
    laptop.ccsync("move", old, new)
    assert note.read_text() == "kept\n" and (folder / "memory").resolve() == note.parent


def test_a_new_folder_that_is_a_link_to_the_old_is_named(laptop):
    posix_only()
    session, old, new = laptop.session("hello"), laptop.cwd, laptop.project("code/new")
    (laptop.claude / "projects" / folder_name(str(new))).symlink_to(session.path.parent)
    assert "is a link" in laptop.refused("move", old, new)


def test_a_memory_folder_that_another_project_shares_is_copied(laptop):
    staying, moving = (laptop.session(name, project=laptop.project(name)) for name in ("a-b", "a_b"))
    note = write(staying.path.parent / "memory/MEMORY.md", "- a note\n")
    assert "shares that memory" in laptop.ccsync("move", moving.project, laptop.project("new")).out
    assert note.read_text() == (laptop.find(moving.id).path.parent / "memory/MEMORY.md").read_text()


@pytest.mark.parametrize("link", ["memory", "memory/MEMORY.md"])
@pytest.mark.parametrize("into_project", [False, True])
def test_a_link_follows_as_a_link(link, into_project, laptop, client):
    session, old = laptop.session("hello"), laptop.cwd
    note = write((old if into_project else laptop.home) / "notes/memory/MEMORY.md", "- ZEBRA\n")
    path, target = session.path.parent / link, note.parents[1] / link
    path.parent.mkdir(exist_ok=True)
    path.symlink_to(target)
    laptop.cwd = old.rename(old.with_name("new"))

    laptop.ccsync("move", old, laptop.cwd)

    assert (laptop.find(session.id).path.parent / link).is_symlink() and not session.path.parent.exists()
    assert "ZEBRA" in shown(client.say(laptop, "what do you remember?"))
    laptop.ccsync("undo")
    assert path.readlink() == target


@pytest.fixture
def with_worktrees(laptop):
    """A repository with a worktree inside it and one beside it, each with a session."""
    laptop.project()
    for command in ("init", "commit --allow-empty -m one", "worktree add .claude/worktrees/in", "worktree add ../out"):
        laptop.git(*command.split())
    for folder in (laptop.cwd, laptop.cwd / ".claude/worktrees/in", laptop.cwd.with_name("out")):
        laptop.session("hello", project=folder)
    laptop.cwd = laptop.home


@pytest.mark.parametrize("moved", ["code/app", "code/out", "code"])
def test_worktrees_are_repaired(moved, laptop, with_worktrees):
    old = laptop.home / moved
    new = old.rename(laptop.home / "new")
    folders = [
        laptop.home / each.replace(moved, "new") for each in ("code/app", "code/app/.claude/worktrees/in", "code/out")
    ]
    reports = [laptop.ccsync("move", old, new, *options, "--json").json["items"] for options in (["-n"], [])]

    planned, done = ({item["project"] for item in items if item["kind"] == "worktree"} for items in reports)
    assert planned == done != set()
    for folder in folders:
        laptop.git("status", at=folder)
    assert "prunable" not in laptop.git("worktree", "list", at=folders[0])
    laptop.cwd = folders[0]
    assert len(laptop.ccsync("list", "--json").json["sessions"]) == 3


def test_a_copy_takes_no_worktree_from_the_original(laptop, with_worktrees):
    old = laptop.home / "code/app"
    new = shutil.copytree(old, laptop.home / "copy")
    assert "worktree repair" in laptop.ccsync("move", old, new).out
    assert str(old / ".git") in laptop.git("rev-parse", "--absolute-git-dir", at=old.with_name("out")).replace(
        "/", os.sep
    )


def test_a_bare_layout_keeps_its_memory(laptop, client):
    laptop.git("init", laptop.project("seed"))
    laptop.git("commit", "--allow-empty", "-m", "one")
    old = laptop.home / "app"
    laptop.git("clone", "--bare", ".", old / ".bare")
    laptop.git("worktree", "add", old / "main", "main", at=old / ".bare")
    laptop.session("hello", project=old / "main")
    write(laptop.claude / "projects" / folder_name(str(old / ".bare")) / "memory/MEMORY.md", "- ZEBRA\n")
    laptop.cwd = old.rename(laptop.home / "new") / "main"
    laptop.ccsync("move", old, laptop.cwd.parent)
    assert "ZEBRA" in shown(client.say(laptop, "what do you remember?"))


def test_servers_follow_and_what_cannot_is_named(laptop, client):
    old = laptop.project()
    laptop.git("init")
    laptop.session("hello")
    client.run(laptop, "mcp", "add-json", "db", json.dumps({"command": f"{old}/serve"}))
    state = json.loads((laptop.home / ".claude.json").read_text())
    state["projects"][str(old)]["hasTrustDialogAccepted"] = True
    write(laptop.home / ".claude.json", json.dumps(state))
    write(old / ".claude/settings.local.json", json.dumps({"permissions": {"allow": [f"Read(/{old}/**)"]}}))
    write(laptop.claude / "settings.json", json.dumps({"additionalDirectories": [f"{old}-two"]}))
    laptop.git("config", "--global", "includeIf.gitdir:~/code/app/.path", "work.inc")
    laptop.configure('exclude = ["app"]')
    laptop.cwd = old.rename(laptop.home / "new")

    said = laptop.ccsync("move", old, laptop.cwd, env=client.prepare(laptop)).out

    servers = json.loads((laptop.home / ".claude.json").read_text())["projects"][str(laptop.cwd)]["mcpServers"]
    assert servers["db"]["command"] == f"{laptop.cwd}/serve"
    assert all(words in said for words in ("settings.local.json", "includeif.gitdir", "whether you trust", "`exclude`"))
    assert ".claude/settings.json" not in said


def test_the_old_path_does_not_become_a_name_of_the_repository(laptop):
    old = laptop.project("code/app", origin="https://example.com/team/app.git")
    laptop.session("begin")
    laptop.cwd = old.rename(old.with_name("renamed"))
    assert "one project" not in laptop.ccsync("move", old, laptop.cwd).out
    assert "~/code/app" not in (laptop.claude / "ccsync/repositories.json").read_text()
