"""Opening a session that stopped in mid-turn makes the client close that turn. That is no conflict."""

import pytest


@pytest.fixture
def stopped(laptop, desktop, carry):
    session = laptop.session("begin").stop_in_mid_turn("build it")
    desktop.project()
    carry(laptop, desktop)
    return session, desktop.find(session.id)


@pytest.mark.parametrize("pushed_first", [False, True])
def test_filler_gives_way_to_the_turn_that_went_on(laptop, desktop, carry, stopped, pushed_first):
    ours, theirs = stopped
    theirs.fill().rename("looked at")
    if pushed_first:
        desktop.ccsync("push", "shelf")
    ours.say("and test it")

    assert carry(laptop, desktop) == {ours.id: "appended"}

    assert theirs.prompts == ours.prompts and theirs.is_one_conversation and theirs.name == "looked at"
    assert b"No response requested" not in theirs.data
    carry(desktop, laptop)
    assert list(laptop.sessions()) == [ours.id] and len(laptop.ccsync("list", "shelf", "--json").json["sessions"]) == 1


def test_two_fillers_are_the_same_until_one_side_goes_on(laptop, desktop, carry, stopped):
    ours, theirs = stopped
    ours.fill()
    theirs.fill()
    assert carry(laptop, desktop) == carry(desktop, laptop) == {ours.id: "unchanged"}

    theirs.say("go on")

    assert carry(desktop, laptop) == {ours.id: "appended"}
    assert ours.prompts == theirs.prompts and ours.is_one_conversation


def test_filler_that_was_built_on_is_kept(laptop, desktop, carry, stopped):
    ours, theirs = stopped
    theirs.fill().say("the desktop's way")
    ours.say("the laptop's way")
    assert carry(laptop, desktop) == {ours.id: "forked"}
    assert sum(b"No response requested" in each.data for each in desktop.sessions().values()) == 1


def test_undo_brings_filler_back(laptop, desktop, carry, stopped):
    ours, theirs = stopped
    before = theirs.fill().data
    ours.say("and test it")
    carry(laptop, desktop)
    desktop.ccsync("undo")
    assert theirs.data == before


def test_over_ssh_in_both_directions(laptop, desktop, connect, stopped):
    ours, theirs = stopped
    connect(laptop, desktop)
    theirs.fill()
    ours.say("and test it")
    assert laptop.actions("pull", "desktop") == {ours.id: "ahead"}
    assert laptop.actions("push", "desktop") == {ours.id: "appended"}
    assert laptop.actions("push", "desktop") == {ours.id: "unchanged"}
    assert theirs.prompts == ours.prompts and theirs.is_one_conversation
