"""`show` has what the client would resume, and nothing that a terminal or a Markdown viewer would act on."""

import json
import random
import re
import string
import time

import pytest
from markdown_it import MarkdownIt

from tests.rigs.computer import INSTALLED
from tests.rigs.real_client import shown, text, tool
from tests.rigs.sessions import line, new_id, write
from tests.rigs.waiting import until


def messages(computer, *arguments):
    return computer.ccsync("show", "--json", *arguments).json["messages"]


def prompts(computer, *arguments):
    return [each["text"] for each in messages(computer, *arguments) if each["role"] == "user"]


# `b<a` is a turn that follows a. `@b` is the client's mark of where it stood, and `@b!` that of a /rewind.
TREES = ["a b<a c<a", "a b<a @b c<a", "a b<a @a", "a b<a @a!", "a b<a @a! c<a", "a b<a c<z", "a b<a c<a @z", "a b<a c"]


@pytest.mark.parametrize("tree", TREES)
def test_the_branch_is_the_one_that_the_client_resumes(tree, laptop, client):
    session, ids = laptop.session(), {}
    for word in tree.split():
        if word.startswith("@"):
            session.append(line(type="last-prompt", leafUuid=ids.get(word[1], new_id()), explicit="!" in word))
            continue
        asked = session.record("user", f"P_{word[0]}_", parentUuid=ids.get(word[2], new_id()) if word[1:] else None)
        answer = json.loads(session.record("assistant", [text("ok")], parentUuid=json.loads(asked)["uuid"]))
        answer["message"] |= {"id": f"msg_{word[0]}", "model": "claude-x"}
        ids[word[0]] = answer["uuid"]
        session.append(asked + line(**answer))
    ours = prompts(laptop, session.id)
    assert ours == re.findall(r"P_\w_", shown(client.say(laptop, "go on", "--resume", session.id)))


@pytest.mark.slow
def test_a_real_session_with_parallel_calls_a_queued_prompt_and_a_compaction(laptop, window):
    notes = str(write(laptop.project() / "notes.txt", "the file's text"))
    write(laptop.claude / "commands/check.md", "BOILERPLATE $ARGUMENTS")
    terminal = window(laptop)
    terminal.say("/check the auth", "checked")

    def late():
        terminal.send("typed meanwhile")
        time.sleep(1)
        return [tool("Read", file_path=notes), tool("Read", file_path=f"{notes}.absent")]

    terminal.client.script([late, [text("both read")], *[[text("THE SUMMARY")]] * 2])
    terminal.send("read them")
    terminal.wait_for("both read")
    terminal.wait_until("idle")
    # The client writes its transcript a moment after it shows a turn.
    until(lambda: laptop.ccsync("list", "--json").json["sessions"][0]["last_prompt"] == "typed meanwhile")
    terminal.send("/compact")
    terminal.wait_for("Compacted")
    terminal.say("afterwards", "the end")
    terminal.quit()

    assert prompts(laptop) == ["/check the auth", "read them", "typed meanwhile", "afterwards"]
    calls = [(each["failed"], each["output"][:17]) for each in messages(laptop, "--tools") if each["role"] == "tool"]
    assert calls[:2] == [(False, "1\tthe file's text"), (True, "File does not exi")]
    out = laptop.ccsync("show").out
    assert out.index("both read") < out.index("Compacted") < out.index("afterwards") and "> Read: " in out
    assert not any(word in out for word in ("BOILERPLATE", "file's text", "THE SUMMARY", "<"))
    assert "THE SUMMARY" in laptop.ccsync("show", "--tools").out
    assert prompts(laptop, "--last", "1") == ["afterwards"]


def test_a_time_cuts_a_session_that_has_no_versions(laptop):
    session = laptop.session("long ago", age_days=10)
    session.age = 0
    session.say("today")
    assert prompts(laptop, "--at", "5d") == ["long ago"]
    assert "had not begun" in laptop.refused("show", "--at", "20d")


def test_what_is_not_shown_is_named_and_a_cycle_ends(laptop):
    session = laptop.session("dropped")
    first, second = new_id(), new_id()
    session.append(
        b"{broken\n"
        + session.record("user", "one", parentUuid=second).replace(b'"uuid":"', b'"uuid":"%b","x":"' % first.encode())
    )
    session.append(line(type="user", message={"content": "two"}, uuid=second, parentUuid=first))
    out = laptop.ccsync("show").out
    assert "1 prompt that the session went back from" in out and "1 line that cannot be read" in out
    assert prompts(laptop) == ["one", "two"]


@pytest.mark.parametrize("options", [[], ["--tools"]])
def test_no_control_character_gets_out(options, laptop):
    nasty = "a\x1b]0;title\x07b\x1bc\x9b2J\r\x08\u202e"
    laptop.session().say(nasty, nasty).use(nasty, nasty, command=nasty).rename(nasty)
    assert not set(laptop.ccsync("show", *options).out) & set("\x1b\x07\x9b\r\x08\u202e")


def test_markdown_masks_secrets_also_where_a_line_is_cut(laptop, tmp_path):
    typed, run, printed = ("ghp_" + "".join(random.choices(string.ascii_letters + string.digits, k=36)) for _ in "123")
    session = laptop.session(f"{'x' * 60} {typed}").use("Bash", f"token:\n{printed}", command=f"{'y' * 100} {run}")
    before = session.data
    for options in ([], ["--tools"]):
        done = laptop.ccsync("show", "-o", tmp_path / "out.md", "--json", *options)
        written = (tmp_path / "out.md").read_text(encoding="utf-8")
        assert "ghp" not in written and done.json["masked"] == 2 + len(options) and "masked" in written
    assert session.data == before
    laptop.refused("show", "-o", session.path, code=2)


def test_markdown_keeps_formatting_and_brings_no_html_or_image(laptop, tmp_path):
    nasty = (
        "<script>x</script> ![i](http://127.0.0.1/i) ` stray\n<img src=x> `\n\na|b\n-|-\n`x|<b>`|y\n\n- a\n  ```\n<u>"
    )
    session = laptop.session().say(f"# typed\n{nasty}", f"**bold** `a < b` {nasty}").rename(nasty)
    session.use("<i>`", f"````\n{nasty}", command=f"`` {nasty}").say("last", "bye")
    for options in ([], ["--tools"]):
        laptop.ccsync("show", "-o", tmp_path / "out.md", *options)
        html = MarkdownIt().enable("table").render((tmp_path / "out.md").read_text(encoding="utf-8"))
        assert not re.search("<(script|img|b|u|i)[ >]", html) and html.count("<h1>") == 1 and html.count("<h2>") == 4
        assert "<strong>bold</strong> <code>a &lt; b</code>" in html


def test_a_long_one_goes_to_the_pager(laptop, window):
    session = laptop.session()
    for number in range(40):
        session.say(f"prompt {number}", "ok")
    terminal = window(laptop, "show", command=INSTALLED, env={"PAGER": "tail -n 6"}, size=(80, 24))
    terminal.wait_for("ENDED 0")
    assert "prompt 39" in terminal.screen and "prompt 38" not in terminal.screen
