"""Which session counts as the person's latest conversation."""

import shutil

import pytest

from tests.rigs.hints import words_of
from tests.rigs.homes import with_origin
from tests.rigs.real_client import ALLOW_TOOLS, shown
from tests.rigs.sessions import line, write

LATER = {
    "opened and quit": lambda computer: computer.session().open_and_quit(),
    "an unknown skill": lambda computer: (each := computer.session()).append(each.record("user", "Unknown skill: x")),
    "a script": lambda computer: computer.session().say("nightly job", entrypoint="sdk-cli"),
    "from next year": lambda computer: computer.session("with a wrong clock", age_days=-365),
}


@pytest.mark.parametrize("later", LATER)
def test_it_is_not(later, laptop, desktop, folder_store):
    mine = laptop.session("my work")
    LATER[later](laptop)
    laptop.ccsync("push", "shelf")
    desktop.project()
    assert desktop.ccsync("pull", "shelf", "--json").json["resume"].endswith(mine.id)
    for computer in (laptop, desktop):
        assert computer.ccsync("resume", "--from", "shelf", "--json").json["session"]["id"] == mine.id
        assert "my work" in computer.ccsync("show").out


def test_a_script_is_taken_when_nobody_has_said_anything_else(laptop):
    script = LATER["a script"](laptop)
    LATER["opened and quit"](laptop)
    assert laptop.ccsync("resume", "--json").json["session"]["id"] == script.id


def test_one_whose_worktree_is_gone_resumes_in_the_main_checkout(laptop, client, tmp_path):
    with_origin(laptop, tmp_path / "origin.git")
    main, worktree = laptop.cwd, laptop.cwd / ".claude/worktrees/fix"
    laptop.git("worktree", "add", worktree)
    session = laptop.session("IN-THE-WORKTREE", project=worktree)
    laptop.git("worktree", "remove", worktree)
    laptop.installed("resume", "--", "-p", "go on", *ALLOW_TOOLS, env=client.prepare(laptop))
    assert "IN-THE-WORKTREE" in shown(client.requests[-1])
    assert laptop.find(session.id).data.endswith(b"\n") and line(cwd=str(main))[1:-2] in laptop.find(session.id).data


def test_sessions_with_no_prompt_do_not_crowd_the_list(laptop):
    laptop.session("my work")
    empty = [LATER[how](laptop).id[:8] for how in ("opened and quit", "an unknown skill")]
    said = laptop.ccsync("list").out
    assert "2 sessions with no prompt" in said and not any(each in said for each in empty)
    assert all(each in laptop.ccsync("list", option).out for each in empty for option in ("-v", "--json"))


def test_a_transcript_in_an_unexpected_place_is_named(laptop, folder_store):
    session = laptop.session("begin")
    places = ["projects/loose.jsonl", f"projects/{session.path.parent.name}/archive/old.jsonl"]
    strays = [write(laptop.claude / name, session.data) for name in places]
    said = laptop.ccsync("push", "shelf", "--all").out
    assert all(str(path) in said for path in strays)


def test_a_scripts_turn_does_not_make_a_conversation_a_scripts(laptop):
    laptop.session("yesterday")
    today = laptop.session("today").say("write the commit message", entrypoint="sdk-cli")
    assert laptop.ccsync("resume", "--json").json["session"]["id"] == today.id


def test_the_command_that_makes_a_deleted_worktree_again_works(laptop, tmp_path):
    with_origin(laptop, tmp_path / "origin.git")
    worktree = laptop.cwd / ".claude/worktrees/fix"
    laptop.git("worktree", "add", worktree)
    laptop.session(project=worktree).say("begin", gitBranch="fix")
    shutil.rmtree(worktree)
    (note,) = laptop.ccsync("resume", "--json").json["notes"]
    laptop.git(*words_of(*note["commands"])[1:])
    assert (worktree / "README").exists()
