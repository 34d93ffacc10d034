"""Verify, prune and forget, also while others use the store."""

import shutil

import pytest

from ccsync.bundle.archive import decompressed
from ccsync.store import log
from ccsync.store.writer import StoreWriter
from tests.rigs.sessions import write


@pytest.fixture
def before_the_log_is_written(monkeypatch):
    """Runs something after the next push has stored its bundles."""

    def arrange(meanwhile):
        def interrupted(*arguments):
            monkeypatch.setattr(StoreWriter, "_log_push", real)
            meanwhile()
            real(*arguments)

        real = StoreWriter._log_push
        monkeypatch.setattr(StoreWriter, "_log_push", interrupted)

    return arrange


def prune(computer, *options):
    return computer.ccsync("store", "prune", "shelf", "--json", *options).json


def restored(computer):
    shutil.rmtree(computer.claude, ignore_errors=True)
    computer.lose_ccsync_state()
    computer.ccsync("pull", "shelf", "--all")
    return sorted(session.prompts for session in computer.sessions().values())


def test_prune_marks_first_and_deletes_two_weeks_later(laptop, desktop, shared, folder_store, days_pass):
    shared[1].say("more")
    desktop.ccsync("push", "shelf")

    assert (prune(laptop)["condemned"], prune(laptop)["deleted"]) == (1, 0)
    days_pass(13)
    assert prune(laptop)["deleted"] == 0
    days_pass(2)
    assert prune(laptop, "--dry-run")["deleted"] == prune(laptop)["deleted"] == 1
    assert len(list(folder_store.glob("bundles/*"))) == 1
    assert restored(laptop) == [["begin", "more"]]


def test_a_sessions_last_version_goes_only_on_request(laptop, desktop, folder_store, days_pass):
    laptop.session("old", age_days=400)
    laptop.session("new")
    laptop.ccsync("push", "shelf")
    for options, left in (([], [["new"], ["old"]]), (["--older-than", "1y"], [["new"]])):
        prune(laptop, *options)
        days_pass(15)
        prune(laptop, *options)
        assert restored(desktop) == left


def test_prune_and_folding_during_a_push_lose_nothing(laptop, desktop, shared, days_pass, before_the_log_is_written):
    ours, theirs = shared

    def meanwhile():
        for number in range(log.FOLD_AT + 1):
            theirs.say(f"theirs {number}")
            desktop.ccsync("push", "shelf")
        prune(desktop)

    ours.say("ours")
    before_the_log_is_written(meanwhile)
    laptop.ccsync("push", "shelf")
    days_pass(15)
    prune(desktop)

    expected = sorted([ours.prompts, theirs.prompts])
    assert restored(desktop) == expected


def test_two_machines_push_at_once(laptop, desktop, shared, before_the_log_is_written):
    for session, prompt in zip(shared, "ab", strict=True):
        session.say(prompt)
    before_the_log_is_written(lambda: desktop.ccsync("push", "shelf"))
    laptop.ccsync("push", "shelf")
    assert restored(laptop) == [["begin", "a"], ["begin", "b"]]


def test_an_entry_that_is_folded_away_during_a_read_is_found_again(laptop, desktop, folder_store, monkeypatch):
    session = laptop.session()
    for number in range(log.FOLD_AT - 1):
        session.say(str(number))
        laptop.ccsync("push", "shelf")

    def interrupted(*arguments):
        monkeypatch.setattr(log.Log, "_load", real)
        session.say("last")
        laptop.ccsync("push", "shelf")
        return real(*arguments)

    real = log.Log._load
    monkeypatch.setattr(log.Log, "_load", interrupted)
    assert restored(desktop) == [session.prompts]


