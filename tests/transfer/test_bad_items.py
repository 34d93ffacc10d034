"""What cannot be read or written is named, and the rest goes on. Damaged state gets a message."""

import os
import shutil

import pytest

from tests.rigs.needs import posix_only
from tests.rigs.sessions import write

PARTS = {
    "history.jsonl": lambda session: session.claude / "history.jsonl",
    "a saved tool result": lambda session: session.folder / "tool-results/out.txt",
    "the tool results": lambda session: session.folder / "tool-results",
    "a subagent": lambda session: session.folder / "subagents/agent-a1.jsonl",
    "every checkpoint": lambda session: session.claude / "file-history",
    "the plans": lambda session: session.claude / "plans",
    "a memory file": lambda session: session.path.parent / "memory/private.md",
    "the records": lambda session: session.claude / "ccsync/records",
}


@pytest.fixture
def session(laptop, desktop, carry):
    """Both computers have it, and the laptop has more of every part."""
    posix_only()
    session = laptop.session("begin").with_sidecars().typed("typed")
    memory = session.path.parent / "memory"
    for name in ("MEMORY.md", "private.md"):
        write(memory / name, "- first\n")
    desktop.project()
    carry(laptop, desktop)
    session.with_sidecars().typed("more")
    for path in (memory / "MEMORY.md", memory / "private.md", session.folder / "tool-results/out.txt"):
        write(path, "- second\n")
    write(session.folder / "tool-results/new.txt", "new")
    laptop.obeys_permissions = desktop.obeys_permissions = True
    return session


@pytest.mark.slow
@pytest.mark.parametrize("side", ["source", "destination"])
@pytest.mark.parametrize("part", PARTS)
def test_one_bad_item_stops_nothing_else(part, side, session, laptop, desktop):
    there = desktop.find(session.id)
    path = PARTS[part](session if side == "source" else there)
    mode = path.stat().st_mode
    path.chmod(0)

    pushed = laptop.installed("push", "shelf", code=3 if side == "source" else 0)
    pulled = desktop.installed("pull", "shelf", code=0 if side == "source" else 3)

    assert str(path) in pushed.err + pulled.err
    assert there.prompts == session.prompts and "second" in (there.path.parent / "memory/MEMORY.md").read_text()
    path.chmod(mode)
    laptop.installed("push", "shelf")
    desktop.installed("pull", "shelf")
    assert (there.folder / "tool-results/new.txt").exists()


@pytest.mark.slow
@pytest.mark.parametrize("command", [["push", "shelf"], ["pack", "-o", "~/b", "--allow-secrets"], ["scan"]])
def test_a_file_that_was_readable_last_time_is_named(command, session, laptop):
    laptop.installed("scan")
    (session.folder / "tool-results/new.txt").chmod(0)
    assert "new.txt" in laptop.installed(*command, code=3).err


def test_an_unreadable_project_folder_is_named_for_its_project(session, laptop):
    inner = laptop.session("inner", project=laptop.cwd / "src")
    inner.path.parent.chmod(0)
    assert str(inner.path.parent) in laptop.installed("push", "shelf", code=3).err
    inner.path.parent.chmod(0o700)


def test_without_the_registry_only_new_sessions_are_written(session, laptop, desktop):
    new = laptop.session("new")
    laptop.ccsync("push", "shelf")
    (desktop.claude / "sessions").mkdir(mode=0)
    assert "sessions: Permission denied" in desktop.installed("pull", "shelf", code=3).err
    assert new.id in desktop.sessions() and desktop.find(session.id).prompts != session.prompts
    (desktop.claude / "sessions").chmod(0o700)


def as_folder(path):
    path.unlink()
    path.mkdir()


def with_a_flipped_bit(path):
    data = bytearray(path.read_bytes() or b"0")
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "overwritten": lambda path: path.write_bytes(b"\xff{[garbage\n"),
    "a flipped bit": with_a_flipped_bit,
    "a folder": as_folder,
}


@pytest.mark.slow
@pytest.mark.parametrize("how", DAMAGE)
def test_damaged_state_never_gives_a_traceback(how, laptop, desktop, tmp_path):
    session = laptop.session("begin")
    write(session.path.parent / "memory/MEMORY.md", "- a\n")
    desktop.project()
    for each in (laptop, desktop):
        each.ccsync("remote", "add", "vault", tmp_path / "vault", "--default")
    for prompt in ("one", "two"):
        session.say(prompt)
        laptop.ccsync("push")
        desktop.ccsync("sync")
    desktop.ccsync("hooks", "install")
    desktop.ccsync("undo")
    own = [
        path for path in desktop.home.rglob("*") if path.is_file() and "ccsync" in path.relative_to(desktop.home).parts
    ]
    desktop.cwd = tmp_path
    shutil.copytree(desktop.home, tmp_path / "spare")
    assert len(own) > 15

    for path in own:
        shutil.rmtree(desktop.home)
        shutil.copytree(tmp_path / "spare", desktop.home)
        DAMAGE[how](path)
        for command in ("undo --redo", "undo", "status --all", "pull --all", "hooks uninstall"):
            done = desktop.ccsync(*command.split(), code=None)
            assert done.code == 0 or done.err, (path, command)
            if command == "pull --all" and how != "a folder":
                assert done.code == 0, (path, done)
                assert desktop.find(session.id).prompts == session.prompts


@pytest.mark.parametrize("folder", ["bundles", "log"])
def test_one_unreadable_object_of_a_store_stops_nothing_else(folder, laptop, desktop, folder_store):
    posix_only()
    laptop.session("first")
    laptop.ccsync("push", "shelf")
    (unreadable,) = folder_store.glob(f"{folder}/*")
    second = laptop.session("second")
    laptop.ccsync("push", "shelf")
    unreadable.chmod(0)
    desktop.project()
    desktop.obeys_permissions = True
    assert unreadable.name in desktop.installed("pull", "shelf", code=3).err
    assert set(desktop.sessions()) == {second.id}


def test_a_pipe_in_the_place_of_the_prompt_history_is_not_waited_for(laptop, desktop, folder_store):
    posix_only()
    session = laptop.session("begin")
    os.mkfifo(laptop.claude / "history.jsonl")
    laptop.installed("push", "shelf", code=None)
    assert desktop.actions("pull", "shelf", "--all") == {session.id: "created"}
