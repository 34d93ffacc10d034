"""What a push and a pull cost in S3."""

import random
from pathlib import Path

import pytest

from tests.rigs.sessions import write


def writes(bucket):
    return [request for request in bucket.requests if request.method != "GET"]


def test_a_first_push_costs_a_request_a_session_and_the_next_four(laptop, bucket):
    for number in range(30):
        laptop.session(f"session {number}").with_sidecars()
    bucket.add_to(laptop)
    laptop.ccsync("push", "s3", "--all")
    assert len(bucket.requests) <= 30 + 6

    bucket.requests.clear()
    laptop.ccsync("push", "s3", "--all")
    assert len(bucket.requests) <= 4 and not writes(bucket)


@pytest.mark.slow
def test_one_more_turn_on_a_large_session_is_two_small_writes(laptop, desktop, bucket):
    chance, session = random.Random(1), laptop.session()
    for number in range(2000):
        session.say(f"prompt {number}", chance.randbytes(5000).hex())
    for number in range(300):
        write(session.folder / f"tool-results/{number}.txt", str(number))
    assert len(session.data) > 20_000_000
    bucket.add_to(laptop)
    laptop.ccsync("push", "s3")
    session.say("this one also raises the store's format")
    laptop.ccsync("push", "s3")
    session.say("one more")
    bucket.requests.clear()

    laptop.ccsync("push", "s3")

    assert len(writes(bucket)) == 2 and sum(request.size for request in writes(bucket)) < 16_000
    bucket.add_to(desktop)
    desktop.ccsync("pull", "s3", "--all")
    assert desktop.find(session.id).prompts == session.prompts


@pytest.mark.slow
def test_a_session_pushed_after_each_of_hundreds_of_turns(laptop, desktop, bucket, tmp_path):
    # The pushes go to a folder, which is far quicker and holds the same objects.
    session, folder = laptop.session(), tmp_path / "store"
    laptop.ccsync("remote", "add", "near", folder, "--default")
    for number in range(300):  # this ends near the top of the third chain of deltas
        session.say(f"turn {number}")
        laptop.ccsync("push")
    s3 = bucket.server.client()
    for path in filter(Path.is_file, folder.rglob("*")):
        key = f"{bucket.prefix}/{path.relative_to(folder).as_posix()}"
        s3.put_object(Bucket=bucket.server.bucket, Key=key, Body=path.read_bytes())
    bucket.add_to(desktop)
    for path in list(desktop.home.rglob("cache.sqlite")):  # the copy of the log that joining has cached
        path.unlink()

    desktop.ccsync("pull", "s3", "--all")

    assert desktop.find(session.id).prompts == session.prompts
    assert len(bucket.requests) <= 120
    assert len([request for request in bucket.requests if "%2Flog%2F" in request.path]) == 1


def test_search_reads_the_log_alone(laptop, desktop, bucket):
    named = laptop.session("hello").rename("Auth bug")
    prompted = laptop.session("first", "the bug is in AUTH")
    on_branch = laptop.session().say("x", gitBranch="feature/login").say("y")
    for each in (laptop, desktop):
        bucket.add_to(each)
    laptop.ccsync("push", "s3")
    bucket.requests.clear()

    def found(text):
        return {row["id"] for row in desktop.ccsync("list", "s3", "--all", "--search", text, "--json").json["sessions"]}

    assert found("auth bug") == {named.id, prompted.id}
    assert found("main") == {named.id, prompted.id, on_branch.id} and not found("[a-z]*")
    assert not any("bundles" in request.path for request in bucket.requests)