def test_an_entry_may_arrive_before_its_bundle(laptop, desktop, folder_store, tmp_path):
    late = laptop.session("late")
    laptop.ccsync("push", "shelf")
    (bundle,) = folder_store.glob("bundles/*")
    early = laptop.session("early")
    laptop.ccsync("push", "shelf")
    bundle.rename(tmp_path / "on its way")
    write(bundle.with_name(f".syncthing.{bundle.name}.tmp"), "half")

    assert "not here yet" in desktop.ccsync("pull", "shelf", "--all", code=3).err
    assert list(desktop.sessions()) == [early.id]
    assert "not here yet" in desktop.ccsync("store", "verify", "shelf", code=1).err
    (tmp_path / "on its way").rename(bundle)
    assert desktop.actions("pull", "shelf", "--all")[late.id] == "created"


@pytest.mark.parametrize("command", [["verify", "shelf", "--rebuild"], ["prune", "shelf"]])
def test_a_lost_log_comes_back_from_the_bundles(command, laptop, desktop, shared, folder_store, monkeypatch):
    monkeypatch.setattr("ccsync.store.uploads.PART_BYTES", 1000)
    shared[0].with_sidecars().say("x" * 5000)
    laptop.ccsync("push", "shelf")
    shutil.rmtree(folder_store / "log")
    desktop.ccsync("store", *command)
    assert restored(desktop) == [shared[0].prompts]


@pytest.mark.slow
def test_credentials_that_cannot_delete_can_still_push(laptop, desktop, bucket):
    for each in (laptop, desktop):
        bucket.add_to(each)
    bucket.refuse = lambda request: "AccessDenied" if request.method in ("DELETE", "POST") else None
    session = laptop.session()
    for number in range(log.FOLD_AT + 3):
        session.say(str(number))
        laptop.ccsync("push", "s3")
    assert any(request.method == "DELETE" for request in bucket.requests)
    desktop.ccsync("pull", "s3", "--all")
    assert desktop.find(session.id).prompts == session.prompts


def test_forget_takes_every_version_and_fork_and_is_honoured(laptop, desktop, shared, folder_store, carry):
    for session, prompt in zip(shared, "ab", strict=True):
        session.say(prompt)
    carry(laptop, desktop)
    desktop.ccsync("push", "shelf")
    kept = laptop.session("kept")
    laptop.ccsync("push", "shelf")

    assert "nothing was deleted" in laptop.ccsync("store", "forget", "shelf", shared[0].id, typed="n\n", code=1).err
    said = laptop.ccsync("store", "forget", "shelf", shared[0].id).out

    assert all(words in said for words in ("copies on your machines", "old versions", "rotate"))
    assert len(list(folder_store.glob("bundles/*"))) == 1
    assert not any(b"begin" in decompressed(path.read_bytes(), 1 << 20) for path in folder_store.glob("log/*"))
    assert set(desktop.actions("push", "shelf").values()) == {"left-out"}
    assert [row["id"] for row in laptop.ccsync("list", "shelf", "--json").json["sessions"]] == [kept.id]
    assert laptop.actions("push", "shelf", shared[0].id) == {shared[0].id: "stored"}


def test_forgetting_a_fork_spares_its_siblings_and_holds_under_its_first_id(laptop, desktop, shared, carry):
    ours, theirs = shared
    for prompt in ("sibling", "leak"):
        carry(laptop, desktop)
        ours.say(f"before {prompt}")
        theirs.say(prompt)
        carry(desktop, laptop)
        laptop.ccsync("push", "shelf")
    (leak,) = (session.id for session in laptop.sessions().values() if "leak" in session.prompts)

    assert laptop.ccsync("store", "forget", "shelf", leak, "--json").json["forgotten"] == [leak]

    states = {each["id"]: each["state"] for each in laptop.ccsync("status", "shelf", "--json").json["sessions"]}
    assert states.pop(leak) == "forgotten" and set(states.values()) == {"same"}
    assert desktop.actions("push", "shelf")[theirs.id] == "left-out"
    assert [prompts[-1] for prompts in restored(desktop)] == ["before leak", "sibling"]


