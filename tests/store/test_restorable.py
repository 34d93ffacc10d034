"""Whatever a home holds, it restores or is named. The homes are made from a seed."""

import json
import os
import random
import sys
import time

import pytest
from msgspec.structs import replace

from ccsync.bundle import format
from ccsync.store import deltas
from tests.rigs.needs import posix_only
from tests.rigs.sessions import line, write

DAY = 86_400
TIMES = [-2_000_000_000, -3600, -0.5, 0, 1.5, 2**31 - 1, 2**31, 2**32 + 7, 2**33, time.time() + 400 * DAY]
NAMES = [
    *("plain", "a b", " lead", "trail ", "dot.", ".hidden", "-rf", "$(x)", "*?[a]", "a:b", "a\\b", "a\nb", "a\x1b[31m"),
    *("é", "e\u0301x", "雪", "🙂", "CON", "x" * 250, "out.txt@3", "out.txt", "..x", "nested.jsonl", "deep/er/still"),
    *(["\udcff"] if sys.platform == "linux" else []),
]
CWDS = ["", "relative", "/", "/a/../b", "C:\\x", "/nul\0", "/\ud800", "/" + "long" * 2000]
STAMPS = ["", "soon", "0001-01-01T00:00:00Z", "1969-12-31T23:00:00Z", "9999-12-31T23:59:59Z", 5, None]


def odd_line(rng, session):
    fields = {"type": "user", "uuid": f"{rng.random()}", "message": {"role": "user", "content": "odd"}}
    choices = [
        fields | {"timestamp": rng.choice(STAMPS)},
        fields | {"cwd": rng.choice(CWDS)},
        fields | {"gitBranch": rng.choice(CWDS), "slug": rng.choice(NAMES + CWDS)},
        fields | {"sessionId": rng.choice(NAMES), "permissionMode": rng.choice(NAMES)},
        {"type": "custom-title", "customTitle": rng.choice(NAMES + CWDS), "sessionId": session.id},
        {"type": "ai-title", "aiTitle": rng.choice(NAMES + CWDS)},
    ]
    return json.dumps(rng.choice(choices)).encode() + b"\n"


def fill(computer, rng, sessions):
    """Adds odd files and lines. Returns a mark for each, with the name by which a report would have to give it."""
    marks = {}
    for session in sessions:
        mark = f"MARK{rng.getrandbits(64)}"
        session.say(mark).append(b"".join(odd_line(rng, session) for _ in range(3)))
        marks[mark] = session.id
        os.utime(session.path, (rng.choice(TIMES),) * 2)
        folders = [session.folder / "tool-results", session.folder, session.path.parent / "memory"]
        folders += [computer.claude / top for top in (f"file-history/{session.id}", f"tasks/{session.id}", "rules")]
        for _ in range(8):
            mark, path = f"MARK{rng.getrandbits(64)}", rng.choice(folders) / rng.choice(NAMES)
            write(path, (path.read_bytes() if path.exists() else b"") + f"{mark}\n".encode())
            os.utime(path, (rng.choice(TIMES),) * 2)
            marks[mark] = str(path)
    return marks


def check_each_restores_or_is_named(marks, results, destination):
    arrived = b"".join(destination.files().values())
    items = [item for result in results for item in result["items"] if item["action"] in ("failed", "skipped")]
    told = " ".join(f"{item['id']} {item['reason']}" for item in items)
    lost = [name for mark, name in marks.items() if mark.encode() not in arrived]
    assert [name for name in lost if name not in told] == [], ascii(told)
    assert len(lost) < len(marks) / 4


@pytest.mark.parametrize("seed", range(6))
def test_through_a_store(seed, laptop, desktop, folder_store):
    posix_only()
    rng, sessions, marks = random.Random(seed), [laptop.session("begin") for _ in range(3)], {}
    for _ in range(3):
        marks |= fill(laptop, rng, sessions)
        pushed = laptop.ccsync("push", "shelf", "--all", "--setup", "--json", code=None).json
    laptop.ccsync("store", "verify", "shelf", "--read-data")
    pulled = desktop.ccsync("pull", "shelf", "--all", "--setup", "--json").json
    check_each_restores_or_is_named(marks, [pushed, pulled], desktop)


@pytest.mark.parametrize("seed", range(3))
def test_through_a_bundle(seed, laptop, desktop):
    posix_only()
    marks = fill(laptop, random.Random(seed), [laptop.session("begin") for _ in range(4)])
    options = ("--all", "--setup", "--json")
    packed = laptop.ccsync("pack", "-o", desktop.home / "b", "--allow-secrets", *options, code=None).json
    check_each_restores_or_is_named(marks, [packed, desktop.ccsync("unpack", "~/b", *options).json], desktop)


