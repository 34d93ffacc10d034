"""The drill, against each sort of object damaged in each way."""

import os
import random

import pytest

from ccsync.health import drill
from tests.rigs.sessions import memory, write
from tests.rigs.stores import DAMAGE, added_by


def run(computer, code=0):
    return computer.ccsync("store", "verify", "vault", "--drill", "--json", code=code).json


def test_a_sound_store_passes_and_nothing_is_left_behind(laptop, desktop, vault):
    session = laptop.session("begin").with_sidecars()
    laptop.ccsync("push", "vault")
    desktop.project("work/app")
    desktop.ccsync("pull", "vault", session.id, "--to", desktop.cwd)
    desktop.find(session.id).say("on the desktop")
    desktop.ccsync("push", "vault")
    session.say("on the laptop")
    laptop.ccsync("sync", "vault")
    before = laptop.files(), sorted(vault.rglob("*"))

    found = run(laptop)

    assert (found["restored"], found["compared"], found["read"]) == (2, 2, found["size"])
    assert (laptop.files(), sorted(vault.rglob("*"))) == before and not list(laptop.home.rglob("drill"))
    assert "Last drill: just now, passed" in laptop.ccsync("status", "vault").out


@pytest.fixture
def objects(laptop, vault):
    """One object of each sort, in a store that has a session in two versions, memory, set-up and a removal."""

    def push():
        laptop.ccsync("push", "vault", "--all", "--setup")

    gone = laptop.session("removed")
    push()
    found = {"removal": added_by(lambda: laptop.ccsync("rm", gone.id, "--yes"), vault)}
    session = laptop.session("first").with_sidecars()
    found["whole session"] = added_by(push, vault)
    session.say("second")
    found["delta"] = added_by(push, vault)
    write(memory(laptop), "a fact\n")
    found["memory"] = added_by(push, vault)
    write(laptop.claude / "CLAUDE.md", "be brief\n")
    found["set-up"] = added_by(push, vault)
    session.say("third")
    found["log entry"] = added_by(push, vault, "log")
    return found


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("sort", ["whole session", "delta", "memory", "set-up", "removal", "log entry"])
def test_what_this_machine_has_is_mended(sort, how, laptop, desktop, objects):
    for path in objects[sort]:
        DAMAGE[how](path)

    assert objects[sort] and run(laptop)["mended"]

    desktop.project()
    desktop.ccsync("store", "verify", "vault", "--read-data")
    desktop.ccsync("pull", "vault", "--all", "--setup")
    assert [each.prompts for each in desktop.sessions().values()] == [["first", "use a tool", "second", "third"]]
    assert memory(desktop).read_text() == "a fact\n" and (desktop.claude / "CLAUDE.md").exists()
    assert not run(laptop)["mended"]


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_key_file_fails_it_until_that_is_written_again(how, laptop, vault):
    laptop.session("begin")
    laptop.ccsync("push", "vault")
    DAMAGE[how](next(vault.glob("keys/*")))
    assert "store passwd vault" in run(laptop, code=1)["problems"][0]
    assert "drill" in {each["check"] for each in laptop.ccsync("doctor", "--json", code=1).json["findings"]}

    same = {"CCSYNC_NEW_PASSPHRASE": laptop.env["CCSYNC_PASSPHRASE"], "CCSYNC_PASSPHRASE": None}
    assert not laptop.ccsync("store", "passwd", "vault", "--json", env=same).json["new_key"]
    run(laptop)


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_marker_is_named(how, laptop, vault):
    DAMAGE[how](vault / "store.json")
    assert "store" in run(laptop, code=1)["error"]


def test_what_only_another_machine_has_is_named_and_mended_there(laptop, desktop, vault):
    desktop.session("the desktop's")
    (bundle,) = added_by(lambda: desktop.ccsync("push", "vault"), vault)
    DAMAGE["flipped"](bundle)
    (lost,) = run(laptop, code=1)["lost"]
    assert "the desktop's" in lost and "from desktop" in lost

    assert set(desktop.actions("push", "vault").values()) == {"stored"}
    assert run(laptop)["restored"] == 1


def test_a_file_here_that_has_rotted_is_named(laptop, vault):
    session = laptop.session("begin").with_sidecars()
    laptop.ccsync("push", "vault")
    path = session.folder / "tool-results/out.txt"
    stat = path.stat()
    DAMAGE["flipped"](path)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert "out.txt differs from the file on this machine" in run(laptop, code=1)["problems"][0]


def test_four_drills_read_every_byte_within_the_budget(laptop, vault, monkeypatch):
    monkeypatch.setattr(drill, "_LEAST_BYTES", 1)
    monkeypatch.setattr(drill, "_SAMPLE_SESSIONS", 0)
    chance = random.Random(1)
    for _ in range(20):
        laptop.session(chance.randbytes(3000).hex())
    bundles = added_by(lambda: laptop.ccsync("push", "vault"), vault)
    read, original = [], drill.damaged_among
    monkeypatch.setattr(
        drill, "damaged_among", lambda store, versions, ui: (read.extend(versions), original(store, versions, ui))[1]
    )
    drills = [run(laptop) for _ in range(4)]
    assert {each.id for each in read} == {path.name for path in bundles}
    assert all(each["read"] <= each["size"] * 0.31 for each in drills)


@pytest.mark.slow
def test_lost_code_is_sent_again(laptop, desktop, vault):
    laptop.git("init", laptop.project())
    laptop.git("commit", "--allow-empty", "-m", "start")
    laptop.session("begin")
    laptop.ccsync("push", "vault")
    write(laptop.cwd / "draft.py", "draft\n")
    for bundle in added_by(lambda: laptop.ccsync("push", "vault", "--code"), vault):
        DAMAGE["flipped"](bundle)
    assert run(laptop)["mended"]
    desktop.ccsync("pull", "vault", "--all", "--code", "--clone")
    assert (desktop.home / "code/app/draft.py").read_text() == "draft\n"


def test_a_bundle_that_may_be_on_its_way_is_named(laptop, desktop, vault):
    desktop.session("the desktop's")
    (bundle,) = added_by(lambda: desktop.ccsync("push", "vault"), vault)
    bundle.unlink()
    assert f"{bundle.name} is not here yet" in run(laptop, code=1)["lost"][0]
    assert "not here yet" in laptop.ccsync("doctor", code=1).out


def test_an_entry_that_this_machine_never_saw_is_made_up_for(laptop, desktop, vault):
    laptop.session("the laptop's")
    laptop.ccsync("push", "vault")
    desktop.session("the desktop's")
    (entry,) = added_by(lambda: desktop.ccsync("push", "vault"), vault, "log")
    entry.unlink()
    assert run(laptop)["mended"] == ["the log"] and "the desktop's" in laptop.ccsync("list", "vault", "--all").out
