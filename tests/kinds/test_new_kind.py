"""A kind that is one module and one entry in `KINDS` goes wherever the others go."""

import re
from pathlib import Path

import pytest

from ccsync import transfer
from ccsync.kinds import KINDS
from examples.scratchpad_kind import SCRATCHPAD
from tests.rigs.scratchpad import knowing_scratchpads
from tests.rigs.sessions import write


@pytest.fixture(autouse=True)
def pad(laptop, desktop):
    laptop.session("begin")
    desktop.project()
    with knowing_scratchpads():
        yield write(laptop.claude / SCRATCHPAD, "first")


@pytest.fixture(params=["store", "bundle", "push", "pull"])
def way(request, laptop, desktop):
    """The computer that runs the last command of a transfer to the desktop, and what runs the whole transfer."""
    if request.param == "store":
        request.getfixturevalue("folder_store")
        prepare, runner, command = ("push", "shelf"), desktop, ("pull", "shelf")
    elif request.param == "bundle":
        prepare, runner, command = (
            ("pack", "--allow-secrets", "-o", desktop.home / "bundle"),
            desktop,
            ("unpack", "~/bundle"),
        )
    else:
        runner, other = (laptop, desktop) if request.param == "push" else (desktop, laptop)
        request.getfixturevalue("connect_with")(runner, other)
        prepare, command = (), (request.param, f"{other.name}:")

    def send(*options):
        if prepare:
            laptop.ccsync(*prepare)
        return action(runner, *command, *options)

    return runner, send


def action(computer, *arguments):
    (item,) = (item for item in computer.ccsync(*arguments, "--json").json["items"] if item["kind"] == "scratchpad")
    return item["action"]


def state(computer):
    (item,) = computer.ccsync("status", "shelf", "--json").json["items"]
    assert item["kind"] == "scratchpad"
    return item["state"]


def test_it_arrives_and_so_do_its_changes(way, desktop, pad):
    _, send = way
    assert (send(), desktop.files()[SCRATCHPAD]) == ("created", b"first")
    assert send() == "unchanged"
    write(pad, "first, and more")
    assert (send(), desktop.files()[SCRATCHPAD]) == ("updated", b"first, and more")


def test_a_dry_run_shows_it_and_writes_nothing(way, desktop):
    _, send = way
    assert (send("--dry-run"), desktop.files()) == ("created", {})


@pytest.mark.parametrize("before", [None, b"first"])
def test_it_is_undone(before, way, desktop, pad):
    runner, send = way
    if before:
        send()
    write(pad, "second")
    send()
    assert desktop.files()[SCRATCHPAD] == b"second"
    assert action(runner, "undo") == "undone"
    assert desktop.files().get(SCRATCHPAD) == before


def test_a_dry_run_of_a_push_shows_it_and_leaves_the_stores_format(laptop, folder_store):
    marker = (folder_store / "store.json").read_bytes()
    assert action(laptop, "push", "shelf", "--dry-run") == "stored"
    assert (folder_store / "store.json").read_bytes() == marker and not list(folder_store.glob("bundles/*"))


def test_status_shows_it(laptop, desktop, folder_store, pad):
    assert state(laptop) == "only-here"
    laptop.ccsync("push", "shelf")
    assert (state(laptop), state(desktop)) == ("same", "only-there")
    assert "scratchpad" in desktop.ccsync("status", "shelf").out
    desktop.ccsync("pull", "shelf")
    assert state(desktop) == "same"
    write(pad, "first, and more")
    laptop.ccsync("push", "shelf")
    assert state(desktop) == "behind"


def test_no_edit_is_lost(laptop, desktop, folder_store, pad):
    for computer in (laptop, desktop):
        computer.ccsync("sync", "shelf")
    theirs = write(desktop.claude / SCRATCHPAD, "the desktop's edit")
    assert state(desktop) == "ahead"
    for computer in (desktop, laptop):
        computer.ccsync("sync", "shelf")
    assert pad.read_text() == theirs.read_text() == "the desktop's edit"

    write(pad, "on the laptop")
    write(theirs, "on the desktop")
    laptop.ccsync("sync", "shelf")
    assert "both sides" in desktop.ccsync("pull", "shelf", code=3).err
    assert theirs.read_text() == "on the desktop"

    desktop.ccsync("sync", "shelf", code=3)
    theirs.unlink()
    for computer in (desktop, laptop, desktop):
        computer.ccsync("sync", "shelf")
    assert pad.read_text() == theirs.read_text() == "on the laptop"


def test_a_transfer_asks_no_item_which_kind_it_is():
    names = "|".join(kind.item_type.__name__ for kind in KINDS)
    stored = "|".join(kind.item_type.kind for kind in KINDS)
    asks = re.compile(rf'isinstance\(.*\b({names})\)|\bis ({names})\b|\.kind [=!]= "({stored})"')
    for path in Path(transfer.__file__).parent.glob("*.py"):
        assert not asks.search(path.read_text(encoding="utf-8")), path
