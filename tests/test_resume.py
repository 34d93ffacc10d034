"""Which session `resume` takes, and what it shows. The stories start the real client with it."""

import shutil

import pytest

from tests.rigs.needs import posix_only
from tests.rigs.real_client import ALLOW_TOOLS, history_is_intact, shown
from tests.rigs.sessions import write
from tests.rigs.waiting import until


def test_it_pulls_and_shows_where_the_newest_session_stopped(laptop, desktop, shared):
    laptop.session("something else").say("what now?", "Run the tests.").rename("newest")
    laptop.ccsync("push", "shelf")

    done = desktop.ccsync("resume", "--from", "shelf", code=1, env={"PATH": desktop.home})

    assert all(words in done.out for words in ("newest (on laptop, ", "what now?", "Run the tests."))
    assert "`claude` is not on the PATH" in done.err and len(desktop.sessions()) == 2


def test_it_goes_on_when_the_remote_cannot_be_reached(desktop, shared, folder_store):
    shutil.rmtree(folder_store)
    done = desktop.ccsync("resume", "--from", "shelf", "--json")
    assert "Going on with what is here" in done.err and done.json["session"]["id"] == shared[0].id


def test_outside_a_project_it_offers_a_list(desktop, shared):
    desktop.session("newer")
    desktop.project("elsewhere")
    assert "no session" in desktop.refused("resume")
    done = desktop.ccsync("resume", "--json", typed="2\n", env={"TERM": "dumb"})
    assert f'"id": "{shared[0].id}"' in done.out.partition('"pull"')[0]


@pytest.mark.parametrize(("name", "hint"), [("far", "`ccsync resume --from far`"), ("no such one", "`--from REMOTE`")])
def test_a_name_that_is_not_found_leads_to_from(name, hint, desktop, shared):
    assert hint in desktop.refused("resume", name)
    assert "--from" not in desktop.refused("resume", name, "--from", "shelf")


def test_a_session_that_is_running_is_not_opened_twice(desktop, shared):
    shared[1].running()
    assert "already running" in desktop.ccsync("resume", code=1).err


@pytest.mark.slow
def test_it_starts_in_the_sessions_folder_and_tells_the_model_once(laptop, desktop, client, folder_store):
    laptop.project()
    project = desktop.project()
    session_id, before = client.record_busy_session(laptop)
    laptop.ccsync("push", "shelf")
    desktop.project("elsewhere")

    for _ in range(2):
        arguments = ["--from", "shelf", "--", "-p", "go on", *ALLOW_TOOLS]
        desktop.installed("resume", "auth bug", *arguments, env=client.prepare(desktop))
        assert history_is_intact(before, client.requests[-1])
        told = shown(client.requests[-1])
        assert told.count("moved here from laptop") == 1 and f"{desktop.find(session_id).folder}/tool-results" in told
    assert f'"cwd":"{desktop.cwd}"'.encode() not in desktop.find(session_id).data
    assert desktop.find(session_id).project == str(project)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "started"),
    [
        ("--desktop", ["claude --desktop --resume ID"]),
        ("--vscode", ["code .", "opener vscode://anthropic.claude-code/open?session=ID"]),
    ],
)
def test_other_front_ends_get_their_command(desktop, shared, flag, started):
    posix_only()
    programs = desktop.home / "bin"
    for name, shown_as in (("claude", "claude"), ("code", "code"), ("xdg-open", "opener"), ("open", "opener")):
        write(programs / name, f'#!/bin/sh\necho "{shown_as} $* in $(pwd)" >> ~/started\n').chmod(0o700)
    project = desktop.cwd
    desktop.project("elsewhere")

    desktop.installed("resume", shared[0].id, "--from", "shelf", flag, env={"PATH": programs})

    expected = [f"{line.replace('ID', shared[0].id)} in {project}" for line in started]
    log = desktop.home / "started"
    until(lambda: log.exists() and log.read_text().splitlines() == expected, what=log.read_text)


@pytest.mark.parametrize("arguments", [["--desktop", "--vscode"], ["--vscode", "--", "-p"]])
def test_front_ends_that_cannot_be(desktop, arguments):
    assert "--" in desktop.refused("resume", *arguments, code=2)


def test_a_dry_run_shows_the_turn_that_the_pull_would_bring(laptop, desktop, shared):
    shared[0].say("the newest prompt", "The newest answer.")
    laptop.ccsync("push", "shelf")
    before = desktop.files()
    shown = desktop.ccsync("resume", "--from", "shelf", "-n", "--json").json
    assert (shown["session"]["last_prompt"], shown["machine"]) == ("the newest prompt", "laptop")
    assert shown["last_answer"] == "The newest answer." and desktop.files() == before


def test_a_turn_that_was_typed_here_is_not_put_down_to_the_other_machine(desktop, shared):
    assert "(on laptop, " in desktop.ccsync("resume", "--from", "shelf", "-n").out
    shared[1].say("typed here")
    assert "(on desktop, " in desktop.ccsync("resume", "--from", "shelf", "-n").out
