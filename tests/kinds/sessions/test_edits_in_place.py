"""A transcript that is edited in place, as to blank a secret; and one that is deleted by hand."""

import hashlib
import os
import re
import shutil

import pytest

from tests.rigs.real_client import shown, text
from tests.rigs.sessions import line, write


def replace_in(path, old, new):
    mtime = path.stat().st_mtime
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    os.utime(path, (mtime + 2,) * 2)


def has(computer, word):
    return any(word.encode() in data for data in computer.files().values())


@pytest.fixture(params=["small", "large"])
def leaked(request, laptop, desktop, shared, exchange, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr("ccsync.model.limits.LARGE_TRANSCRIPT", 1000)
    shared[0].typed("the password is HUNTER2").use("Bash", "x" * 50_000, command="ls").say("thanks")
    exchange()
    return shared


@pytest.mark.parametrize("editor", [0, 1])
def test_the_edit_travels_and_the_other_machine_keeps_its_later_turns(laptop, desktop, leaked, exchange, editor):
    edited, other = leaked[editor], leaked[1 - editor]
    for path in (edited.path, edited.claude / "history.jsonl"):
        replace_in(path, "HUNTER2", "*******")
    other.say("a later turn")
    exchange()
    for each in (laptop, desktop):
        (session,) = each.sessions().values()
        assert session.prompts == ["begin", "the password is *******", "thanks", "a later turn"]
        assert not has(each, "HUNTER2") and session.is_one_conversation and session.project == str(each.cwd)
    assert "edited" not in exchange()


def test_the_old_text_comes_back_in_no_fork(laptop, desktop, leaked, exchange):
    replace_in(leaked[1].path, "HUNTER2", "[gone for good]")
    for session in leaked:
        session.say(f"in {session.project}")
    exchange()
    exchange()
    for each in (laptop, desktop):
        assert [b"HUNTER2" in session.data for session in each.sessions().values()] == [False, False]


def test_a_fork_that_never_had_the_text_is_not_called_edited(laptop, desktop, shared, sync):
    for session in shared:
        session.say(f"in {session.project}")
    sync(laptop, desktop, laptop)
    edited, other = laptop.sessions().values()
    edited.say("HUNTER2")
    laptop.ccsync("push", "shelf")
    replace_in(edited.path, "HUNTER2", "[gone]")
    assert edited.id[:8] in laptop.ccsync("push", "shelf").out

    done = laptop.follow(laptop.ccsync("status", "shelf", code=None))

    assert "edited in place" not in done.out and "store forget" not in done.out + done.err
    states = {each["id"]: each["state"] for each in laptop.ccsync("status", "shelf", "--json").json["sessions"]}
    assert states == {edited.id: "same", other.id: "same"}


def test_an_edit_outside_the_messages_travels(laptop, desktop, shared, exchange):
    shared[0].with_sidecars().say("look", toolUseResult={"stdout": "TOKEN"})
    write(shared[0].folder / "tool-results/more.txt", "TOKEN")
    with (shared[0].folder / "subagents/agent-a1.jsonl").open("ab") as agent:
        agent.write(shared[0].record("user", "TOKEN"))
    exchange()
    for path in (
        shared[1].path,
        shared[1].folder / "tool-results/more.txt",
        shared[1].folder / "subagents/agent-a1.jsonl",
    ):
        replace_in(path, "TOKEN", "XXXXX")
    replace_in(next(desktop.claude.glob("plans/*")), "Plan", "Better plan")
    exchange()
    assert not has(laptop, "TOKEN") and not has(desktop, "TOKEN") and has(laptop, "Better plan")


def test_each_machine_blanks_another_secret(laptop, desktop, shared, exchange):
    shared[0].say("the first is ONE").say("more").say("the second is TWO")
    exchange()
    replace_in(shared[0].path, "ONE", "*")
    replace_in(shared[1].path, "TWO", "*")
    exchange()
    for each in (laptop, desktop):
        assert len(each.sessions()) == 1 and not has(each, "is ONE") and not has(each, "is TWO")


def test_lines_that_were_taken_out_stay_out(laptop, desktop, shared, sync):
    shared[0].say("HUNTER2", "I see HUNTER2")
    sync(laptop, desktop)
    shared[0].say("go on")
    sync(laptop)
    write(shared[0].path, re.sub(rb".*HUNTER2.*\n", b"", shared[0].data))
    sync(laptop, desktop, laptop)
    for each in (laptop, desktop):
        assert [session.prompts for session in each.sessions().values()] == [["begin", "go on"]] and not has(
            each, "HUNTER2"
        )


@pytest.mark.parametrize("damage", ["emptied", "garbled", "cut short"])
def test_a_damaged_copy_supersedes_nothing(laptop, desktop, shared, sync, damage):
    shared[0].say("precious").say("more")
    sync(laptop, desktop)
    before, data = shared[0].data, shared[1].data
    damaged = {
        "emptied": data.replace(b'"content":"precious"', b'"content":""'),
        "garbled": data.replace(b'"content":"precious"', b"\0\0\0"),
        "cut short": b"".join(data.splitlines(keepends=True)[:3]),
    }
    write(shared[1].path, damaged[damage])
    said = sync(desktop, laptop)
    assert "counts as damage" in said and ("(damaged, from desktop)" in said) == (damage == "emptied")
    assert any(
        session.prompts == ["begin", "precious", "more"]
        for session in desktop.sessions().values()
        if b"\0" not in session.data
    )
    assert damage == "garbled" or shared[0].data == before


def test_a_machine_that_only_pushes_does_not_bring_it_back(laptop, desktop, third, shared, sync):
    shared[0].say("the password is HUNTER2")
    sync(laptop, desktop)
    replace_in(shared[0].path, "HUNTER2", "*")
    assert "keeps the text from before" in sync(laptop)
    assert desktop.actions("push", "shelf") == {shared[0].id: "unchanged"}
    shared[1].say("unawares")
    desktop.ccsync("push", "shelf")
    third.ccsync("pull", "shelf", "--all")
    assert [each.prompts for each in third.sessions().values()] == [["begin", "the password is *", "unawares"]]
    assert not has(third, "HUNTER2")


@pytest.mark.parametrize("restored", [0, 1])
@pytest.mark.parametrize("where", ["a message", "a tool's record", "saved output"])
def test_a_backup_from_before_the_edit_does_not_bring_it_back(laptop, desktop, shared, sync, where, restored):
    secret = {where: "HUNTER2"}
    shared[0].say(secret.get("a message", "hello"), toolUseResult={"stdout": secret.get("a tool's record", "")})
    write(shared[0].folder / "tool-results/out.txt", secret.get("saved output", "out"))
    sync(laptop, desktop)
    paths = [each.folder / "tool-results/out.txt" if where == "saved output" else each.path for each in shared]
    backup = shutil.copy2(paths[restored], laptop.home / "backup")
    replace_in(paths[0], "HUNTER2", "*")
    sync(laptop, desktop)
    shutil.copy2(backup, paths[restored])
    assert "--at WHEN" in " ".join((laptop, desktop)[restored].ccsync("push", "shelf").out.split())
    sync(laptop, desktop, laptop)
    assert not has(laptop, "HUNTER2") and not has(desktop, "HUNTER2") and len(desktop.sessions()) == 1


def test_a_pasted_text_is_blanked_too(laptop, desktop, shared, exchange):
    name = hashlib.sha256(b"HUNTER2").hexdigest()[:16]
    paste = write(laptop.claude / f"paste-cache/{name}.txt", "HUNTER2")
    shared[0].say("HUNTER2")
    pasted = {"1": {"contentHash": name}}
    with (laptop.claude / "history.jsonl").open("ab") as history:
        history.write(
            line(
                display="[Pasted]", pastedContents=pasted, timestamp=5, project=str(laptop.cwd), sessionId=shared[0].id
            )
        )
    exchange()
    for path in (paste, shared[0].path):
        replace_in(path, "HUNTER2", "*******")
    exchange()
    assert (desktop.claude / "paste-cache" / paste.name).read_text() == "*******" and not has(desktop, "HUNTER2")


def test_text_that_a_store_has_forgotten_is_not_pushed_again(laptop, desktop, shared, sync):
    shared[0].say("the password is HUNTER2")
    sync(laptop, desktop)
    replace_in(shared[0].path, "HUNTER2", "*")
    forget, push = (
        each.split()[1:] for each in laptop.ccsync("push", "shelf").out.splitlines() if each.startswith("  ccsync ")
    )
    laptop.ccsync(*forget, "--yes")
    laptop.ccsync(*push)
    shared[1].say("unawares")
    assert "edited out on laptop" in desktop.ccsync("push", "shelf", code=3).err
    sync(desktop, laptop)
    assert shared[0].prompts == ["begin", "the password is *", "unawares"]


def test_an_open_session_waits_and_undo_takes_the_edit_back(laptop, desktop, shared, sync):
    shared[0].say("the password is HUNTER2")
    sync(laptop, desktop)
    replace_in(shared[0].path, "HUNTER2", "*")
    registered, before = shared[1].running(), shared[1].data
    sync(laptop)
    assert desktop.actions("pull", "shelf", code=3) == {shared[0].id: "skipped"} and shared[1].data == before
    registered.unlink()
    assert desktop.actions("pull", "shelf", "-n") == desktop.actions("pull", "shelf") == {shared[0].id: "updated"}
    desktop.ccsync("undo")
    assert shared[1].data == before
    desktop.ccsync("push", "shelf")
    sync(laptop, desktop)
    assert not has(laptop, "HUNTER2") and not has(desktop, "HUNTER2")


def test_a_bundle_edits_nobodys_session(laptop, desktop, shared, sync, tmp_path):
    shared[0].say("as it was said")
    sync(laptop, desktop)
    replace_in(shared[0].path, "as it was said", "in other words")
    laptop.ccsync("pack", "-o", tmp_path / "bundle")
    desktop.ccsync("unpack", tmp_path / "bundle")
    assert has(desktop, "as it was said")


@pytest.mark.slow
def test_the_model_resumes_with_the_edit_and_the_later_turn(laptop, desktop, client, carry):
    for each in (laptop, desktop):
        each.project()
    client.say(laptop, "the password is HUNTER2", replies=[[text("FIRST-ANSWER")]])
    (session,) = laptop.sessions().values()
    carry(laptop, desktop)
    client.say(desktop, "go on", "--resume", session.id, replies=[[text("SECOND-ANSWER")]])
    replace_in(session.path, "HUNTER2", "BLANKED")
    carry(laptop, desktop)
    carry(desktop, laptop)
    for each in (laptop, desktop):
        seen = shown(client.say(each, "what now?", "--resume", session.id))
        assert all(word in seen for word in ("is BLANKED", "FIRST-ANSWER", "SECOND-ANSWER")) and not has(
            each, "HUNTER2"
        )


def test_sync_leaves_out_what_was_deleted_by_hand_and_pull_brings_it(laptop, desktop, shared, exchange):
    laptop.session("kept")
    exchange()
    shared[0].path.unlink()
    shared[1].say("goes on there")
    assert "deleted on laptop" in exchange() and not shared[0].path.exists() and shared[1].path.exists()
    desktop.ccsync("push", "shelf")
    assert laptop.actions("pull", "shelf")[shared[0].id] == "created"


def test_what_cleanup_took_comes_again_with_its_next_turn(laptop, desktop, shared, sync):
    old = laptop.session("long ago", age_days=40)
    laptop.ccsync("push", "shelf")
    desktop.ccsync("pull", "shelf")
    old.path.unlink()
    desktop.find(old.id).say("today")
    sync(desktop, laptop)
    assert old.prompts == ["long ago", "today"]