def test_what_only_a_shorter_copy_has_is_kept(laptop, desktop, carry, days_pass):
    session = laptop.session("begin").with_sidecars()
    carry(laptop, desktop)
    with (session.folder / "subagents/agent-a1.jsonl").open("ab") as subagent:
        subagent.write(session.record("assistant", "a late result"))
    laptop.ccsync("push", "shelf")
    shutil.rmtree(desktop.claude / "file-history")
    desktop.find(session.id).say("more")
    desktop.ccsync("push", "shelf")
    for _ in range(2):
        prune(desktop)
        days_pass(15)

    assert restored(desktop) == [[*session.prompts, "more"]]
    assert all(part in b"".join(desktop.files().values()) for part in (b"a late result", b"print('v1')"))


@pytest.fixture
def marked(laptop, folder_store, days_pass):
    """An old session that `prune --older-than` marked long enough ago."""
    session = laptop.session("old", age_days=400)
    laptop.ccsync("push", "shelf")
    session.say("older")
    laptop.ccsync("push", "shelf")
    prune(laptop, "--older-than", "1y")
    days_pass(15)
    return session


@pytest.mark.parametrize("options", [[], ["--older-than", "5y"]])
def test_a_mark_alone_deletes_no_session(options, marked, laptop, desktop):
    assert prune(laptop, *options)["deleted"] == 0
    assert restored(desktop) == [marked.prompts]


@pytest.mark.parametrize("is_behind", [False, True])
def test_a_push_lifts_the_mark(is_behind, marked, laptop, desktop, days_pass):
    prompts = marked.prompts
    if is_behind:
        write(marked.path, b"".join(marked.data.splitlines(keepends=True)[:3]))
    assert "lifted" in laptop.ccsync("push", "shelf").out
    assert "lifted" not in laptop.ccsync("push", "shelf").out

    assert prune(laptop, "--older-than", "1y")["deleted"] == 0
    assert restored(desktop) == [prompts]
    days_pass(15)
    assert prune(laptop, "--older-than", "1y")["deleted"] == 2


def test_a_mark_stays_lifted_through_a_fold_and_a_slow_clock(marked, laptop, desktop, days_pass, monkeypatch):
    days_pass(-100)
    assert "lifted" in laptop.ccsync("push", "shelf").out
    days_pass(100)
    monkeypatch.setattr(log, "FOLD_AT", 2)
    desktop.session("another")
    desktop.ccsync("push", "shelf")
    assert prune(desktop, "--older-than", "1y")["deleted"] == 0


def test_older_versions_stay_while_the_newest_is_cut_short(laptop, desktop, shared, folder_store, days_pass):
    (first,) = folder_store.glob("bundles/*")
    shared[1].say("more")
    desktop.ccsync("push", "shelf")
    prune(laptop)
    (newest,) = set(folder_store.glob("bundles/*")) - {first}
    newest.write_bytes(b"")
    days_pass(15)
    assert prune(laptop)["deleted"] == 0 and first.exists()


def test_verify_finds_a_session_that_the_log_has_lost(laptop, shared, folder_store):
    next(folder_store.glob("log/*")).unlink()
    said = laptop.ccsync("store", "verify", "shelf", code=1).err
    assert shared[0].id[:8] in said and "--rebuild" in said


def test_a_slow_clock_does_not_cut_the_grace(laptop, desktop, shared, days_pass):
    shared[1].say("more")
    desktop.ccsync("push", "shelf")
    days_pass(-30)
    assert prune(laptop)["condemned"] == 1
    days_pass(43)
    assert prune(desktop)["deleted"] == 0
    days_pass(2)
    assert prune(desktop)["deleted"] == 1


def test_a_forgotten_session_that_is_pushed_by_name_is_backed_up_from_then_on(laptop, desktop, shared):
    ours, theirs = shared
    for _ in range(2):
        laptop.ccsync("store", "forget", "shelf", ours.id, "-y")
        assert laptop.actions("push", "shelf") == {ours.id: "left-out"}
        assert laptop.actions("push", "shelf", ours.id) == {ours.id: "stored"}
        desktop.ccsync("pull", "shelf")
        theirs.say("more")
        assert desktop.actions("push", "shelf", "--all") == {ours.id: "stored"}
    laptop.ccsync("store", "verify", "shelf", "--rebuild")
    assert restored(laptop) == [["begin", "more", "more"]]
