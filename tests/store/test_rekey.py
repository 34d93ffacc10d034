"""A new passphrase shuts out the machines that are not given it."""

import shutil

import pytest

from ccsync.errors import CcsyncError
from ccsync.store.folder_backend import FolderBackend
from tests.rigs.computer import PASSPHRASE
from tests.rigs.stores import added_by

NEW = "violet umbrella nineteen foxes"
WITH_NEW, WITHOUT = {"CCSYNC_PASSPHRASE": NEW}, {"CCSYNC_PASSPHRASE": None}


def passwd(computer, passphrase=NEW, **options):
    return computer.ccsync("store", "passwd", "vault", "--json", env={"CCSYNC_NEW_PASSPHRASE": passphrase}, **options)


def titles(computer, code=0, **options):
    found = computer.ccsync("list", "vault", "--all", "--json", code=code, **options).json["sessions"]
    return sorted(each["title"] for each in found)


@pytest.fixture
def before(laptop, desktop, vault, tmp_path):
    """Both have pushed. It is a copy of the store as it then is."""
    for each in (laptop, desktop):
        each.session(f"from {each.name}")
        each.ccsync("push", "vault")
    return shutil.copytree(vault, tmp_path / "before")


@pytest.fixture
def newcomer(computer, vault):
    def newcomer():
        made = computer("new", "nina")
        made.ccsync("remote", "add", "vault", vault, env=WITH_NEW)
        return made

    return newcomer


def swap(vault, other):
    aside = vault.rename(vault.with_name("aside"))
    other.rename(vault)
    aside.rename(other)


def test_the_old_key_opens_nothing_that_is_pushed_afterwards(laptop, desktop, vault, before):
    assert passwd(laptop).json["new_key"]
    session = laptop.session("afterwards")
    (bundle,) = added_by(lambda: laptop.ccsync("push", "vault"), vault)
    assert "waits for it" in desktop.refused("pull", "vault", "--all")

    shutil.copy(bundle, before / "bundles")
    shutil.copytree(vault / "log", before / "log", dirs_exist_ok=True)
    swap(vault, before)
    desktop.ccsync("store", "verify", "vault", "--rebuild", code=None)
    desktop.ccsync("pull", "vault", "--all", code=None)
    assert session.id not in desktop.sessions()


def test_what_the_old_key_writes_afterwards_is_never_believed(laptop, desktop, vault, before, newcomer):
    passwd(laptop)
    swap(vault, before)
    desktop.session("planted")
    desktop.ccsync("push", "vault")
    swap(vault, before)
    shutil.copytree(before, vault, dirs_exist_ok=True)
    new = newcomer()

    for each in (laptop, new):
        for command in (["prune"], ["verify", "--rebuild"]):
            assert titles(each) == ["from desktop", "from laptop"]
            each.ccsync("store", command[0], "vault", *command[1:], code=None)
        assert titles(each) == ["from desktop", "from laptop"]


def test_another_machine_waits_asks_once_and_loses_nothing(laptop, desktop, vault, before):
    passwd(laptop)
    swap(vault, before)
    desktop.session("before the key file had come")
    desktop.ccsync("push", "vault")
    swap(vault, before)
    for folder in ("log", "bundles"):
        shutil.copytree(before / folder, vault / folder, dirs_exist_ok=True)
    desktop.session("while it waited")
    stored = sorted(vault.rglob("*"))
    assert "asks for it once" in desktop.refused("push", "vault", env=WITHOUT)
    assert "CCSYNC_PASSPHRASE" in desktop.refused("push", "vault")
    assert sorted(vault.rglob("*")) == stored
    assert "not been given the store's new passphrase" in laptop.ccsync("status", "vault").err

    desktop.ccsync("status", "vault", env=WITHOUT, typed=f"{NEW}\n")
    desktop.ccsync("push", "vault", env=WITHOUT)

    assert len(titles(laptop)) == 4 and "passphrase" not in laptop.ccsync("status", "vault").err
    desktop.ccsync("store", "verify", "vault", "--read-data", env=WITHOUT)


def test_a_second_change_shuts_out_the_first_new_key(laptop, desktop, before):
    passwd(laptop, "the one in between")
    titles(desktop, env={"CCSYNC_PASSPHRASE": "the one in between"})
    passwd(desktop)
    assert "waits for it" in laptop.refused("list", "vault")
    assert titles(laptop, env=WITH_NEW) == ["from desktop", "from laptop"]
    laptop.ccsync("store", "verify", "vault", "--read-data", env=WITHOUT)


def test_the_same_passphrase_only_mends(laptop, desktop, before):
    assert not passwd(laptop, PASSPHRASE).json["new_key"]
    desktop.ccsync("pull", "vault", "--all", env=WITHOUT)


@pytest.mark.parametrize("has_arrived", [False, True])
@pytest.mark.parametrize("step", range(4))
def test_a_change_that_is_cut_short_is_finished_by_the_same_command(
    step, has_arrived, laptop, before, newcomer, monkeypatch
):
    calls = []

    def counted(real):
        def call(*arguments):
            calls.append(real)
            if len(calls) <= step or has_arrived:
                real(*arguments)
            if len(calls) > step:
                raise CcsyncError("the network is gone")

        return call

    with monkeypatch.context() as patch:
        for name in ("put", "delete"):
            patch.setattr(FolderBackend, name, counted(getattr(FolderBackend, name)))
        passwd(laptop, code=1)
    assert len(titles(laptop, env=WITH_NEW)) == 2
    passwd(laptop)
    new = newcomer()
    assert len(titles(new)) == 2
    new.ccsync("store", "verify", "vault", "--read-data", env=WITH_NEW)


def test_without_any_log_the_earlier_bundles_need_a_yes(laptop, vault, before, newcomer):
    passwd(laptop)
    shutil.rmtree(vault / "log")
    new = newcomer()
    assert "2 bundles" in new.ccsync("store", "verify", "vault", "--rebuild", code=3).err
    assert titles(new) == []
    new.ccsync("store", "verify", "vault", "--rebuild", typed="y\n")
    assert titles(new) == ["from desktop", "from laptop"]
