"""What is far too large is refused by its name, or read, in little memory."""

import sys
from functools import partial

import pytest

from ccsync.bundle.archive import compressed
from ccsync.model import limits
from ccsync.store.backend import new_name
from tests.rigs.sessions import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")


def capped(computer, *arguments, **options):
    import resource

    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (500 * limits.MIB,) * 2)
    done = computer.installed(*arguments, preexec_fn=cap, **options)
    return done.out + done.err


@pytest.mark.parametrize("how", ["on disk", "once it is decompressed"])
def test_an_oversized_log_entry(how, desktop, shared, folder_store):
    entry = folder_store / "log" / new_name()
    if how == "on disk":
        with entry.open("wb") as file:
            file.truncate(3 * limits.GIB)
    else:
        write(entry, b"".join(compressed([bytes(16 * limits.MIB)])) * 200)
    assert f"log/{entry.name} is larger" in capped(desktop, "store", "verify", "shelf", code=1)
    assert shared[0].id in desktop.ccsync("list", "shelf", "--json", code=None).out
    desktop.ccsync("store", "verify", "shelf", "--rebuild", code=None)
    desktop.ccsync("store", "verify", "shelf")


@pytest.mark.slow
def test_five_million_blank_lines(laptop, desktop, folder_store):
    session = laptop.session("begin").append(b"\n" * 2_500_000).say("the middle").append(b"\n" * 2_500_000)
    capped(laptop, "push", "shelf")
    capped(desktop, "pull", "shelf", "--all")
    assert desktop.find(session.id).data.count(b"\n") == session.data.count(b"\n")
    assert "the middle" in capped(laptop, "show")


def test_too_many_lines_are_refused_by_the_files_name(laptop, folder_store, monkeypatch):
    monkeypatch.setattr(limits, "TURNS", 10)
    long, short = laptop.session(*"abcdef"), laptop.session("begin")
    done = laptop.ccsync("push", "shelf", "--json", code=None)
    assert {item["id"]: item["action"] for item in done.json["items"]} == {long.id: "skipped", short.id: "stored"}
    assert str(long.path) in done.out
