"""The index reads only what is new, survives anything, and is purged."""

import os
import re
import sys

import pytest

from ccsync.machine import reader
from ccsync.search import update
from tests.rigs.needs import posix_only
from tests.rigs.sessions import write
from tests.search.test_search import found


def indexes(computer):
    return list(computer.home.rglob("search.db"))


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, real = [], reader.read_range

    def counting(wanted):
        if sys._getframe(1).f_code.co_name != "_read_on" or wanted.start:  # its start is only summed
            sizes.append(wanted.end - wanted.start)
        return real(wanted)

    monkeypatch.setattr(reader, "read_range", counting)
    monkeypatch.setattr("ccsync.files.local.read_range", counting)
    return sizes


def test_only_new_turns_are_read(laptop, bytes_read):
    session = laptop.session("begin").use("Bash", "filler " * 400_000, command="cat").say("first")
    assert found(laptop, "first", "--all") and sum(bytes_read) > 1_000_000
    bytes_read.clear()
    assert found(laptop, "first", "--all") and not bytes_read
    session.say("second")
    write(session.folder / "subagents/agent-a1.jsonl", session.record("user", "third"))
    assert found(laptop, "first", "second", "third", "--all") == [session.id] and sum(bytes_read) < 10_000
    assert len(laptop.ccsync("search", "second", "--json").json["sessions"][0]["matches"]) == 1


def test_what_is_rewritten_or_deleted_is_no_longer_found(laptop):
    kept, deleted = laptop.session("begin", "apples"), laptop.session("pears")
    assert found(laptop, "apples") and found(laptop, "pears")
    kept.path.write_bytes(kept.data.replace(b"apples", b"plums, and more of them"))
    deleted.path.unlink()
    assert found(laptop, "more of them")
    kept.path.write_bytes(kept.data.replace(b"more of them", b"XXXXXXXXXXXX"))
    kept.say("and on")
    assert not found(laptop, "more of them")
    assert found(laptop, "plums") == [kept.id] and not found(laptop, "apples") and not found(laptop, "pears", "--all")


@pytest.mark.slow
def test_a_store_says_what_it_downloads_and_then_fetches_only_the_new(laptop, desktop, bucket):
    for computer in (laptop, desktop):
        bucket.add_to(computer)
    session = laptop.session("a mutex")
    laptop.session("elsewhere", project=laptop.home / "other")
    laptop.ccsync("push", "s3", "--all")
    desktop.project()

    def downloads(*arguments):
        bucket.requests.clear()
        done = desktop.ccsync("search", "--from", "s3", *arguments)
        return done.err, sum(each.method == "GET" and "/bundles/" in each.path for each in bucket.requests)

    said, count = downloads("mutex")
    assert re.fullmatch(r"The first search of s3 must download [\d.]+ k?B\.\n", said) and count == 1
    assert downloads("mutex") == ("", 0) and downloads("elsewhere", "--all") == ("", 1)
    session.say("a semaphore")
    laptop.ccsync("push", "s3")
    assert downloads("semaphore", "mutex") == ("", 1) and not desktop.files()


def test_a_bundle_that_is_not_there_yet_is_named_and_read_later(laptop, folder_store):
    laptop.session("a mutex")
    laptop.ccsync("push", "shelf")
    (late,) = (folder_store / "bundles").iterdir()
    other = laptop.session().say("begin", "another mutex")
    laptop.ccsync("push", "shelf")
    late.rename(folder_store / "away")
    done = laptop.ccsync("search", "another", "--from", "shelf", code=3)
    assert "not here yet" in done.err and other.id[:8] in done.out
    (folder_store / "away").rename(late)
    assert found(laptop, "a mutex", "Done", "--from", "shelf")


def test_forget_and_remove_leave_no_trace(laptop, desktop, folder_store):
    secret, kept = laptop.session("zzyzxqv").say("more", "zzyzxqv"), laptop.session("kept")
    laptop.ccsync("push", "shelf")
    for computer in (laptop, desktop):
        assert found(computer, "zzyzxqv", "--from", "shelf", "--all") == [secret.id]
    assert found(laptop, "zzyzxqv")

    laptop.ccsync("store", "forget", "shelf", secret.id)
    assert len(indexes(laptop)) == 2 and not any(b"yzxqv" in path.read_bytes() for path in indexes(laptop))
    assert found(desktop, "kept", "--from", "shelf", "--all") == [kept.id]
    assert b"yzxqv" not in indexes(desktop)[0].read_bytes()

    desktop.ccsync("remote", "remove", "shelf")
    assert not indexes(desktop)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: b"junk" * 999, lambda data: data[:9000]])
def test_a_damaged_index_is_made_again(damage, laptop):
    session = laptop.session().say("begin", "a mutex")
    assert found(laptop, "mutex")
    (path,) = indexes(laptop)
    path.write_bytes(damage(path.read_bytes()))
    assert found(laptop, "mutex") == [session.id]


def test_it_is_private(laptop):
    posix_only()
    laptop.session("a mutex")
    found(laptop, "mutex")
    assert not os.stat(indexes(laptop)[0]).st_mode & 0o077


@pytest.mark.parametrize("countdown", [1, 2, 3, 4])
def test_a_build_that_is_stopped_goes_on_and_counts_nothing_twice(countdown, laptop, monkeypatch):
    sessions = [laptop.session("begin") for _ in range(2)]
    for session in sessions:
        session.use("Bash", "filler\n" * 200_000, command="cat").say("the end")
    for name in ("_TASK_BYTES", "_COMMIT_BYTES"):
        monkeypatch.setattr(update, name, 1)
    calls, real = iter(range(countdown)), update.blocks_of_each

    def stopping(stretches):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return real(stretches)

    with monkeypatch.context() as patch:
        patch.setattr(update, "blocks_of_each", stopping)
        laptop.ccsync("search", "end", code=130)
    resumed = laptop.ccsync("search", "begin", "end", "--json").json
    laptop.lose_ccsync_state()
    assert resumed == laptop.ccsync("search", "begin", "end", "--json").json and len(resumed["sessions"]) == 2


@pytest.mark.slow
def test_searches_at_the_same_moment_and_in_processes(laptop):
    for _ in range(5):
        laptop.session("begin").use("Bash", "filler\n" * 700_000, command="cat").say("more", "the end")
    outputs = [each.communicate(timeout=120) for each in [laptop.start("search", "the end") for _ in range(3)]]
    assert [out.count(b"the end") for out, _ in outputs] == [5, 5, 5]
