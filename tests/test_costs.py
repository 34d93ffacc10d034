"""What everyday commands cost, in counts. `benchmarks/` has the times, and `store/test_requests.py` the requests."""

import subprocess
import sys
from collections import Counter
from unittest import mock

import pytest

from ccsync.claude.relocation import Relocation
from ccsync.far import methods
from ccsync.far.link import Link
from ccsync.files import local
from ccsync.files.sftp import SftpFiles
from ccsync.machine import file_cache, reader, sessions
from ccsync.store import writer
from ccsync.store.catalog import Catalog
from tests.rigs.background import push_in_background
from tests.rigs.sessions import write
from tests.rigs.stores import added_by
from tests.rigs.waiting import until

HEAVY = {"asyncio", "botocore", "cryptography", "fsspec", "paramiko", "psutil", "rich", "tomlkit", "tqdm"}


def counting(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def modules_after(computer, code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], env=computer.env, cwd=computer.home, text=True)
    return set(printed.split())


def test_the_modules_of_a_push(laptop, vault):
    laptop.session("begin")
    push = "sys.argv[1:] = 'push vault --all -q'.split(); import ccsync.__main__ as entry; entry.main()"

    loaded = modules_after(laptop, push)

    assert not loaded & HEAVY - {"asyncio"}  # which some releases of filelock import
    assert len({name for name in loaded if name.startswith("ccsync.")}) <= 266


@pytest.mark.parametrize("modules", ["ccsync.cli.commands.push, ccsync.far.starter", "ccsync.far.command"])
def test_no_kind_is_imported_before_a_login_begins_or_is_answered(modules, laptop):
    loaded = modules_after(laptop, f"import {modules}")

    assert not loaded & {*HEAVY, "ccsync.kinds", "ccsync.transfer", "filelock"}


def test_a_file_is_read_twice_for_its_first_push_and_then_not_until_it_changes(laptop, vault, monkeypatch):
    first, second = (laptop.session("begin").with_sidecars() for _ in range(2))
    for session in (first, second):
        session.say("x" * 200_000)
    read = Counter()

    def read_range(wanted, real=local.read_range):
        for chunk in real(wanted):
            read[wanted.path] += len(chunk)
            yield chunk

    def passes():
        read.clear()
        laptop.ccsync("push", "vault", "--all")
        return [round(read[str(each.path)] / len(each.data)) for each in (first, second)]

    for module in (local, reader):
        monkeypatch.setattr(module, "read_range", read_range)

    assert passes() == [2, 2]
    assert passes() == [0, 0]
    first.say("more")
    assert passes() == [2, 0]


def test_a_pull_parses_no_turn_again(laptop, desktop, vault):
    session = laptop.session("begin")
    for number in range(100):
        session.say(str(number))
    laptop.ccsync("push", "vault", "--all")
    desktop.project()

    with counting(Relocation, "line") as parsed:
        desktop.ccsync("pull", "vault", "--all")

    turns = [call for call in parsed.call_args_list if b'"message"' in call.args[1]]
    assert desktop.find(session.id).prompts == session.prompts and len(turns) <= 3


def test_the_services_push_builds_no_other_sessions_head(laptop, vault):
    session, *_ = (laptop.session("begin") for _ in range(20))
    laptop.ccsync("push", "vault", "--all")
    session.say("more")

    with counting(Catalog, "_built") as built:
        push_in_background(laptop, "vault", session)

    assert {call.args[1][0].item_id for call in built.call_args_list} == {session.id}
    assert set(laptop.actions("push", "vault", "--all").values()) == {"unchanged"}


@pytest.mark.parametrize("options", [[], ["--setup"]])
def test_the_services_push_lists_no_other_projects_folder(options, laptop, tmp_path):
    laptop.ccsync("remote", "add", "vault", tmp_path / "vault", *options)
    session = laptop.session("begin").with_sidecars()
    other = laptop.session("begin", project=laptop.project("code/other")).with_sidecars()
    for each in (session, other):
        write(each.path.parent / "memory/MEMORY.md", "one\n")
    laptop.ccsync("push", "vault", "--all")
    session.typed("more").running()
    write(laptop.claude / "file-history" / session.id / "0123abcd@v2", "print('v2')\n")

    with counting(local.LocalFiles, "list_folders") as listed:
        push_in_background(laptop, "vault", session)

    folders = {path for call in listed.call_args_list for path in call.args[1]}
    assert str(session.path.parent) in folders
    assert not folders & {str(other.path.parent), str(laptop.claude / "file-history")}
    write(session.path.parent / "memory/MEMORY.md", "two\n")
    push_in_background(laptop, "vault", session)
    assert {item["action"] for item in laptop.ccsync("push", "vault", "--all", "--json").json["items"]} == {"unchanged"}


