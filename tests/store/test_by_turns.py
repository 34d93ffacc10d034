"""Large sessions: a turn reads and stores only their end, on whichever machine it is taken."""

import os
import random
import shutil
import time

import pytest

from ccsync.endpoints.finder import Endpoints
from ccsync.machine import reader
from ccsync.machine.sync_state import FOLLOWING
from ccsync.profile import Profile
from ccsync.service.transfers import empty_inbox
from tests.rigs.background import push_in_background, start_in_background
from tests.rigs.real_client import history_is_intact
from tests.rigs.sessions import MadeUpSession, line, records, write

SMALL = 6000  # bytes in the store, for a turn


@pytest.fixture(autouse=True)
def low_threshold(monkeypatch):
    monkeypatch.setattr("ccsync.model.limits.LARGE_TRANSCRIPT", 20_000)


@pytest.fixture
def large(laptop, folder_store):
    """A session that has been pushed. Its bytes do not compress, so the store's size tells what was sent again."""
    noise = random.Random(1).randbytes
    session = laptop.session().say("begin", toolUseResult="password=hunter2").with_sidecars()
    session.say("a long one", noise(50_000).hex()).say("a short one")
    write(session.folder / "subagents/agent-a2.jsonl", session.record("user", noise(9000).hex()))
    laptop.ccsync("push", "shelf")
    return session


@pytest.fixture
def copy(large, desktop):
    desktop.project("work/the app")
    desktop.ccsync("pull", "shelf", "--to", desktop.cwd)
    return desktop.find(large.id)


@pytest.fixture
def pushed(folder_store):
    """Pushes, and returns by how much the store grew."""

    def size():
        return sum(path.stat().st_size for path in folder_store.glob("bundles/*"))

    def pushed(computer, *options):
        before = size()
        computer.ccsync("push", "shelf", *options)
        return size() - before

    return pushed


@pytest.fixture
def parsed(monkeypatch):
    """The sizes of the transcripts that are parsed from their start."""
    sizes, scan = [], reader.scan

    def noting(*arguments, **options):
        scanned = scan(*arguments, **options)
        sizes.append(scanned.size)
        return scanned

    monkeypatch.setattr(reader, "scan", noting)
    return sizes


def restored(computer, session, *options):
    computer.ccsync("pull", "shelf", session.id, "--to", computer.cwd, *options)
    return computer.find(session.id)


def folders_in(session):
    transcripts = [session.path, *session.folder.glob("subagents/*.jsonl")]
    return {each["cwd"] for path in transcripts for each in records(path.read_bytes()) if "cwd" in each}


def edit(session, old, new):
    assert old in session.data
    mtime = session.path.stat().st_mtime
    session.path.write_bytes(session.data.replace(old, new))
    os.utime(session.path, (mtime + 2,) * 2)


def test_a_turn_parses_only_the_end_on_both_machines(laptop, desktop, large, copy, pushed, parsed):
    for here, session, there in 2 * [(desktop, copy, laptop), (laptop, large, desktop)]:
        session.say(f"on the {here.name}")
        assert 0 < pushed(here) < SMALL
        there.ccsync("pull", "shelf", large.id)
    assert large.prompts == copy.prompts and len(large.prompts) == 8
    assert max(parsed) < len(large.data) / 2
    assert folders_in(large) == {str(laptop.cwd)} and folders_in(copy) == {str(desktop.cwd)}


def test_a_third_machine_relocates_each_stretch_from_its_own_place(laptop, desktop, third, large, copy, pushed):
    output = write(copy.folder / "tool-results/more.txt", "more")
    copy.say("on the desktop", toolUseResult={"persistedOutputPath": str(output)}).rename("named there")
    with (copy.folder / "subagents/agent-a2.jsonl").open("ab") as agent:
        agent.write(copy.record("user", "the subagent goes on"))
    assert pushed(desktop) < SMALL
    laptop.ccsync("pull", "shelf")
    large.say("on the laptop again")
    assert pushed(laptop) < SMALL

    third.ccsync("store", "verify", "shelf", "--rebuild")
    third.ccsync("store", "verify", "shelf", "--read-data")
    arrived = restored(third, large)

    assert arrived.prompts == large.prompts and arrived.name == "named there"
    assert folders_in(arrived) == {str(third.cwd)}
    results = [each["toolUseResult"] for each in records(arrived.data) if "toolUseResult" in each][1:]
    assert [os.path.dirname(each["persistedOutputPath"]) for each in results] == 2 * [
        str(arrived.folder / "tool-results")
    ]
    assert b"the subagent goes on" in (arrived.folder / "subagents/agent-a2.jsonl").read_bytes()
    assert "on the desktop" in third.ccsync("show", large.id, "--from", "shelf").out
    assert large.id[:8] in third.ccsync("search", "laptop again", "--from", "shelf", "--all").out
    arrived.say("on the third")
    assert pushed(third) < SMALL


def test_forks_and_earlier_states_are_relocated_too(laptop, desktop, third, large, copy):
    large.say("first, on the laptop")
    copy.say("then on the desktop")
    desktop.ccsync("push", "shelf")
    state = desktop.ccsync("store", "versions", "shelf", large.id, "--json").json["versions"][0]["version"]
    copy.say("and on")
    for each in (desktop, laptop):
        each.ccsync("push", "shelf")

    third.ccsync("pull", "shelf", large.id, "--to", third.cwd)
    third.ccsync("pull", "shelf", large.id, "--to", third.cwd, "--at", state)

    sessions = third.sessions().values()
    assert sorted(each.prompts[-1] for each in sessions) == ["and on", "first, on the laptop", "then on the desktop"]
    for each in sessions:
        assert folders_in(each) == {str(third.cwd)}
        assert {record["sessionId"] for record in records(each.data)} == {each.id}


