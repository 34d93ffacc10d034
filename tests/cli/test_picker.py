"""`resume --pick`, in a terminal of 80 by 24."""

import pytest

from tests.rigs.computer import INSTALLED
from tests.rigs.waiting import until


@pytest.fixture
def picker(desktop, window):
    def picker(*arguments):
        terminal = window(desktop, "resume", "--pick", "--from", "shelf", *arguments, command=INSTALLED, size=(80, 24))
        terminal.wait_for("Enter resumes")
        return terminal

    return picker


def chosen(terminal):
    return next((line for line in terminal.lines if line.startswith(">")), "")


@pytest.mark.slow
def test_a_word_of_an_answer_leads_to_the_resumed_session(laptop, desktop, folder_store, client, picker):
    laptop.project()
    session_id, _ = client.record_busy_session(laptop)
    laptop.session("newer 古い \x1b]0;x\x07 " + "long " * 50)
    laptop.ccsync("push", "shelf")
    desktop.project()
    for number in range(30):
        desktop.session(f"own {number}")
    terminal = picker()
    terminal.wait_for("32 sessions in this project")

    terminal.type("subagent's an")
    terminal.wait_for("the subagent's answer")
    assert "auth bug" in chosen(terminal) and "laptop" in chosen(terminal) and "own 2" not in terminal.screen
    terminal.press("Enter")

    terminal.wait_for("all done")
    assert terminal.session_id == session_id and len(desktop.sessions()) == 31


@pytest.mark.slow
def test_keys_scope_and_preview(laptop, desktop, folder_store, picker):
    laptop.session("far away", project=laptop.home / "other")
    laptop.ccsync("push", "shelf", "--all")
    for number in range(30):
        desktop.session().say(f"own {number}", f"answer {number}")
    before, terminal = desktop.files(), picker()
    assert "own 29" in chosen(terminal) and "answer 29" in terminal.screen and len(terminal.lines) == 24
    for key in ("NPage", "NPage", "Down", "Down", "Up"):
        terminal.press(key)
    until(lambda: "own 8 " in chosen(terminal) and "answer 8" in terminal.screen, what=lambda: terminal.screen)
    terminal.type("far")
    terminal.wait_for("Nothing matches in this project")
    terminal.press("Tab")
    until(lambda: "far away" in chosen(terminal))
    terminal.press("Escape")
    terminal.wait_for("ENDED 130")
    assert desktop.files() == before


@pytest.mark.slow
def test_the_older_half_of_a_fork_can_be_picked(laptop, desktop, shared, picker):
    shared[0].say("more", "about apples")
    laptop.ccsync("push", "shelf")
    shared[1].say("other", "about pears")
    terminal = picker("--json")
    terminal.type("apples")
    terminal.press("Enter")
    terminal.wait_for("ENDED 0")
    assert [each.prompts[-1] for each in desktop.sessions().values()].count("more") == 1
    assert "about apples" in " ".join(terminal.history.split())


def test_it_starts_with_what_was_typed_and_says_that_the_remote_is_away(desktop, folder_store, picker):
    desktop.session().say("begin", "a stale mutex")
    folder_store.rename(folder_store.with_name("away"))
    terminal = picker("stale mu")
    terminal.wait_for("Claude a stale mutex")
    assert "there is no store at shelf" in terminal.screen
