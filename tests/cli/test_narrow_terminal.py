"""What a terminal of 80 columns shows, and that a pipe still gets whole lines."""

import contextlib
import os
import subprocess

import pytest

from ccsync.cli.tables import Located, lined_up, shortened
from ccsync.cli.wrapping import UNLIMITED, command_lines, wrapped
from tests.rigs.needs import posix_only

LONG_FOLDER = "code/clients/a-customer-with-a-long-name/payments-service"


def on_terminal(computer, *arguments):
    """The lines that the installed command writes to a terminal of 80 columns."""
    posix_only()
    import pty
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    process = computer.start(*arguments, stdout=theirs, stderr=theirs, env={"NO_COLOR": "1"})
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # how Linux says that the other end has closed
        while data := os.read(ours, 4096):
            shown += data
    process.wait()
    os.close(ours)
    return shown.decode().splitlines()


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("Keep the well-known passphrase safe", ["Keep the well-known", "  passphrase safe"]),
        ("Run `ccsync store passwd`, then go on.", ["Run", "  `ccsync store passwd`,", "  then go on."]),
        ("Next: ccsync pull 'two  spaces' --all", ["Next:", "  ccsync pull 'two  spaces' --all"]),
        ("git ignores these, so they stay.", ["git ignores these,", "  so they stay."]),
        ("in /a/path/that/is/longer/than/the/line now", ["in", "  /a/path/that/is/longer/than/the/line", "  now"]),
        ("日本語日本語 日本語日本語", ["日本語日本語", "  日本語日本語"]),
        ("one ` mark is no command at all", ["one ` mark is no", "  command at all"]),
        ("", [""]),
    ],
)
def test_lines_break_between_words_and_never_in_a_command(text, lines):
    assert wrapped(text, 20, indent="  ") == lines
    assert wrapped(text, UNLIMITED) == [text]


def test_a_resume_line_in_two_halves_can_be_pasted(tmp_path):
    posix_only()
    (tmp_path / "a && b").mkdir()
    lines = command_lines(f"cd '{tmp_path}/a && b' && claude --resume 1234", 20, "  ")
    script = "\n".join(['claude() { echo "$* in ${PWD##*/}"; }', *lines])
    assert len(lines) == 2
    assert subprocess.check_output(["sh", "-c", script], text=True) == "--resume 1234 in a && b\n"


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        (Located("code on main", "/srv/clients/acme/payments"), "code on main, .../acme/payments"),
        (Located("code on a-branch-with-a-long-name", "/srv/acme/payments"), "code on a-branch-.., .../payments"),
        (Located("https://example.com/team/payments.git", "/srv/payments"), ".../payments.git, /srv/payments"),
        (Located("memory", r"C:\Users\ana\clients\acme\payments"), r"memory, ...\clients\acme\payments"),
        ("Migrate the billing tables to the new schema (from laptop)", "Migrate the billi.. (from laptop)"),
    ],
)
def test_a_cell_keeps_its_useful_end(cell, shown):
    assert lined_up([[cell]], cut=[0], room=33) == [shown]


def test_a_path_leaves_its_spare_room_to_the_title():
    rows = [["Migrate the billing tables", "/srv/a-customer-with-a-long-name/app"]]
    assert lined_up(rows, cut=[0], paths=1, room=35) == ["Migrate the billing tables  .../app"]
    assert shortened("日本語日本語", 8) == "日本語.."


def test_a_skip_is_wrapped_on_a_terminal_and_whole_in_a_pipe(laptop, desktop, folder_store):
    session = laptop.session("begin", project=laptop.project(LONG_FOLDER))
    session.rename("a title that is long enough to fill a line")
    desktop.project(LONG_FOLDER)
    laptop.ccsync("push", "shelf")
    desktop.ccsync("pull", "shelf")
    session.say("more")
    laptop.ccsync("push", "shelf")
    desktop.find(session.id).running()

    first = f'skipped {session.id[:8]} "a title that is long enough to fill a ..": it is running on'
    hint = "hint: Quit Claude Code there, then run the command again."
    assert on_terminal(desktop, "pull", "shelf")[-3:] == [first, "  desktop", hint]
    assert desktop.installed("pull", "shelf", code=3).err.splitlines() == [f"{first} desktop", hint]


def test_status_shows_the_end_of_a_folder(laptop, folder_store):
    session = laptop.session("begin", project=laptop.project(LONG_FOLDER))
    (session.path.parent / "memory").mkdir()
    (session.path.parent / "memory/MEMORY.md").write_text("- one")
    row = "          memory, .../a-customer-with-a-long-name/payments-service  only-here"
    assert row in on_terminal(laptop, "status", "shelf")
    assert f"memory, {laptop.cwd}" in laptop.ccsync("status", "shelf", "-v").out


def test_rows_that_differ_only_at_their_ends_can_be_told_apart():
    rows = [
        [f"Investigate the flaky login test on {where}", f"feature/PLAT-12{number}"]
        for number, where in enumerate(["Linux", "macOS"])
    ]
    assert lined_up(rows, cut=[0, 1], room=38) == [
        "Investigate..st on Linux  featu..T-120",
        "Investigate..st on macOS  featu..T-121",
    ]


def test_the_word_error_stays_beside_a_path_that_fits_no_line():
    assert wrapped("error: /a/path/longer/than/the/line is gone", 20) == [
        "error: /a/path/longer/than/the/line",
        "is gone",
    ]