def test_lines_from_before_a_change_of_project_keep_their_paths(laptop, third, large, pushed):
    old, new = laptop.cwd, laptop.project("code/other")
    moved = MadeUpSession(laptop.claude, new, large.id)
    write(moved.path, large.data + line(type="relocated", relocatedCwd=str(new), sessionId=large.id))
    large.path.unlink()
    large.folder.rename(moved.folder)
    moved.say("after /cd")
    pushed(laptop)
    assert folders_in(restored(third, large)) >= {str(old), str(third.cwd)}


@pytest.mark.parametrize("way", ["a typed push", "the daily push", "the session is closed", "a day later"])
def test_an_edit_in_the_middle_is_found_and_stored(way, laptop, third, large, pushed, monkeypatch):
    registered = large.running()
    edit(large, b"hunter2", b"*******")
    large.say("more")
    push_in_background(laptop, "shelf", large)
    assert b"hunter2" in restored(third, large).data
    if way == "a typed push":
        pushed(laptop)
    elif way == "the daily push":
        start_in_background(laptop, "shelf")
    elif way == "the session is closed":
        registered.unlink()
        push_in_background(laptop, "shelf", large)
    else:
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 86_400)
        push_in_background(laptop, "shelf", large)
    arrived = restored(third, large)
    assert arrived.prompts == large.prompts and b"hunter2" not in arrived.data
    assert pushed(laptop, "--read-all") == 0


def test_an_edit_is_found_across_another_machines_turns(laptop, desktop, third, large, copy, pushed):
    copy.say("on the desktop")
    pushed(desktop)
    laptop.ccsync("pull", "shelf")
    edit(large, b"hunter2", b"")
    large.say("more")
    pushed(laptop)
    assert b"hunter2" not in restored(third, large).data


def test_reading_it_all_stores_nothing_again_if_nothing_was_edited(laptop, desktop, large, copy, pushed):
    copy.say("on the desktop")
    pushed(desktop)
    assert pushed(desktop, "--read-all") == 0
    laptop.ccsync("pull", "shelf")
    large.say("more")
    assert pushed(laptop, "--read-all") < SMALL and pushed(laptop, "--read-all") == 0


def test_a_full_chain_is_merged_and_what_was_merged_can_be_pruned(laptop, third, large, pushed, monkeypatch):
    monkeypatch.setattr("ccsync.store.deltas.MAX_DELTAS", 12)
    for number in range(26):
        large.say(f"turn {number}")
        assert pushed(laptop) < SMALL
    now = time.time
    for days in (0, 15):
        monkeypatch.setattr(time, "time", lambda days=days: now() + days * 86_400)
        laptop.ccsync("store", "prune", "shelf")
    assert laptop.ccsync("store", "verify", "shelf", "--read-data", "--json").json["versions"] <= 13
    assert restored(third, large).prompts == large.prompts


def test_a_turn_rewrites_little_of_the_cache(laptop, folder_store):
    session, *_ = [laptop.session(f"session {number}") for number in range(60)]
    laptop.ccsync("push", "shelf")

    def pages_of_cache():
        (data,) = (path.read_bytes() for path in laptop.home.rglob("*-here/cache.sqlite"))
        return [data[start : start + 512] for start in range(0, len(data), 512)]

    before = pages_of_cache()
    laptop.ccsync("push", "shelf", session.say("more").id)
    assert 0 < len(set(pages_of_cache()) - set(before)) < len(set(before)) / 5


def test_a_session_from_two_places_resumes_and_rewinds_on_a_third(laptop, desktop, third, client, pushed, monkeypatch):
    monkeypatch.setattr("ccsync.model.limits.LARGE_TRANSCRIPT", 0)
    laptop.project()
    session_id, _ = client.record_busy_session(laptop)
    whole = pushed(laptop)
    for each in (desktop.project("work/the app"), third.cwd):
        shutil.copytree(laptop.cwd, each, dirs_exist_ok=True)
    restored(desktop, laptop.find(session_id))
    before = client.say(desktop, "on the desktop", "--resume", session_id)
    assert pushed(desktop) < whole / 2

    restored(third, laptop.find(session_id))
    for each in (laptop, desktop):
        shutil.rmtree(each.home)

    assert history_is_intact(before, client.say(third, "go on", "--resume", session_id))
    client.rewind_to_start(third, session_id)
    assert (third.cwd / "src/main.py").read_text() == "print('v1')\n"


def test_stretches_keep_their_places_on_the_way_through_an_inbox(laptop, desktop, third, large, copy):
    following = restored(third, large)
    write(third.claude / "ccsync" / FOLLOWING, "")
    window = following.running()
    for here, session in ((desktop, copy), (laptop, large), (desktop, copy)):
        here.ccsync("pull", "shelf", large.id)
        session.say(f"on the {here.name}")
        here.ccsync("push", "shelf")
        assert third.actions("pull", "shelf", large.id, code=None) == {large.id: "queued"}
    window.unlink()

    def deliver():
        with Endpoints(Profile(third.claude)) as endpoints:
            empty_inbox(endpoints.here)

    third.call(deliver)
    assert following.prompts == copy.prompts and folders_in(following) == {str(third.cwd)}
