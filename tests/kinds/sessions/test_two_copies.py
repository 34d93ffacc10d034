"""The table for two copies of one session."""

import os
import time

import pytest

from tests.rigs.sessions import line, records, write

DAY = 86_400


def test_every_file_of_a_session_arrives_and_no_machine_state(laptop, desktop, carry):
    session = laptop.session("begin").with_sidecars()
    write(session.folder / "whatever-comes-next/deep/file.bin", b"\0\xff")
    write(session.path.with_name("agent-old.jsonl"), session.record("user", "a subagent of 2.0"))
    travelling = set(laptop.files())
    folder = session.path.parent
    state = [".credentials.json", "sessions/1.key", f"session-env/{session.id}/x", f"tasks/{session.id}/.lock"]
    for path in [*(laptop.claude / name for name in state), folder / "sessions-index.json", folder / "x.orphaned-1"]:
        write(path, "{}")
    desktop.project()

    assert carry(laptop, desktop) == {session.id: "created"}

    there = desktop.find(session.id)
    assert set(desktop.files()) == {name.replace(folder.name, there.path.parent.name) for name in travelling}
    for ours, theirs in zip(records(session.data), records(there.data), strict=True):
        assert theirs.get("message") == ours.get("message")
        assert theirs.get("cwd") == (ours.get("cwd") and str(desktop.cwd))
    assert records(there.data)[-3]["toolUseResult"]["persistedOutputPath"] == str(there.folder / "tool-results/out.txt")
    assert (there.folder / "tool-results/out.txt").read_text() == f"saved in {laptop.cwd}\n"


def test_new_turns_are_appended_and_idle_lines_set_aside(laptop, desktop, carry, shared):
    ours, theirs = shared
    earlier = theirs.data
    theirs.open_and_quit().rename("named there")
    ours.say("more")

    assert carry(laptop, desktop) == {ours.id: "appended"}

    assert theirs.data.startswith(earlier) and b"Caveat" not in theirs.data
    assert (theirs.prompts, theirs.name) == (["begin", "more"], "named there")


def test_a_destination_that_is_ahead_is_left_alone(laptop, desktop, carry, shared):
    ours, theirs = shared
    theirs.say("more")
    before = desktop.files()
    assert carry(laptop, desktop) == {ours.id: "ahead"}
    assert desktop.files() == before


def test_missing_files_are_filled_in_and_deletions_do_not_travel(laptop, desktop, carry):
    session = laptop.session("begin").with_sidecars()
    carry(laptop, desktop)
    whole = desktop.files()
    (desktop.find(session.id).folder / "tool-results/out.txt").unlink()
    (session.folder / "subagents/agent-a1.jsonl").unlink()

    assert carry(laptop, desktop) == {session.id: "updated"}
    assert desktop.files() == whole


@pytest.mark.parametrize(("here", "there", "winner"), [(["a", "b"], ["z"], "b"), (["a"], ["z"], "z"), ([], ["z"], "z")])
def test_the_copy_with_more_changes_of_name_wins(here, there, winner, laptop, desktop, carry, shared):
    for session, names in zip(shared, (here, there), strict=True):
        session.open_and_quit()
        for name in names:
            session.rename(name)
    carry(laptop, desktop)
    carry(desktop, laptop)
    assert [session.name for session in shared] == [winner, winner]


def test_a_fork_keeps_both_and_settles(laptop, desktop, carry, shared):
    ours, theirs = shared
    ours.say("first way").with_sidecars()
    theirs.say("second way")
    write(theirs.folder / "tool-results/out.txt", "the desktop's own")
    laptop.ccsync("push", "shelf")

    report = desktop.ccsync("pull", "shelf").out
    carry(desktop, laptop)

    (fork_id,) = set(desktop.sessions()) - {ours.id}
    for computer in (laptop, desktop):
        assert computer.find(ours.id).prompts == ["begin", "first way", "use a tool"]
        fork = computer.find(fork_id)
        assert (fork.prompts, fork.name) == (["begin", "second way"], "begin (from desktop)")
        assert {each["sessionId"] for each in records(fork.data)} == {fork_id}
        assert (fork.folder / "tool-results/out.txt").read_text() == "the desktop's own"
    assert all(part in report for part in ("second way", "first way", f"--resume {fork_id}", f"--resume {ours.id}"))
    assert set(carry(laptop, desktop).values()) == set(carry(desktop, laptop).values()) == {"unchanged"}


def test_a_subagent_grows_like_a_transcript(laptop, desktop, carry):
    session = laptop.session("begin").with_sidecars()
    carry(laptop, desktop)
    agent = session.folder / "subagents/agent-a1.jsonl"
    write(agent, agent.read_bytes() + session.record("assistant", "found it"))
    carry(laptop, desktop)
    arrived = records((desktop.find(session.id).folder / "subagents/agent-a1.jsonl").read_bytes())
    assert [each["message"]["content"] for each in arrived] == ["look around", "found it"]


