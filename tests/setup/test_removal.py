import shutil

import pytest

from tests.rigs.sessions import write
from tests.rigs.waiting import until


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_the_home_is_as_it_was(laptop, tmp_path):
    laptop.config.unlink()
    write(laptop.claude / "settings.json", '{"model": "opus"}\n')
    laptop.session("begin").with_sidecars()
    before = files_in(laptop.home)
    laptop.ccsync("init", tmp_path / "hub", "--yes")
    laptop.ccsync("search", "begin")
    laptop.wait_until_idle()
    stored = files_in(tmp_path / "hub")
    laptop.ccsync("uninstall", typed="n\n", code=130)
    assert laptop.service

    assert laptop.ccsync("uninstall", "--yes", "--json").json == {"kept": []}

    until(lambda: not laptop.background())
    assert files_in(laptop.home) == before and files_in(tmp_path / "hub") == stored
    assert not [path for path in laptop.home.rglob("*") if "ccsync" in path.name]


@pytest.mark.parametrize("doubt", ["no passphrase", "another passphrase", "no key file", "no store"])
def test_a_key_stays_unless_the_passphrase_opens_the_store(laptop, tmp_path, doubt):
    session, hub = laptop.session("begin"), tmp_path / "hub"
    laptop.ccsync("remote", "add", "hub", hub, "--default")
    laptop.ccsync("push")
    env = {
        "CCSYNC_PASSPHRASE": {"no passphrase": None, "another passphrase": "another"}.get(
            doubt, laptop.env["CCSYNC_PASSPHRASE"]
        )
    }
    if doubt == "no key file":
        shutil.rmtree(hub / "keys")
    elif doubt == "no store":
        hub.rename(tmp_path / "away")

    assert "may be the only key to hub" in " ".join(laptop.ccsync("uninstall", "--yes", env=env).out.split())

    if doubt == "no store":
        (tmp_path / "away").rename(hub)
    assert session.id[:8] in laptop.ccsync("list", "hub", env={"CCSYNC_PASSPHRASE": None}, code=None).out


def test_the_local_store_and_what_was_removed_stay(laptop):
    kept, removed = laptop.session("kept"), laptop.session("removed")
    laptop.ccsync("push", "--all")
    laptop.ccsync("rm", removed.id, "--yes")
    kept.path.unlink()

    staying = laptop.ccsync("uninstall", "--yes", "--json").json["kept"]

    assert [each["reason"].split()[2:4] for each in staying[:2]] == [["the", "store"], ["the", "sessions"]]
    assert laptop.actions("pull", "local", kept.id) == {kept.id: "created"}
    assert 'machine_name = "laptop"' in laptop.config.read_text()


def test_another_config_directory_keeps_its_own(laptop, tmp_path):
    work = ("--claude-dir", laptop.home / ".claude-work")
    laptop.ccsync("remote", "add", "private", tmp_path / "private")
    laptop.ccsync("remote", "add", "work", tmp_path / "work", *work)
    laptop.ccsync("uninstall", "--yes")
    laptop.ccsync("list", "work", *work, env={"CCSYNC_PASSPHRASE": None})
    assert "private" not in laptop.config.read_text()


def test_what_was_left_out_stays_so(laptop, folder_store):
    laptop.config.write_text('exclude = ["~/clients/*"]\n')
    (kept,) = laptop.ccsync("uninstall", "--yes", "--json").json["kept"]
    assert kept["path"] == str(laptop.config) and "clients" in laptop.config.read_text()
