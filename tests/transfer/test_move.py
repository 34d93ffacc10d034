import shutil

import pytest

from ccsync.claude.folders import folder_name
from tests.rigs.needs import posix_only
from tests.rigs.real_client import history_is_intact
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
    assert note.read_text() == (folder / "memory/MEMORY.md").read_text() == "kept\n"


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
