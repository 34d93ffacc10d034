"""What real config directories hold."""

import os
import shutil
from pathlib import Path

import pytest

from ccsync.model import limits
from tests.rigs.needs import OUTER_ENVIRONMENT, need, need_program, posix_only
from tests.rigs.real_client import shown, text, tool
from tests.rigs.sessions import line, write

ODDITIES = {
    "no final newline": lambda s: s.record("user", "open")[:-1],
    "a torn last line": lambda s: b'{"type":"user","message":{"content":"to',
    "NUL bytes": lambda s: b"\0" * 5000 + b"\n" + s.record("user", "after"),
    "two records on one line": lambda s: line(type="user", uuid="a")[:-1] + line(type="user", uuid="b"),
    "a lone surrogate": lambda s: s.record("user", "X").replace(b'"X"', b'"\\ud83d"'),
    "broken UTF-8": lambda s: s.record("user", "X").replace(b'"X"', b'"\xff\xfe"'),
    "U+2028": lambda s: s.record("user", "a\u2028b\x85c"),
    "CRLF": lambda s: s.record("user", "a")[:-1] + b"\r\n",
    "repeated uuids and a cycle": lambda s: s.record("user", "a", parentUuid="x") * 3,
    "mixed ids": lambda s: s.record("user", "a", sessionId="another"),
    "fields of other types": lambda s: line(type="user", uuid=5, cwd=[1], message=None) + b"[1]\nnull\n",
    "a cwd in a tool's input": lambda s: s.record("assistant", [{"type": "tool_use", "input": {"cwd": "/x"}}]),
    "a 13 MB line": lambda s: s.record("user", "x" * 13_000_000),
}


def as_if_from(source, destination, data):
    old, new = (line(cwd=str(each.cwd))[1:-2] for each in (source, destination))
    return data.replace(new, old)


@pytest.mark.parametrize("oddity", ODDITIES)
def test_it_arrives_intact_and_can_grow(oddity, laptop, desktop, carry):
    session = laptop.session("begin")
    desktop.project()
    for addition in (ODDITIES[oddity](session), b"\n" + session.record("user", "later")):
        session.append(addition)
        carry(laptop, desktop)
        assert as_if_from(laptop, desktop, desktop.find(session.id).data) == session.data
        assert carry(desktop, laptop) == {session.id: "unchanged"}


def test_empty_files_lone_folders_and_odd_folder_names_arrive(laptop, desktop, carry):
    laptop.session("a neighbour")
    empty, lone = laptop.session().append(b""), laptop.session()
    write(lone.folder / "tool-results/kept.txt", "kept")
    misfiled = laptop.session("misfiled", folder="no-cwd-encodes-to-this")
    desktop.project()
    carry(laptop, desktop)
    folder = desktop.find(misfiled.id).path.parent
    assert (folder / empty.path.name).read_bytes() == b""
    assert (folder / lone.id / "tool-results/kept.txt").read_text() == "kept"


def test_a_session_folder_spread_over_projects_is_gathered(laptop, desktop, carry):
    session = laptop.session("begin")
    write(laptop.claude / "projects/-other" / session.id / "tool-results/far.txt", "far")
    carry(laptop, desktop)
    assert (desktop.find(session.id).folder / "tool-results/far.txt").read_text() == "far"


def test_one_bad_session_does_not_stop_the_others(laptop, folder_store):
    good, bad = laptop.session("good"), laptop.session("bad").append(b"x" * (limits.LINE + 2))
    assert laptop.actions("push", "shelf", "--all", code=3) == {good.id: "stored", bad.id: "skipped"}
    assert "more than 64 MiB" in laptop.ccsync("list", code=3).err


def test_links_to_a_key_or_in_a_circle_and_slugs_that_are_paths_are_not_followed(laptop, desktop, carry):
    posix_only()
    session = laptop.session().say("begin", slug="../../private")
    write(laptop.home / "private.md", "not for travel")
    session.folder.mkdir()
    (session.folder / "file").symlink_to(write(laptop.home / ".ssh/work", "a key"))
    (session.folder / "folder").symlink_to(laptop.home)
    assert laptop.ccsync("push", "shelf").out.count("since it is a link to") == 2
    carry(laptop, desktop)
    assert len(desktop.files()) == 1


def test_long_paths_work(laptop, desktop, carry):
    session = laptop.session("begin", project=laptop.home / ("p" * 90))
    deep = "/".join(["d" * 60] * 3) + "/file.txt"
    long_form = "\\\\?\\" if os.name == "nt" else ""
    write(Path(f"{long_form}{session.folder / deep}"), "deep")
    carry(laptop, desktop)
    assert Path(f"{long_form}{desktop.find(session.id).folder / deep}").read_text() == "deep"


@pytest.mark.slow
@pytest.mark.parametrize("release", ["c1", "c2"])
def test_sessions_of_clients_1_and_2_move(release, laptop, desktop, carry, client):
    installed = OUTER_ENVIRONMENT.get("CCSYNC_TEST_OLD_CLIENTS")
    need(installed, "the old clients, which .ci/run installs")
    client.command = [need_program("node"), Path(installed) / "node_modules" / release / "cli.js"]
    laptop.project()
    desktop.project()
    subagent = tool("Task", description="look", prompt="look around", subagent_type="general-purpose")
    client.say(laptop, "an early prompt", replies=[[subagent]] * 3 + [[text("done")]])
    recorded = sorted(path.name for path in laptop.claude.glob("projects/*/*.jsonl"))

    carry(laptop, desktop)
    shutil.rmtree(laptop.home)

    assert sorted(path.name for path in desktop.claude.glob("projects/*/*.jsonl")) == recorded
    client.say(desktop, "go on", "--continue")
    assert any("an early prompt" in shown(request) for request in client.requests)
