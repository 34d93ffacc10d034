"""`store versions`, `--at` and `store stats`."""

import time
from datetime import datetime

import pytest

from ccsync.arguments import parse_until
from ccsync.model.times import DAY
from tests.cli.test_show import prompts
from tests.rigs.real_client import history_is_intact, shown
from tests.rigs.sessions import write


def versions(computer, name):
    return computer.ccsync("store", "versions", "shelf", name, "--json").json["versions"]


def push_at(computer, when, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("ccsync.store.uploads.time.time", lambda: datetime.fromisoformat(when).timestamp())
        computer.ccsync("push", "shelf")


@pytest.fixture
def session(laptop, desktop, folder_store, monkeypatch):
    """It was pushed on three days."""
    session = laptop.session()
    for day, prompt in enumerate(("one", "two", "three"), 1):
        session.typed(prompt) if session.path.exists() else session.say(prompt)
        push_at(laptop, f"2026-03-0{day}T14:00:30", monkeypatch)
    desktop.project()
    return session


def test_the_states_are_listed_and_read(session, desktop):
    listed = versions(desktop, "one")
    assert [(each["machine"], each["last_prompt"], each["is_head"]) for each in listed] == [
        ("laptop", "three", True),
        ("laptop", "two", False),
        ("laptop", "one", False),
    ]
    assert "2026-03-02 14:00:30  laptop   two" in desktop.ccsync("store", "versions", "shelf", "one").out
    for at in ("2026-03-02T14:00", "2026-03-02 14:00:30", "2026-03-02", "2026-03-03T13:59", listed[1]["version"][:8]):
        assert prompts(desktop, "one", "--from", "shelf", "--at", at) == ["one", "two"]


def test_without_later_turns_it_keeps_its_id(session, laptop, desktop):
    write(session.path.parent / "memory/MEMORY.md", "of today")
    laptop.ccsync("push", "shelf")
    assert "later turns stay" in desktop.ccsync("pull", "shelf", "one", "--at", "2026-03-01").out
    opened = desktop.find(session.id).running()
    assert "its state of" not in desktop.ccsync("pull", "shelf", "one", "--at", "2026-03-02", code=3).out
    opened.unlink()
    assert desktop.actions("pull", "shelf", "one", "--at", "2026-03-02") == {session.id: "appended"}
    assert desktop.find(session.id).prompts == ["one", "two"] and not list(desktop.claude.rglob("MEMORY.md"))


def test_beside_later_turns_it_is_a_session_of_its_own(session, laptop):
    session.running()
    before, pull = laptop.files(), ("pull", "shelf", session.id, "--at", "2026-03-02")
    planned = laptop.actions(*pull, "-n")
    assert laptop.files() == before and laptop.actions(*pull) == planned
    ((own_id, action),) = planned.items()
    own = laptop.find(own_id)
    assert (action, own.prompts, own.name) == ("created", ["one", "two"], "one (at 2026-03-02 14:00:30)")
    assert all(laptop.files()[name].startswith(data) for name, data in before.items())
    assert session.data == before[session.path.relative_to(laptop.claude).as_posix()]
    assert laptop.actions(*pull) == {own_id: "unchanged"}

    own.say("another way")
    ((second_id, action),) = laptop.actions(*pull).items()
    assert action == "created" and laptop.find(second_id).prompts == ["one", "two"]
    assert laptop.find(second_id).name == f"{own.name[:-1]}, copy 2)"
    laptop.ccsync(*pull)
    laptop.ccsync("undo")
    assert laptop.sessions().keys() == {session.id, own_id}


def test_forget_takes_restored_states_along_but_not_the_reverse(session, laptop):
    own_ids = [next(iter(laptop.actions("pull", "shelf", session.id, "--at", f"2026-03-0{day}"))) for day in (1, 2)]
    laptop.ccsync("push", "shelf")
    assert laptop.ccsync("store", "forget", "shelf", own_ids[1], "--json").json["forgotten"] == [own_ids[1]]
    forgotten = laptop.ccsync("store", "forget", "shelf", session.id, "--json").json["forgotten"]
    assert forgotten == sorted([session.id, own_ids[0]])


def test_the_client_resumes_and_rewinds_a_restored_state(laptop, folder_store, client):
    laptop.project()
    session_id, before = client.record_busy_session(laptop)
    laptop.ccsync("push", "shelf")
    (state,) = versions(laptop, "auth bug")
    client.say(laptop, "a later prompt", "--resume", session_id)
    laptop.ccsync("push", "shelf")

    (own_id,) = laptop.actions("pull", "shelf", "auth bug", "--at", state["version"])

    after = client.say(laptop, "go on", "--continue")
    assert history_is_intact(before, after) and "a later prompt" not in shown(after)
    client.rewind_to_start(laptop, own_id)
    assert (laptop.cwd / "src/main.py").read_text() == "print('v1')\n"
    assert "a later prompt" in shown(client.say(laptop, "go on", "--resume", session_id))


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["shelf", "one", "--at", "2026-02-28"], 1, "its first is of 2026-03-01 14:00"),
        (["shelf", "one", "--at", "0123abcd"], 1, "has no version"),
        (["shelf", "one", "--at", "soon"], 2, "neither an age nor a date"),
        (["shelf", "--at", "1d"], 2, "needs one session"),
        (["shelf", "one", "--at", "1d", "--code"], 2, "only a session"),
        (["desktop", "one", "--at", "1d"], 2, "is a machine"),
    ],
)
def test_what_cannot_be_restored(arguments, code, said, session, laptop):
    assert said in laptop.refused("pull", *arguments, code=code)


def test_a_time_with_a_zone_runs_to_the_end_of_its_minute():
    assert int(parse_until("2026-03-01T14:00+02:00")) == datetime.fromisoformat("2026-03-01T12:00:59Z").timestamp()
    assert time.time() - DAY < parse_until("00:00") < time.time() + 60


def test_stats_and_versions_foretell_what_prune_does(session, laptop, desktop, folder_store, monkeypatch):
    desktop.ccsync("pull", "shelf")
    desktop.find(session.id).say("four")
    write(desktop.find(session.id).path.parent / "memory/MEMORY.md", "notes")
    desktop.ccsync("push", "shelf")
    stats = laptop.ccsync("store", "stats", "shelf", "--json").json
    assert stats["bytes"] == sum(path.stat().st_size for path in (folder_store / "bundles").iterdir())
    assert [(each["name"], each["bytes"]) for each in stats["by_project"]] == [("~/code/app", stats["bytes"])]
    assert {each["name"]: each["versions"] for each in stats["by_kind"]} == {"session": 4, "memory": 1}
    assert [each["is_kept"] for each in versions(laptop, "one")] == [True, False, False, False]
    assert stats["prunable"] > stats["prunable_now"] == 0 and "14 days" in laptop.ccsync("store", "stats", "shelf").out

    laptop.ccsync("store", "prune", "shelf")
    later = time.time() + 15 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    assert laptop.ccsync("store", "stats", "shelf", "--json").json["prunable_now"] == stats["prunable"]
    assert laptop.ccsync("store", "prune", "shelf", "--json").json["freed"] == stats["prunable"]
    assert [each["last_prompt"] for each in versions(laptop, "one")] == ["four"]
