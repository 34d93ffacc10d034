import json
import re
import tomllib

import pytest

from tests.rigs.hints import words_of
from tests.rigs.homes import hook, settings_of, write_settings
from tests.rigs.sessions import write


def config_of(computer):
    return tomllib.loads(computer.config.read_text())


def with_dropbox(computer, folder):
    folder.mkdir(exist_ok=True)
    write(computer.home / ".dropbox/info.json", json.dumps({"personal": {"path": str(folder)}}))


@pytest.mark.slow
def test_the_first_machine_and_the_next(laptop, desktop, tmp_path):
    kept = laptop.session("kept")
    laptop.session("private", project=laptop.project("clients/acme [1]"))
    write(laptop.claude / "CLAUDE.md", "be brief\n")
    write(laptop.home / ".ssh/config", "Host github.com\nHost box\n  User ana\nHost *.example.com\n")
    desktop.project()
    for each in (laptop, desktop):
        with_dropbox(each, tmp_path / "cloud")
        del each.env["CCSYNC_PASSPHRASE"]

    first = laptop.ccsync("init", typed="\n\nn\n\n7\n1\n")

    assert re.findall(r"(?m)^ +\d  (a new store in Dropbox|the machine \w+|another)", first.err) == [
        *("a new store in Dropbox", "the machine box", "another")
    ]
    assert "Type numbers from 1 to 2" in first.out + first.err and "pushed 1 session" in first.out
    (passphrase,) = re.findall(r"(?m)^  ((?:\w{4}-){4}\w{4})$", first.err)
    assert first.out.splitlines()[-1].strip() == "ccsync init"

    second = desktop.ccsync("init", typed=f"\n{passphrase}\nn\n\n")

    assert "1  the store in Dropbox" in second.err and desktop.sessions().keys() == {kept.id}
    assert (desktop.claude / "CLAUDE.md").read_text() == "be brief\n"
    assert "private" not in desktop.ccsync("list", "backup", "--all").out
    assert desktop.ccsync("service", "status", "--json").json["last_full_push"]


@pytest.mark.slow
def test_yes_asks_nothing_gives_no_consent_and_can_be_run_again(laptop, desktop, tmp_path):
    del laptop.env["CCSYNC_PASSPHRASE"]
    laptop.session("of a project that the desktop lacks")
    write_settings(laptop, hook("notify-send done", "PreCompact") | {"model": "opus"})
    made = laptop.ccsync("init", tmp_path / "my store", "--yes", "--json").json
    assert made["created"] and made["setup"] and not made["code"] and not made["problems"]

    said = desktop.ccsync(*words_of(made["next"])[1:], "--yes", env={"CCSYNC_PASSPHRASE": made["passphrase"]}).out

    assert "waits for your consent" in said and "1 session of projects that are not here" in said
    assert settings_of(desktop)["model"] == "opus" and "PreCompact" not in settings_of(desktop)["hooks"]
    desktop.ccsync("init", "--yes", "--code", "--no-setup")
    desktop.ccsync("init", "--yes")
    (remote,) = config_of(desktop)["remotes"].values()
    assert (remote["url"], remote["code"], remote["setup"]) == (made["url"], True, False)
    assert json.dumps(settings_of(desktop)).count("run-hook") == 5


@pytest.mark.slow
def test_without_set_up_none_is_sent(laptop, desktop, folder_store):
    write(laptop.claude / "CLAUDE.md", "private words\n")
    laptop.session("begin")
    laptop.ccsync("init", "shelf", "--yes", "--no-setup")
    laptop.wait_until_idle()
    desktop.ccsync("pull", "shelf", "--all", "--setup")
    assert desktop.sessions() and not (desktop.claude / "CLAUDE.md").exists()


@pytest.mark.slow
def test_hooks_that_are_disabled_are_a_problem(laptop, folder_store):
    write_settings(laptop, {"disableAllHooks": True})
    assert "disableAllHooks" in laptop.ccsync("init", "--yes", code=3).err


def test_it_guesses_no_store_and_installs_nothing_after_an_error(laptop, desktop, tmp_path):
    assert "--yes" in laptop.refused("init", code=2)
    assert "no store was found" in laptop.refused("init", "--yes")
    with_dropbox(laptop, tmp_path / "cloud")
    for name in ("one", "two"):
        desktop.ccsync("remote", "add", name, tmp_path / "cloud" / name / "ccsync")
    assert "several stores" in laptop.refused("init", "--yes")
    wrong = {"CCSYNC_PASSPHRASE": "another"}
    assert "wrong passphrase" in laptop.refused("init", tmp_path / "cloud/one/ccsync", "--yes", env=wrong)
    assert "no other machine" in laptop.refused("init", "local", "--yes", code=2)
    assert "remotes" not in config_of(laptop)


@pytest.mark.slow
def test_a_second_config_directory_leaves_the_first_its_remote(laptop, tmp_path):
    work = ("--claude-dir", laptop.home / ".claude-work")
    try:
        laptop.ccsync("init", tmp_path / "private", "--yes")
        laptop.ccsync("init", tmp_path / "work", "--yes", *work)
        remotes = [laptop.ccsync("service", "status", "--json", *each).json["remote"] for each in ((), work)]
    finally:
        laptop.ccsync("hooks", "uninstall", *work)
    assert remotes == ["backup", "backup-2"]

    laptop.config.write_text("")
    assert "no longer has the default remote" in laptop.ccsync("hooks", "status", code=3).err


@pytest.mark.slow
def test_after_ctrl_c_in_the_first_sync_nothing_is_sent(laptop, folder_store, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    laptop.session("a client's project")
    monkeypatch.setattr("ccsync.cli.commands.init.first_sync", interrupt)
    assert "stays paused" in laptop.ccsync("init", "shelf", "--yes", code=130).err
    laptop.wait_until_idle()
    assert not list(folder_store.glob("bundles/*"))


@pytest.mark.slow
def test_a_mistyped_passphrase_is_asked_for_again(computer, vault):
    new = computer("new", "nina")
    typed = f"wrong\n{new.env.pop('CCSYNC_PASSPHRASE')} \nn\n\n"
    assert "Try again" in new.ccsync("init", vault, typed=typed).err