def test_a_dry_run_tells_the_same_and_changes_nothing(laptop, desktop, folder_store, shared):
    shared[0].say("more")
    laptop.session("another")
    stored = sorted(folder_store.rglob("*"))
    assert set(laptop.actions("push", "shelf", "-n").values()) == {"stored"}
    assert sorted(folder_store.rglob("*")) == stored
    laptop.ccsync("push", "shelf")
    before = desktop.files()

    planned = desktop.actions("pull", "shelf", "--dry-run")

    assert desktop.files() == before
    assert planned == desktop.actions("pull", "shelf")


def test_restored_sessions_keep_their_order_and_outlive_cleanup(laptop, desktop, carry):
    ids = [laptop.session("old", age_days=days).with_sidecars().id for days in (90, 60, 4, 2)]
    write(desktop.claude / "settings.json", '\ufeff{"cleanupPeriodDays": 10}')
    carry(laptop, desktop)

    def by_time():
        return sorted(ids, key=lambda each: desktop.find(each).path.stat().st_mtime)

    assert by_time() == ids
    assert min(path.stat().st_mtime for path in desktop.claude.rglob("*")) >= time.time() - 5 * DAY
    desktop.ccsync("pull", "shelf", ids[0][:8])
    assert by_time()[-1] == ids[0]


def test_sync_revives_nothing_that_cleanup_took(laptop, desktop, folder_store):
    old, new = laptop.session("old", age_days=40), laptop.session("new")
    desktop.project()
    laptop.ccsync("sync", "shelf")
    desktop.ccsync("sync", "shelf")
    assert set(desktop.sessions()) == {new.id}
    desktop.ccsync("pull", "shelf")
    assert set(desktop.sessions()) == {old.id, new.id}


def test_of_two_copies_on_a_machine_content_decides(laptop, desktop, carry):
    session = laptop.session("begin")
    stub = write(laptop.claude / "projects/-elsewhere" / session.path.name, session.data)
    session.say("more")
    os.utime(stub, (time.time() + DAY,) * 2)
    carry(laptop, desktop)
    assert desktop.find(session.id).prompts == ["begin", "more"]


def test_status_tells_each_standing(laptop, desktop, carry):
    names = ["same", "ahead", "behind", "diverged"]
    sessions = {name: laptop.session(name) for name in names}
    desktop.project()
    carry(laptop, desktop)
    for name in ("behind", "diverged"):
        desktop.find(sessions[name].id).say("there")
    for name in ("ahead", "diverged"):
        sessions[name].say("here")
    laptop.session("only-here").running()
    desktop.session("only-there")
    desktop.ccsync("push", "shelf")

    found = laptop.ccsync("status", "shelf", "--json").json["sessions"]

    assert {each["title"]: each["state"] for each in found} == {n: n for n in [*names, "only-here", "only-there"]}
    assert [each["title"] for each in found if each["running_here"]] == ["only-here"]
    assert "ccsync sync shelf" in laptop.ccsync("status", "shelf").out


def test_a_change_that_keeps_the_size_is_seen_by_the_next_run(laptop, desktop, shared, carry):
    ours, theirs = shared
    ours.rename("b")
    theirs.rename("a")
    for session in shared:
        os.utime(session.path, (int(time.time()) - 60,) * 2)
    assert carry(laptop, desktop) == {ours.id: "updated"}
    assert carry(laptop, desktop) == {ours.id: "unchanged"}


@pytest.fixture
def with_two_plans(laptop, desktop, carry):
    """A session of which each machine has changed the plan, and taken a turn."""
    session = laptop.session("begin").with_sidecars()
    carry(laptop, desktop)
    for each in (laptop, desktop):
        write(each.claude / f"plans/plan-{session.id[:8]}.md", each.name)
        each.find(session.id).say(each.name)
    return session


def test_a_fork_keeps_its_own_plan(laptop, desktop, carry, with_two_plans):
    session = with_two_plans
    for _ in range(2):
        carry(laptop, desktop)
        session.say("more")
    assert {b"laptop", b"desktop"} <= set(desktop.files().values())


def test_so_does_the_branch_that_keeps_the_id(laptop, desktop, carry, with_two_plans):
    session = with_two_plans
    carry(laptop, desktop)
    desktop.find(session.id).say("more")
    carry(desktop, laptop)
    assert all({b"laptop", b"desktop"} <= set(each.files().values()) for each in (laptop, desktop))


@pytest.mark.parametrize("emptied", ["", [], [{"type": "text", "text": ""}]])
def test_a_copy_that_was_emptied_never_takes_the_id(emptied, laptop, desktop, carry):
    sessions = [
        laptop.session().open_and_quit().say("worth keeping") if n % 2 else laptop.session("worth keeping")
        for n in range(12)
    ]
    carry(laptop, desktop)
    for session in sessions:
        lines = [
            each | {"message": {"content": emptied}} if "message" in each else each for each in records(session.data)
        ]
        write(session.path, b"".join(line(**each) for each in lines))
    carry(laptop, desktop)
    carry(desktop, laptop)
    assert all(b"worth keeping" in each.find(session.id).data for session in sessions for each in (laptop, desktop))
