"""What the report of a transfer says, and what it leaves out."""

import pytest

from tests.rigs.homes import PULL, PUSH, hook, move_in, with_origin, write_settings
from tests.rigs.sessions import write


@pytest.fixture
def with_code(laptop, desktop, folder_store, tmp_path):
    """The desktop has a clone, and the store has a session and six new files from the laptop."""
    with_origin(laptop, tmp_path / "origin.git")
    desktop.project()
    desktop.git("clone", (tmp_path / "origin.git").as_uri(), ".")
    laptop.session("begin")
    for name in "abcdef":
        write(laptop.cwd / name, name)
    laptop.ccsync("push", "shelf", "--code")


def test_the_resume_line_needs_news_or_a_name(laptop, desktop, shared):
    line = f"claude --resume {shared[0].id}"
    assert desktop.ccsync("pull", "shelf").out == "shelf -> desktop\nSessions: 1 unchanged.\n"
    assert line in desktop.ccsync("pull", "shelf", "--json").json["resume"]
    assert line in desktop.ccsync("pull", "shelf", "begin").out
    shared[0].say("more")
    laptop.ccsync("push", "shelf")
    assert line in desktop.ccsync("pull", "shelf").out


def test_no_resume_line_leads_away_from_a_skipped_session(laptop, desktop, shared, carry):
    laptop.session("another")
    carry(laptop, desktop)
    write(shared[0].say("more").path.parent / "memory/MEMORY.md", "- one")
    laptop.ccsync("push", "shelf")
    shared[1].running()
    said = desktop.ccsync("pull", "shelf", code=3).out
    assert "memory" in said and "--resume" not in said
    assert f'sync would skip {shared[0].id[:8]} "begin": ' in desktop.ccsync("status", "shelf", code=3).err


def test_a_fork_has_each_resume_line_once(laptop, desktop, shared):
    for copy in shared:
        copy.say("more")
    laptop.ccsync("push", "shelf")
    said = desktop.ccsync("pull", "shelf").out
    assert [said.count(f"--resume {session_id}") for session_id in desktop.sessions()] == [1, 1]


def test_the_files_of_code_are_named(desktop, with_code):
    pull = ("pull", "shelf", "--code")
    assert "      6 files: a, b, c, d, e, f\n" in desktop.ccsync(*pull, "-n", "-v").out
    code = desktop.ccsync(*pull, "-n", "--json").json["items"][-1]
    assert (code["reason"], code["files"]) == ("6 files", list("abcdef"))
    assert "      6 files: a, b, c, d, e and 1 more\n" in desktop.ccsync(*pull).out


def test_a_skip_names_its_folder_once(desktop, with_code):
    write(desktop.cwd / ".git/index.lock", "")
    first, _hint = desktop.ccsync("pull", "shelf", "--code", code=3).err.splitlines()
    assert first.startswith("skipped code on main: git has locked ") and first.count(desktop.home.name) == 1


def test_settings_that_wait_are_no_conflict(laptop, desktop, folder_store):
    write_settings(laptop, hook("echo done"))
    (item,) = move_in(laptop, desktop, "-n", "--json").json["items"]
    assert (item["action"], item["waits_for_consent"]) == ("left-out", True)
    said = desktop.ccsync(*PULL).out
    assert said.splitlines()[1].split()[:3] == ["left-out", "set-up", "files,"] and "kept-both" not in said


def test_a_conflict_beside_waiting_settings_is_still_shown(laptop, desktop, folder_store):
    write_settings(laptop, hook("echo done"))
    for each in (laptop, desktop):
        write(each.claude / "CLAUDE.md", each.name)
    assert move_in(laptop, desktop).out.splitlines()[1].split()[0] == "kept-both"


def test_what_stayed_behind_is_named_only_where_it_is_missing(laptop, folder_store):
    write(laptop.claude / "CLAUDE.md", "mine")
    notes = write(laptop.claude / "notes.txt", "mine")
    assert "notes.txt" in laptop.ccsync(*PUSH).out
    assert "notes.txt" not in laptop.ccsync(*PULL).out
    notes.unlink()  # as on a new machine with the old one's name
    assert "These stay on laptop. Copy by hand what you need of them:\n  notes.txt" in laptop.ccsync(*PULL).out


def test_a_dry_prune_claims_nothing(laptop, folder_store):
    session = laptop.session("old", age_days=400)
    laptop.ccsync("push", "shelf")
    assert laptop.ccsync("store", "prune", "shelf", "--older-than", "1y", "-n").out.splitlines()[1:] == [
        "Would delete 0 versions, 0 B.",
        "Would mark 1 version. The same command would delete what is marked 14 days later.",
        f'Unused that long, and would be marked: {session.id[:8]} "old"',
    ]


def test_joining_an_empty_store_leads_to_a_push(laptop, folder_store):
    said = laptop.ccsync("remote", "add", "shelf", folder_store, "--no-encrypt").out
    assert said.endswith("It holds 0 sessions. Next: ccsync push shelf --all\n")


def test_a_sync_with_a_machine_shows_a_fork_once(laptop, desktop, shared, connect_with):
    connect_with(laptop, desktop)
    for copy, prompt in zip(shared, ("this way", "that way"), strict=True):
        copy.say(prompt)
    assert laptop.ccsync("sync", "desktop").out.count("went on in two places") == 1


def test_status_does_not_advise_a_command_that_would_be_skipped(laptop, desktop, shared):
    shared[0].say("more")
    laptop.ccsync("push", "shelf")
    shared[1].running()
    done = desktop.ccsync("status", "shelf", code=3)
    assert "would skip" in done.err and "To even them out" not in done.out
