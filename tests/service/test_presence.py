"""`resume`, `status` and `list` say where a session is still open."""

import time
from datetime import datetime
from unittest import mock

import pytest

from ccsync.model import text


def open_on(computer, *arguments):
    (row,) = computer.ccsync(*arguments, "--json").json["sessions"]
    return [(each["machine"], each["state"]) for each in row["open_on"]]


def test_through_a_store_until_it_is_closed(laptop, desktop, shared, monkeypatch):
    entry, later = shared[0].running(status="busy"), time.time() + 9.5 * 3600
    laptop.ccsync("push", "shelf")
    monkeypatch.setattr(text, "datetime", mock.Mock(now=lambda zone: datetime.fromtimestamp(later, zone)))

    for command in (["status", "shelf"], ["list", "shelf"], ["list"], ["resume", "--from", "shelf", "-n"]):
        assert "is still open on laptop, in mid-turn, last heard from 9h ago." in desktop.ccsync(*command).out
    assert open_on(laptop, "list", "shelf") == []

    entry.unlink()
    laptop.ccsync("push", "shelf")
    assert open_on(desktop, "status", "shelf") == open_on(desktop, "list") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entry", "state"),
    [
        ({"status": "waiting", "waitingFor": "permission prompt"}, "waiting"),
        ({"status": "waiting", "waitingFor": "dialog open"}, "idle"),
        ({"status": "shell"}, "idle"),
    ],
)
def test_over_ssh_whichever_machine_asks(laptop, desktop, shared, connect, entry, state):
    connect(laptop, desktop)
    connect(desktop, laptop)
    registered = shared[0].running(**entry)
    assert open_on(desktop, "list", "laptop") == [("laptop", state)]

    laptop.ccsync("push", "desktop")
    assert open_on(desktop, "list") == [("laptop", state)]

    registered.unlink()
    laptop.ccsync("push", "desktop")
    assert open_on(desktop, "list") == []


def test_it_is_stored_only_when_it_changes_and_survives_maintenance(laptop, desktop, shared, folder_store):
    for number in range(14):
        shared[0].running(status=["idle", "busy"][number % 2])
        laptop.ccsync("push", "shelf")
    entries = set(folder_store.glob("log/*"))
    laptop.ccsync("push", "shelf")
    assert set(folder_store.glob("log/*")) == entries and len(entries) < 12
    laptop.ccsync("store", "verify", "shelf", "--rebuild")
    assert open_on(desktop, "list", "shelf") == [("laptop", "mid-turn")]


def test_a_session_that_the_store_lacks_is_not_named_there(laptop, shared, folder_store):
    laptop.session("private", project=laptop.home).running()
    entries = set(folder_store.glob("log/*"))
    laptop.ccsync("push", "shelf", shared[0].id)
    assert set(folder_store.glob("log/*")) == entries
