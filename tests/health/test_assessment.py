"""The answer to "is everything safe?", which every command gives alike."""

import os
import shlex
import shutil
import time
import tomllib
from pathlib import Path

import pytest

from ccsync.model.release import VERSION
from tests.rigs.background import push_in_background
from tests.rigs.homes import settings_of, write_settings
from tests.rigs.needs import posix_only
from tests.rigs.sessions import line, memory, write


@pytest.fixture(autouse=True)
def private_homes(laptop, desktop):
    for each in (laptop, desktop):
        each.claude.mkdir(0o700)


def agreed(computer):
    """Returns the backup and the findings, once all four commands have given the same."""
    status, doctor = (computer.ccsync(name, "--json", code=None) for name in ("status", "doctor"))
    offline = [computer.ccsync(name, "status", "--json", code=None) for name in ("hooks", "service")]
    answers = [(each.json["backup"], each.json.get("findings", each.json.get("problems"))) for each in (status, doctor)]
    answers += [(each.json["backup"], each.json["problems"]) for each in offline]
    answers = [(backup | {"last_contact": None}, findings) for backup, findings in answers]
    assert answers == [answers[0]] * 4
    assert (doctor.code, offline[0].code) == ((1, 3) if answers[0][1] else (0, 0))
    assert status.code == (3 if status.json["problems"] else 0)
    return answers[0]


def checks(computer):
    return [each["check"] for each in agreed(computer)[1]]


@pytest.fixture
def hub(tmp_path, laptop, desktop):
    for each in (laptop, desktop):
        each.ccsync("remote", "add", "hub", tmp_path / "hub", "--no-encrypt", "--default")
    return tmp_path / "hub"


def first_line(done):
    return done.out.splitlines()[0]


def test_the_first_line_is_about_every_project_in_any_folder(laptop, hub):
    old = laptop.session("last week", age_days=7)
    laptop.session("today", project=laptop.project("code/other"))
    laptop.project("empty")
    assert first_line(laptop.ccsync("status")).startswith("Not in hub: work in 2 of 2 sessions, since 7d ago.")
    assert checks(laptop) == ["backup"]

    laptop.ccsync("push", "--all")
    assert first_line(laptop.ccsync("status")) == "All of this machine's work is in hub: 2 sessions."

    old.age = 0
    old.say("one more turn")
    backup, findings = agreed(laptop)
    assert (backup["missing"], backup["is_complete"], findings) == (1, False, [])


def test_it_goes_by_the_first_turn_that_is_missing_though_the_session_is_in_use(laptop, hub):
    session = laptop.session("pushed", age_days=9)
    laptop.ccsync("push")
    laptop.ccsync("status")
    for session.age in (3 * 86_400, 0):
        session.say("never pushed")
    assert "since 3d ago" in laptop.ccsync("hooks", "status", code=3).out
    assert "no backup for 3d" in agreed(laptop)[1][0]["text"]


def test_memory_counts_as_work(laptop, hub):
    laptop.session("begin")
    laptop.ccsync("push")
    os.utime(write(memory(laptop), "a fact\n"), (time.time() - 2 * 86_400,) * 2)
    assert agreed(laptop)[0]["missing_items"] == 1 and checks(laptop) == ["backup"]
    laptop.ccsync("push")
    assert not laptop.ccsync("hooks", "status", "--json").json["backup"]["missing_items"]


def test_what_stays_here_on_purpose_is_no_alarm(laptop, hub):
    laptop.session("private", project=laptop.project("clients/acme"), age_days=20)
    laptop.ccsync("exclude")
    forgotten = laptop.session("forgotten", project=laptop.project(), age_days=20)
    laptop.session(age_days=20).open_and_quit()
    laptop.ccsync("push", "--all")
    laptop.ccsync("store", "forget", "hub", forgotten.id)
    backup, findings = agreed(laptop)
    assert (backup["is_complete"], backup["left_out"], findings) == (True, 2, [])


def test_what_was_just_pulled_is_known_to_be_there(laptop, desktop, hub):
    desktop.project()
    desktop.ccsync("status")
    laptop.session("old", age_days=20)
    laptop.ccsync("push")
    desktop.ccsync("pull")
    assert desktop.ccsync("hooks", "status", "--json").json["backup"]["is_complete"]


def test_the_local_store_counts_until_there_is_another(laptop, tmp_path):
    laptop.session("old", age_days=3)
    assert checks(laptop) == ["backup"]
    laptop.ccsync("hooks", "install", "local")
    laptop.ccsync("push")
    assert checks(laptop) == [] and "local, the store on this disk" in first_line(laptop.ccsync("status"))

    laptop.ccsync("remote", "add", "hub", tmp_path / "hub", "--no-encrypt", "--default")

    backup, hooks = agreed(laptop)[1]
    assert "goes to local" in backup["text"] and backup["fix"] == hooks["fix"] == "ccsync hooks install hub"


def test_another_machine_counts_as_a_backup_on_both_sides(laptop, desktop):
    laptop.session("old", age_days=3)
    desktop.project()
    laptop.ccsync("push", f"dir://{desktop.claude}", "--to", desktop.cwd)
    assert checks(laptop) == checks(desktop) == []


