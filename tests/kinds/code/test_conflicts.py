"""Changes collide, and the user settles that."""

import pytest

from tests.kinds.code.checkouts import (
    BOTTOM,
    TOP,
    branch,
    commit,
    edit,
    edits,
    git,
    read,
    saved,
    send,
    state,
    status,
    subjects,
)
from tests.rigs.sessions import write

ANSWERS = ["skip", "merge", "mine", "theirs"]  # in the order of the question
MARKED = ["<<<<<<<", "mine", "=======", "theirs", ">>>>>>>"]
EXPECTED = {"skip": ["mine"], "merge": MARKED, "mine": ["mine"], "theirs": ["theirs"]}


@pytest.fixture
def colliding(laptop, desktop, session):
    """One line collides. Each side also has a file of its own."""
    for computer, text in ((laptop, "theirs"), (desktop, "mine")):
        edit(computer, TOP, text)
        write(computer.cwd / f"{computer.name}.txt", text)


def first_words(computer):
    return [line.split()[0] for line in edits(computer)]


def assert_answered(desktop, answer):
    assert first_words(desktop) == EXPECTED[answer]
    assert read(desktop, "desktop.txt") == "mine"
    assert (desktop.cwd / "laptop.txt").exists() == (answer != "skip")


def test_a_collision_leaves_the_checkout_alone_and_names_the_files(laptop, desktop, session, colliding):
    before = state(desktop)
    for options in (["--dry-run"], [], []):
        assert "its changes to base.txt collide with those from laptop" in send(laptop, desktop, *options, code=3).err
    assert state(desktop) == before and session.id in desktop.sessions()
    assert saved(desktop, "from/laptop/main").startswith("theirs\n")


@pytest.mark.parametrize("answer", ANSWERS)
def test_a_terminal_asks(answer, laptop, desktop, colliding):
    done = send(laptop, desktop, typed=f"{ANSWERS.index(answer) + 1}\n", code=3 if answer == "skip" else 0)
    assert "base.txt" in done.err and "Keep what the checkout on desktop has" in done.err
    assert_answered(desktop, answer)


@pytest.mark.parametrize("options", [["--on-code-conflict", "skip"], ["--dry-run"]])
def test_a_terminal_does_not_ask_needlessly(options, laptop, desktop, colliding):
    assert "Keep what the checkout on desktop has" not in send(laptop, desktop, *options, typed="4\n", code=3).err
    assert_answered(desktop, "skip")


@pytest.mark.slow
@pytest.mark.parametrize(
    "way", ["pull", *(pytest.param(way, marks=pytest.mark.slow) for way in ("unpack", "resume", "ssh push"))]
)
def test_each_answer_and_its_undo(way, desktop, colliding, route):
    before = state(desktop)
    runner, run = route(way)
    run("--on-code-conflict", "skip", code=0 if way == "resume" else 3)
    assert state(desktop) == before
    for answer in ("theirs", "merge", "mine"):
        run("--on-code-conflict", answer)
        assert_answered(desktop, answer)
        if answer != "mine":
            runner.ccsync("undo")
            assert state(desktop) == before
    run()
    assert_answered(desktop, "mine")


@pytest.mark.parametrize("answer", ["merge", "mine", "theirs"])
def test_what_sync_has_settled_stays_settled_on_both_machines(answer, laptop, desktop, colliding):
    laptop.ccsync("push", "hub")
    desktop.ccsync("sync", "hub", "--on-code-conflict", "skip", code=3)
    assert_answered(desktop, "skip")
    desktop.ccsync("sync", "hub", "--on-code-conflict", answer)
    assert_answered(desktop, answer)
    if answer == "merge":
        git(desktop, "restore base.txt")
        edit(desktop, TOP, "resolved")
    settled = state(desktop)

    for each in (desktop, laptop):
        each.ccsync("sync", "hub")

    assert state(laptop) == state(desktop) == settled


def test_a_settled_line_does_not_collide_again_when_the_other_side_goes_on(laptop, desktop, colliding):
    send(laptop, desktop, "--on-code-conflict", "mine")
    edit(laptop, BOTTOM, "gone on")
    send(laptop, desktop)
    assert edits(desktop) == ["mine", "gone on"]


@pytest.mark.parametrize("answer", ["merge", "mine", "theirs"])
def test_colliding_commits_are_both_kept_and_no_marker_is_committed(answer, laptop, desktop, colliding):
    for each in (laptop, desktop):
        git(each, f"commit -am {each.name}")
    send(laptop, desktop, "--on-code-conflict", answer)
    assert_answered(desktop, answer)
    assert {"laptop", "desktop"} < set(subjects(desktop))
    assert "<<<<<<<" not in git(desktop, "show HEAD:base.txt :base.txt")


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("merge", ("feature", ["mine"])), ("mine", ("main", ["mine"])), ("theirs", ("feature", []))],
)
def test_changes_in_the_way_of_a_switch(answer, expected, laptop, desktop, session):
    git(laptop, "switch -c feature")
    commit(laptop, "feature.txt")
    edit(desktop, TOP, "mine")
    before = state(desktop)

    said = send(laptop, desktop, "--on-code-conflict", answer).out
    desktop.ccsync("pull", "hub")

    assert (branch(desktop), edits(desktop)) == expected
    if answer == "theirs":
        assert "replaced by those from laptop: base.txt" in said
        desktop.ccsync("undo")
        assert state(desktop) == before


def test_a_file_that_one_side_deleted_and_the_other_edited_collides(laptop, desktop, session):
    (laptop.cwd / "base.txt").unlink()
    edit(desktop, TOP, "mine")
    assert "base.txt" in send(laptop, desktop, code=3).err
    desktop.ccsync("pull", "hub", "--on-code-conflict", "theirs")
    assert status(desktop) == [" D base.txt"]
    desktop.ccsync("undo")
    assert edits(desktop) == ["mine"]
