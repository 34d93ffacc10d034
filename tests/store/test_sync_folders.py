"""Two copies of one store, between which a sync tool brings the changes late and in any order."""

import shutil

import pytest

from ccsync.store import log
from tests.rigs.sessions import write


class Copies:
    """The laptop's folder and the desktop's."""

    def __init__(self, here, there):
        self.here, self.there = here, there
        self.agreed = set()

    def names(self, folder):
        return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}

    def bring_deletions(self):
        for name in self.agreed - (self.names(self.here) & self.names(self.there)):
            for folder in (self.here, self.there):
                (folder / name).unlink(missing_ok=True)

    def bring_all(self):
        self.bring_deletions()
        for source, destination in ((self.here, self.there), (self.there, self.here)):
            for name in self.names(source) - self.names(destination):
                write(destination / name, (source / name).read_bytes())
        self.agreed = self.names(self.here)

    def bundles_there(self):
        return set(self.there.glob("bundles/*"))


@pytest.fixture
def copies(laptop, desktop, tmp_path):
    """Both computers have the sessions `first` and `second`."""
    copies = Copies(tmp_path / "here", tmp_path / "there")
    laptop.ccsync("remote", "add", "box", copies.here, "--no-encrypt", "--default")
    copies.first, copies.second = laptop.session("first"), laptop.session("second")
    laptop.ccsync("push")
    copies.bring_all()
    desktop.project()
    desktop.ccsync("remote", "add", "box", copies.there, "--no-encrypt", "--default")
    desktop.ccsync("pull")
    return copies


def restored(computer):
    shutil.rmtree(computer.claude)
    computer.lose_ccsync_state()
    computer.ccsync("pull", "--all")
    return sorted(session.prompts for session in computer.sessions().values())


@pytest.mark.parametrize("has_cache", [True, False])
def test_a_fold_whose_deletions_come_first(has_cache, laptop, desktop, copies):
    for number in range(log.FOLD_AT):
        copies.first.say(str(number))
        laptop.ccsync("push")
    laptop.ccsync("store", "verify", "--rebuild")
    copies.bring_deletions()
    before = copies.bundles_there()
    if not has_cache:
        desktop.lose_ccsync_state()
    assert "not whole" in desktop.ccsync("store", "verify", code=1).err
    desktop.ccsync("push", "--all")
    assert copies.bundles_there() == before

    copies.bring_all()
    desktop.ccsync("store", "verify", "--read-data")
    assert restored(desktop) == [copies.first.prompts, ["second"]]


@pytest.mark.parametrize("what_has_come", ["nothing", "the deletions"])
def test_a_forgotten_session_does_not_return(what_has_come, laptop, desktop, copies, days_pass):
    laptop.ccsync("store", "forget", "box", copies.first.id, "-y")
    if what_has_come == "the deletions":
        copies.bring_deletions()
    desktop.find(copies.first.id).say("unaware")
    desktop.ccsync("push", "--all", code=None)
    copies.bring_all()
    assert restored(laptop) == [["second"]]

    for _ in range(2):
        laptop.ccsync("store", "prune")
        days_pass(15)
    assert len(list(copies.here.glob("bundles/*"))) == 1


def test_a_session_whose_objects_were_lost_is_sent_again_after_a_day(desktop, copies, days_pass):
    for path in [*copies.there.glob("log/*"), *copies.there.glob("bundles/*")]:
        path.unlink()
    assert set(desktop.actions("push", code=3).values()) == {"skipped"}
    days_pass(1.1)
    assert set(desktop.actions("push").values()) == {"stored"}


def test_a_turn_that_was_pushed_onto_a_base_which_prune_has_deleted(laptop, desktop, copies, days_pass):
    copies.first.say("offline")
    laptop.ccsync("push")
    desktop.find(copies.first.id).say("at the desk")
    desktop.ccsync("push")
    for _ in range(2):
        desktop.ccsync("store", "prune")
        days_pass(15)
    copies.bring_all()
    assert "Push from laptop" in desktop.ccsync("store", "verify", code=1).err
    assert desktop.ccsync("pull", code=None).code

    laptop.ccsync("push", code=None)
    copies.bring_all()
    desktop.ccsync("store", "verify", "--read-data")
    assert restored(desktop) == [["first", "at the desk"], ["first", "offline"], ["second"]]


def test_a_push_by_name_holds_though_the_entry_of_the_forgetting_comes_later(laptop, desktop, copies):
    laptop.ccsync("store", "forget", "box", copies.first.id, "-y")
    copies.bring_deletions()
    desktop.follow(desktop.ccsync("push", code=3))
    copies.bring_all()
    desktop.find(copies.first.id).say("later")
    desktop.ccsync("push")
    copies.bring_all()
    assert restored(laptop) == [["first", "later"], ["second"]]


@pytest.mark.parametrize("lost", ["every entry", "the first"])
def test_a_new_machine_is_told_that_the_log_is_not_whole(lost, laptop, desktop, copies):
    copies.first.say("more")
    laptop.ccsync("push")
    entries = list(copies.there.glob("log/*"))
    copies.bring_all()
    for entry in entries if lost == "the first" else copies.there.glob("log/*"):
        entry.unlink()
    desktop.lose_ccsync_state()
    shutil.rmtree(desktop.claude)
    for command in (["resume"], ["pull", "box", "second"], ["show", "second", "--from", "box"], ["list", "box"]):
        said = desktop.ccsync(*command, code=None).err
        assert "is not whole" in said and "not here yet" not in said