@pytest.mark.parametrize(
    ("stop", "cause"),
    [
        (lambda laptop: write_settings(laptop, settings_of(laptop) | {"disableAllHooks": True}), "disableAllHooks"),
        (lambda laptop: write_settings(laptop, {"model": "opus"}), "no longer in settings.json"),
        (lambda laptop: laptop.ccsync("pause"), "paused"),
        (lambda laptop: None, "not running"),
        (lambda laptop: laptop.ccsync("hooks", "uninstall"), "nothing here pushes by itself"),
    ],
)
def test_the_cause_is_named(laptop, hub, stop, cause):
    laptop.session("old", age_days=2)
    laptop.ccsync("hooks", "install")
    stop(laptop)
    assert cause in agreed(laptop)[1][0]["text"]


def test_offline_it_says_so_once_and_gives_what_it_last_knew(laptop, desktop, hub):
    desktop.session("there")
    desktop.ccsync("push")
    session = laptop.session("here")
    laptop.ccsync("push", "--all")
    laptop.ccsync("hooks", "install")
    hub.rename(hub.with_name("away"))
    push_in_background(laptop, "", session.say("on the train"))

    done = laptop.ccsync("status", code=1)

    assert first_line(done).startswith("hub cannot be used now. As of just now: Not in hub: work in 1 of 1 session")
    assert (done.out + done.err).count("there is no store") == 1 and "desktop" in done.out
    found = laptop.ccsync("status", "--json", code=1).json
    assert found["error"] and [each["name"] for each in found["machines"]] == ["laptop", "desktop"]
    assert not laptop.ccsync("hooks", "status", "--json", code=3).json["backup"]["is_usable"]


def machines(computer):
    return {each["name"]: each for each in computer.ccsync("status", "--json").json["machines"]}


def test_each_machine_has_a_row_until_it_is_retired(laptop, desktop, hub, days_pass):
    session = desktop.session("work")
    desktop.ccsync("push")
    days_pass(20)
    row = machines(laptop)["desktop"]
    assert row["version"] == VERSION and row["last_push"] == row["last_heard"] and checks(laptop) == []

    assert "It knows desktop" in laptop.refused("store", "forget", "hub", "--machine", "desk")
    laptop.ccsync("store", "forget", "hub", "--machine", "desktop")
    assert machines(laptop).keys() == {"laptop"} and session.id[:8] in laptop.ccsync("list", "hub", "--all").out

    session.say("back again")
    desktop.ccsync("push")
    assert "desktop" in machines(laptop)


def test_an_upgrade_names_the_machine_that_it_shuts_out(laptop, tmp_path):
    store = shutil.copytree(Path(__file__).parents[1] / "frozen/format-3/store", tmp_path / "store")
    laptop.config.write_text('machine_name = "upgraded"\n')
    laptop.ccsync("remote", "add", "hub", store, "--default", "--no-encrypt")
    assert checks(laptop) == []
    laptop.session("the first write")
    laptop.ccsync("push")

    findings = agreed(laptop)[1]

    assert findings and all("too old" in each["text"] for each in findings)
    for each in findings:
        laptop.ccsync(*shlex.split(each["fix"].split("`")[1])[1:])
    assert checks(laptop) == []


def test_a_purge_that_has_not_reached_the_store(laptop, hub):
    session = laptop.session("a secret")
    laptop.ccsync("push")
    away = hub.rename(hub.with_name("away"))
    laptop.ccsync("rm", session.id, "--purge", "--yes", code=3)
    assert "purged here" in laptop.ccsync("hooks", "status", code=3).err
    away.rename(hub)
    (finding,) = agreed(laptop)[1]
    laptop.ccsync(*shlex.split(finding["fix"])[1:])
    assert finding["check"] == "purge" and checks(laptop) == []


def test_a_project_that_is_no_repository_says_so_once(laptop, tmp_path):
    laptop.ccsync("remote", "add", "hub", tmp_path / "hub", "--no-encrypt", "--default", "--code")
    laptop.session("begin")
    assert "no git repository" not in laptop.ccsync("status").out
    told = [laptop.ccsync("push") for _ in range(2)]
    assert ["is no git repository" in " ".join((each.out + each.err).split()) for each in told] == [True, False]


def test_the_version_is_that_of_the_package():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    assert project["version"] == VERSION


def test_a_prompt_of_no_session_is_no_work(laptop, hub):
    write(laptop.claude / "history.jsonl", line(display="/exit", timestamp=1, project=str(laptop.project())))
    assert agreed(laptop)[0]["is_complete"]


@pytest.mark.slow
@pytest.mark.parametrize("what", ["the transcript", "its folder", "memory", "a tool result"])
def test_what_cannot_be_read_is_not_said_to_be_safe(what, laptop, hub):
    posix_only()
    session, laptop.obeys_permissions = laptop.session("never pushed"), True
    others = {"memory": write(memory(laptop), "a fact"), "a tool result": write(session.folder / "tool-results/a", "a")}
    path = (others | {"the transcript": session.path, "its folder": session.path.parent})[what]
    path.chmod(0)
    try:
        runs = [laptop.installed(*words, code=None) for words in (["status"], ["doctor"], ["hooks", "status"])]
    finally:
        path.chmod(0o700)
    assert all("cannot be read, and may have no backup" in each.out for each in runs)
    assert [each.code for each in runs[1:]] == [1, 3]


def test_a_store_that_was_wiped(laptop, hub):
    laptop.session("old", age_days=3)
    laptop.ccsync("push")
    for path in hub.glob("*/*"):
        path.unlink()
    assert "--rebuild" in agreed(laptop)[1][0]["fix"]
    laptop.ccsync("store", "verify", "--drill", code=1)
    laptop.ccsync("store", "verify", "--rebuild")
    laptop.ccsync("push", "--all")
    assert checks(laptop) == []
