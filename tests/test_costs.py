"""What everyday commands cost, in counts. `benchmarks/` has the times, and `store/test_requests.py` the requests."""

import subprocess
import sys
from collections import Counter
from unittest import mock

import pytest

from ccsync.claude.relocation import Relocation
from ccsync.far.link import Link
from ccsync.files import local
from ccsync.files.sftp import SftpFiles
from ccsync.machine import reader
from ccsync.store.catalog import Catalog
from tests.rigs.background import push_in_background
from tests.rigs.sessions import write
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
    assert len({name for name in loaded if name.startswith("ccsync.")}) <= 265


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


@pytest.mark.parametrize(("has_ccsync", "most"), [(True, 5), (False, 45)])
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
