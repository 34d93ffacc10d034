"""Titles and last prompts are what the user typed."""

import pytest

from ccsync.claude.scanner import resume_offset, scan, scan_further
from ccsync.model.outline import Outline
from tests.rigs.real_client import text
from tests.rigs.sessions import line, new_id, records

OPENED = "<ide_opened_file>The user opened a.py.</ide_opened_file>"


def row(computer):
    (found,) = computer.ccsync("list", "--json").json["sessions"]
    return found["title"], found["last_prompt"]


@pytest.mark.parametrize(
    ("content", "typed"),
    [
        ([text(OPENED), text("fix it")], "fix it"),
        (f"<system-reminder>{'x' * 5000}</system-reminder>\n{OPENED}fix it", "fix it"),
        ("<command-message>r</command-message>\n<command-name>/r</command-name><command-args>a</command-args>", "/r a"),
        ("<bash-input>make</bash-input>", "!make"),
        ('<pasted_content id="1a2b">\na log\n</pasted_content id="1a2b">\nwhy?', "why?"),
        ('\n<pasted_content id="1a2b">\na log\n</pasted_content id="1a2b">\n', "a log"),
        ("<div>is</div> not centred", "<div>is</div> not centred"),
        ("what is <system-reminder> for?", "what is <system-reminder> for?"),
    ],
)
def test_tags(content, typed, laptop):
    session = laptop.session(OPENED, content, "<bash-stdout>ok</bash-stdout>", "[Request interrupted by user]")
    session.say("<task-notification>done</task-notification>").say("a subagent's brief", isSidechain=True)
    assert row(laptop) == (typed, typed)


@pytest.mark.parametrize("stands_first", [False, True])
def test_only_its_own_summary_is_a_title(stands_first, laptop):
    session = laptop.session("begin")
    turns, other = session.data, line(type="summary", summary="another's", leafUuid=new_id())
    session.path.write_bytes(other + turns + other)
    assert row(laptop)[0] == "begin"
    own = line(type="summary", summary="its own", leafUuid=records(turns)[1]["uuid"])
    session.path.write_bytes((own + turns if stands_first else turns + own) + other)
    assert row(laptop)[0] == "its own"


def test_tags_that_an_earlier_release_stored_are_passed_over():
    outline = Outline(prompts=f"{OPENED}\n<bash-input>make</bash-input>\nnext\n<task-notification> cut sh\n")
    assert (outline.title, outline.last_prompt) == ("!make", "next")


def test_an_unanswered_prompt_has_no_answer(laptop):
    session = laptop.session("begin").stop_in_mid_turn("and now?").fill()
    assert laptop.ccsync("resume", session.id, "--json").json["last_answer"] == ""


def test_reading_on_gives_the_same_prompts_as_reading_all(laptop):
    queued = line(type="attachment", attachment={"type": "queued_command", "prompt": "meanwhile"})
    lines = laptop.session("begin").append(queued).use("Bash").say("next").data.splitlines(keepends=True)
    whole = scan(lines, "").outline
    assert whole.prompts == "begin\nmeanwhile\nnext\n"
    for count in range(1, len(lines)):
        known = scan(lines[:count], "").outline
        assert scan_further(known, [b"".join(lines)[resume_offset(known) :]], "", whole_lines=False).outline == whole