@pytest.mark.parametrize("way", ["push", "pull"])
def test_over_ssh(way, laptop, desktop, connect):
    runner, other = (laptop, desktop) if way == "push" else (desktop, laptop)
    connect(runner, other)
    rng, sessions, marks = random.Random(way), [laptop.session("begin") for _ in range(3)], {}
    for _ in range(2):
        marks |= fill(laptop, rng, sessions)
        result = runner.ccsync(way, other.name, "--all", "--setup", "--json", code=None).json
    check_each_restores_or_is_named(marks, [result], desktop)


def test_a_file_that_is_named_like_the_end_of_another(laptop, desktop, carry):
    session = laptop.session("begin")
    write(session.folder / "out.txt", "one")
    carry(laptop, desktop)
    write(session.say("more").folder / "out.txt", "one two")
    write(session.folder / "out.txt@3", "another file")
    carry(laptop, desktop)
    folder = desktop.find(session.id).folder
    assert [path.read_text() for path in sorted(folder.iterdir())] == ["one two", "another file"]


def test_what_a_reader_would_refuse_is_not_logged(laptop, desktop, carry, monkeypatch):
    session, real = laptop.session("begin"), format.check
    carry(laptop, desktop)

    def stricter(entry, kinds):
        if "session/new" in entry.item.files:
            raise format.BadBundle("has a file that this reader refuses")
        real(entry, kinds)

    monkeypatch.setattr(format, "check", stricter)
    write(session.folder / "new", "x")
    other = laptop.session("another")
    done = laptop.ccsync("push", "shelf", "--json", code=None)
    assert {item["id"]: item["action"] for item in done.json["items"]} == {session.id: "failed", other.id: "stored"}
    assert done.code and "could not be read back" in done.out
    desktop.ccsync("store", "verify", "shelf", "--read-data")


def test_a_version_that_cannot_be_read_hides_nothing_and_is_replaced(laptop, desktop, folder_store, monkeypatch):
    session = laptop.session("begin")
    laptop.ccsync("push", "shelf")

    def unchecked(item, kinds, *more):
        files = {name: replace(file, sha256="no hash") for name, file in item.files.items()}
        entry = format.entry_for(item, *more)
        return replace(entry, json=format.entry_for(replace(item, files=files), *more).json)

    session.say("more")
    with monkeypatch.context() as patch:
        patch.setattr(deltas, "readable_entry", unchecked)
        laptop.ccsync("push", "shelf")
    laptop.lose_ccsync_state()
    assert "bundles/" in desktop.ccsync("store", "verify", "shelf", code=1).err
    assert "pgrade" not in desktop.ccsync("pull", "shelf", "--all", code=None).err
    assert desktop.find(session.id).prompts == ["begin"]

    laptop.ccsync("push", "shelf", code=None)
    desktop.ccsync("store", "verify", "shelf", "--read-data")
    desktop.ccsync("pull", "shelf", "--all")
    assert desktop.find(session.id).prompts == ["begin", "more"]


def test_a_session_that_is_dated_before_1970_is_not_taken_for_too_old(laptop, desktop, folder_store, days_pass):
    session = laptop.session("begin").append(line(type="user", uuid="last", timestamp="1969-01-01T00:00:00Z"))
    undated = laptop.session().append(line(type="user", uuid="only", cwd=str(laptop.cwd), message={"content": "hello"}))
    os.utime(undated.path, (-3600, -3600))
    laptop.ccsync("push", "shelf")
    for _ in range(2):
        laptop.ccsync("store", "prune", "shelf")
        days_pass(15)
    assert desktop.actions("pull", "shelf", "--all") == {session.id: "created", undated.id: "created"}


def test_a_turn_is_not_built_on_an_object_that_is_lost(laptop, desktop, folder_store):
    session = laptop.session("begin")
    laptop.ccsync("push", "shelf")
    next(folder_store.glob("bundles/*")).unlink()
    session.say("more")
    laptop.ccsync("push", "shelf")
    desktop.ccsync("pull", "shelf", "--all")
    assert desktop.find(session.id).prompts == ["begin", "more"]


def test_a_plan_that_was_edited_with_no_new_turn_is_backed_up(laptop, desktop, folder_store):
    session = laptop.session("begin").with_sidecars()
    laptop.ccsync("push", "shelf")
    plan = write(laptop.claude / f"plans/plan-{session.id[:8]}.md", "# Edited by hand\n")
    os.utime(plan, (time.time() + 5,) * 2)
    assert [laptop.actions("push", "shelf")[session.id] for _ in range(2)] == ["stored", "unchanged"]
    desktop.ccsync("pull", "shelf", "--all")
    assert desktop.files()[f"plans/{plan.name}"] == b"# Edited by hand\n"