def test_the_service_asks_a_ccsync_once_for_a_turn_and_answers_once(laptop, desktop, connect_with):
    connect_with(laptop, desktop, ccsync=True)
    desktop.project()
    session = laptop.session("begin").with_sidecars().say("x" * 100_000)
    write(laptop.claude / "settings.json", '{"model": "opus"}')
    laptop.ccsync("remote", "add", "desktop", "desktop", "--setup")
    laptop.ccsync("push", "desktop", "--all")
    session.typed("more")
    write(session.folder / "tool-results/new.txt", "output")

    with counting(Link, "_asking") as asked, counting(Link, "_answer") as answered:
        push_in_background(laptop, "desktop", session)

    assert [call.args[1] for call in asked.call_args_list] == [methods.PUSH]
    assert [call.args[1].method for call in answered.call_args_list if call.args[1].call] == [methods.RECORD.number]
    theirs = desktop.find(session.id)
    assert theirs.prompts == session.prompts and (theirs.folder / "tool-results/new.txt").read_text() == "output"
    assert "more" in (desktop.claude / "history.jsonl").read_text()

    session.say("y" * 100_000)  # too much to go unasked
    push_in_background(laptop, "desktop", session)
    assert desktop.find(session.id).prompts == session.prompts


def test_a_large_push_is_logged_in_parts(laptop, desktop, vault, monkeypatch):
    monkeypatch.setattr(writer, "_SLICE_FILES", 14)
    monkeypatch.setattr(sessions, "_COPIES_AT_ONCE", 2)
    monkeypatch.setattr(file_cache, "_MOST_CHANGES", 3)
    made = [laptop.session("begin").with_sidecars() for _ in range(5)]
    desktop.project()

    assert len(added_by(lambda: laptop.ccsync("push", "vault", "--all"), vault, "log")) == 3
    assert desktop.actions("pull", "vault", "--all") == {each.id: "created" for each in made}

    with counting(reader, "_described") as read:
        for each in (laptop, desktop):
            assert set(each.actions("push", "vault", "--all").values()) == {"unchanged"}
    assert not [call for call in read.call_args_list if call.args[0].folder]


@pytest.mark.parametrize(("has_ccsync", "most"), [(True, 4), (False, 40)])
def test_the_exchanges_for_a_turn_over_ssh(has_ccsync, most, laptop, desktop, connect_with):
    """Each is a round trip, or over SFTP up to three. It does not matter how many sessions there are."""
    connect_with(laptop, desktop, ccsync=has_ccsync)
    desktop.project()
    session, *_ = (laptop.session("begin").with_sidecars() for _ in range(20))
    laptop.ccsync("push", "desktop", "--all")
    session.say("more")

    with (
        counting(Link, "_asking") as asked,
        counting(Link, "_answer") as answered,
        counting(SftpFiles, "_take") as batches,
        counting(SftpFiles, "run") as programs,
    ):
        laptop.ccsync("push", "desktop", "--all")

    questions = [call for call in answered.call_args_list if call.args[1].call]
    assert asked.call_count + len(questions) + batches.call_count + programs.call_count <= most


@pytest.mark.slow
def test_a_typed_push_uses_the_services_login(laptop, desktop, connect_with):
    server = connect_with(laptop, desktop, ccsync=True)
    desktop.project()
    session = laptop.session("begin")
    laptop.ccsync("init", "desktop", "--yes")
    laptop.wait_until_idle()
    until(lambda: list(laptop.home.glob(".cache/ccsync/*/login")))
    write(server.folder / "client_key.pub", "")  # from now on, no login is possible
    session.say("more")

    laptop.installed("push", "desktop")

    assert desktop.find(session.id).prompts == session.prompts
