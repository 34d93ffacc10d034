"""A stopped backup reaches the user once, with the fix, and again when it works."""

import contextlib
import os
import time

import pytest

from ccsync.service import alarms, drills, monitor, notices
from tests.rigs.background import worker_of
from tests.rigs.homes import settings_of, write_settings
from tests.rigs.needs import posix_only
from tests.rigs.sessions import write
from tests.rigs.stores import DAMAGE, added_by
from tests.rigs.waiting import until
from tests.service.scenes import fire


@pytest.fixture
def on_desktop(monkeypatch):
    shown = []
    monkeypatch.setattr(notices, "_on_desktop", shown.append)
    return shown


@pytest.fixture
def worker(folder_store, on_desktop, monkeypatch):
    monkeypatch.setattr(monitor, "_SETTLED_SECONDS", 0)
    with contextlib.ExitStack() as stack:

        def worker(computer):
            computer.ccsync("hooks", "install", "shelf")
            return stack.enter_context(worker_of(computer))

        yield worker


def test_here_on_the_desktop_and_on_the_other_machine(laptop, desktop, worker, on_desktop, days_pass):
    laptop.session("begin")
    here, there, settings = worker(laptop), worker(desktop), settings_of(laptop)
    assert here() == there() == []

    write_settings(laptop, settings | {"disableAllHooks": True})
    (told,) = here()
    assert "Take disableAllHooks out" in told and on_desktop == [told]
    days_pass(0.1)
    (heard,) = there()
    assert heard.startswith("the backup of laptop") and "Take disableAllHooks out" in heard
    days_pass(0.1)
    assert here() == there() == []

    write_settings(laptop, settings)
    assert here() == ["the backup works again."]
    days_pass(0.1)
    assert there() == ["the backup of laptop works again."]


def test_a_laptop_that_was_closed_for_days_is_no_alarm(laptop, desktop, worker, on_desktop, days_pass):
    session = laptop.session("begin")
    here, there = worker(laptop), worker(desktop)
    here()
    session.say("just before the lid was closed")
    days_pass(5)
    assert there() == here() == on_desktop == []
    assert "just before" in desktop.ccsync("list", "shelf", "--all", "--json").out


def test_a_pause_that_was_forgotten(laptop, desktop, worker, days_pass):
    session, work = laptop.session("begin"), worker(laptop)
    work()
    laptop.ccsync("pause")
    session.say("never pushed")
    assert work() == []
    days_pass(1.1)
    (told,) = work()
    assert "ccsync pause --off" in told and "is paused" in desktop.ccsync("status", "shelf").err
    laptop.ccsync("pause", "--off")
    days_pass(0.1)
    assert work() == ["the backup has caught up."]


def test_a_config_file_that_is_broken(laptop, worker):
    work, sound = worker(laptop), laptop.config.read_text()
    work()
    laptop.configure("oops")
    assert any("nothing is pushed" in each and "ccsync.toml" in each for each in work())
    laptop.config.write_text(sound)
    assert "the config file can be read again, and the backup goes on." in work()


def test_a_lost_bundle_is_sent_again_without_a_word(laptop, desktop, worker, folder_store, days_pass):
    session, work = laptop.session("begin"), worker(laptop)
    for bundle in added_by(work, folder_store):
        bundle.unlink()
    days_pass(0.1)
    assert work() == []
    assert desktop.actions("pull", "shelf", "--all") == {session.id: "created"}


def test_what_may_pass_is_given_time(laptop, worker, folder_store, monkeypatch, days_pass):
    work = worker(laptop)
    work()
    write(folder_store / "log" / ("0" * 32), "half of an entry")
    days_pass(0.1)
    assert not [each for each in work() if "store verify shelf`" in each]
    monkeypatch.setattr(alarms, "PATIENCE_SECONDS", 0)
    days_pass(0.1)
    assert [each for each in work() if "store verify shelf`" in each]


def test_it_is_heard_from_while_nothing_is_done(laptop, desktop, worker, days_pass):
    def last_heard():
        return desktop.ccsync("status", "shelf", "--json").json["machines"][1]["last_heard"]

    work = worker(laptop)
    work()
    first = last_heard()
    days_pass(0.1)
    work()
    assert last_heard() == first
    days_pass(0.2)
    work()
    assert last_heard() > first


@pytest.mark.slow
def test_the_drill_runs_when_it_is_due(laptop, worker, folder_store, monkeypatch, days_pass):
    monkeypatch.setattr(drills, "_FIRST_SECONDS", 0)
    laptop.session("begin")
    work = worker(laptop)
    for bundle in added_by(work, folder_store):
        DAMAGE["flipped"](bundle)
    days_pass(0.1)
    work()
    drill = until(lambda: laptop.ccsync("hooks", "status", "--json", code=None).json["last_drill"])
    assert "begin" in drill["mended"] and not drill["problems"]


@pytest.mark.slow
def test_the_real_service_waits_for_a_new_passphrase_and_says_so(laptop, desktop, vault):
    posix_only()
    script = f'#!/bin/sh\nprintf "%s\\n" "$*" >>{desktop.home}/shown\n'
    for name in ("notify-send", "osascript"):
        write(desktop.home / "bin" / name, script).chmod(0o755)
    desktop.env["PATH"] = f"{desktop.home}/bin{os.pathsep}{desktop.env['PATH']}"
    session = desktop.session("begin")
    desktop.ccsync("init", "vault", "--yes")
    desktop.wait_until_idle()

    laptop.ccsync("store", "passwd", "vault", env={"CCSYNC_NEW_PASSPHRASE": "new"})

    until(lambda: (desktop.home / "shown").exists())
    assert "has a new passphrase" in fire(desktop, "SessionStart", session)["systemMessage"]
    session.say("meanwhile")
    time.sleep(1)
    desktop.ccsync("status", env={"CCSYNC_PASSPHRASE": "new"})
    until(lambda: "meanwhile" in laptop.ccsync("list", "vault", "--all", "--json", code=None).out)
    until(lambda: "works again" in (desktop.home / "shown").read_text())
