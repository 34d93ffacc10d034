"""A disk that ignores case and Unicode form, and a client that composes its folder's name."""

import contextlib
import errno
import json
import shutil

import pytest

from ccsync.claude.folders import folder_name
from ccsync.errors import to_user_error
from tests.rigs.homes import hook, settings_of, write_settings
from tests.rigs.macos import MacServer, make_a_mac
from tests.rigs.needs import linux_only
from tests.rigs.sessions import records, write

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"


@pytest.fixture
def mac(desktop, monkeypatch):
    return make_a_mac(desktop, monkeypatch)


@pytest.fixture
def far_mac(tmp_path, laptop, monkeypatch):
    linux_only()
    monkeypatch.setattr("paramiko.agent.get_agent_connection", lambda: None)
    with contextlib.closing(MacServer(tmp_path / "mac")) as server:
        server.admit(laptop)
        yield server


def memory(computer, project):
    return computer.claude / "projects" / folder_name(str(project)) / "memory"


@pytest.mark.parametrize(("on_disk", "recorded"), [(DECOMPOSED, COMPOSED), (COMPOSED, DECOMPOSED), ("App", "app")])
def test_sessions_under_any_spelling_are_the_projects(on_disk, recorded, laptop, mac, folder_store):
    mac.project(f"code/{on_disk}")
    session = mac.session("begin", project=mac.home / "code" / recorded)
    session.say("in the other spelling", cwd=f"{mac.cwd}/src")
    write(session.path.parent / "memory/MEMORY.md", "remember")
    assert mac.actions("push", "shelf") == {session.id: "stored"}
    assert mac.actions("pull", "shelf") == {session.id: "unchanged"}

    project = laptop.project("here")
    laptop.ccsync("pull", "shelf", "--to", ".")
    folders = {each["cwd"] for each in records(laptop.find(session.id).data) if "cwd" in each}
    assert folders == {str(project), f"{project}/src"}
    assert (memory(laptop, project) / "MEMORY.md").exists()


@pytest.mark.parametrize("to", [(), ("--to", "."), ("--to", f"~/CODE/{DECOMPOSED}")])
def test_a_session_is_filed_where_the_client_looks(to, laptop, mac, tmp_path):
    laptop.project(f"code/{COMPOSED}")
    session = laptop.session("begin")
    laptop.ccsync("pack", "--allow-secrets", "-o", tmp_path / "bundle")
    mac.project(f"Code/{DECOMPOSED}")
    mac.ccsync("unpack", tmp_path / "bundle", *to)
    arrived, expected = mac.find(session.id), f"{mac.home}/Code/{COMPOSED}"
    assert (arrived.project, arrived.path.parent.name) == (expected, folder_name(expected))
    assert not [
        each for each in mac.ccsync("doctor", "--json", code=None).json["findings"] if "folder" in each["check"]
    ]


def test_so_it_is_over_sftp(laptop, far_mac):
    laptop.project(f"code/{COMPOSED}")
    session = laptop.session("begin")
    (far_mac.home / "Code" / DECOMPOSED).mkdir(parents=True)
    laptop.ccsync("push", "mac")
    assert (far_mac.home / ".claude/projects/-Users-bob-Code-caf-" / session.path.name).exists()


def test_doctor_and_move_mend_a_session_that_was_filed_decomposed(mac):
    session = mac.session("begin", project=mac.project(DECOMPOSED))
    findings = mac.ccsync("doctor", "--json", code=1).json["findings"]
    assert "wrong-folder" in [each["check"] for each in findings]
    mac.ccsync("move", mac.cwd, mac.cwd)
    assert mac.find(session.id).path.parent.name == folder_name(f"{mac.home}/{COMPOSED}")


def test_a_move_that_changes_only_case_loses_nothing(mac):
    mac.project("Code/app")
    session = mac.session("begin", project=mac.home / "code/app").with_sidecars()
    write(session.path.parent / "memory/MEMORY.md", "remember")
    before = mac.files()
    mac.ccsync("move", mac.home / "code/app", mac.cwd)
    assert mac.files().keys() == before.keys() and mac.find(session.id).prompts == session.prompts


def test_a_pull_into_another_spelling_keeps_the_one_copy(laptop, mac, carry):
    session = laptop.session("begin").with_sidecars()
    mac.project()
    carry(laptop, mac)
    (mac.home / "code").rename(mac.home / "Code")
    mac.project("Code/app")
    session.say("more")
    before = mac.files()
    laptop.ccsync("push", "shelf")
    assert mac.actions("pull", "shelf", "--to", ".") == {session.id: "appended"}
    assert mac.files().keys() == before.keys()


@pytest.mark.parametrize("names", [("Notes.md", "notes.md"), (f"{DECOMPOSED}.md", f"{COMPOSED}.md")])
@pytest.mark.parametrize("is_there_first", [False, True])
def test_one_file_never_replaces_its_twin(names, is_there_first, laptop, mac, folder_store):
    laptop.session("begin")
    source, dest = memory(laptop, laptop.cwd), memory(mac, mac.project())
    write(source / names[1], "second")
    write((dest if is_there_first else source) / names[0], "first")
    laptop.ccsync("push", "shelf")
    for _ in range(2):
        assert "are one file on macOS" in mac.ccsync("pull", "shelf", code=3).err
        assert [path.read_text() for path in dest.iterdir()] == ["first"]


def test_twins_with_the_same_content_are_no_trouble(laptop, mac, carry):
    laptop.session("begin")
    write(memory(laptop, laptop.cwd) / "Notes.md", "same")
    write(memory(mac, mac.project()) / "notes.md", "same")
    assert list(carry(laptop, mac).values()) == ["created"]


def test_twins_in_the_set_up_or_a_session_are_named(laptop, mac, folder_store):
    session = laptop.session("begin")
    for name in ("Do.md", "do.md"):
        write(laptop.claude / "commands" / name, name)
        write(session.folder / "tool-results" / name, name)
    mac.project()
    laptop.ccsync("push", "shelf", "--setup")
    said = mac.ccsync("pull", "shelf", "--setup", code=None).err
    assert "commands/do.md and commands/Do.md are one file" in said and "tool-results/Do.md" in said
    assert (mac.claude / "commands/Do.md").read_text() == "Do.md"


def test_of_twins_in_code_the_second_is_named(laptop, desktop, tmp_path):
    linux_only()
    for each in (laptop, desktop):
        each.project()
        each.git("init")
    desktop.git("config", "core.ignorecase", "true")  # as git sets it on such a disk
    laptop.session("begin")
    for name in ("Makefile", "makefile"):
        write(laptop.cwd / name, name)
    laptop.ccsync("pack", "--allow-secrets", "--code", "-o", tmp_path / "bundle")
    assert "makefile is a name" in desktop.ccsync("unpack", tmp_path / "bundle", "--code", code=3).err
    assert {path.name for path in desktop.cwd.iterdir()} == {".git", "Makefile"}


def test_exclude_covers_every_spelling(mac, folder_store):
    mac.session("private", project=mac.project(f"Clients/{COMPOSED}"))
    mac.configure(f"exclude = {json.dumps([f'~/clients/{DECOMPOSED}'])}")
    assert not mac.ccsync("push", "shelf", "--all", "--json", code=None).json.get("items")


def test_settings_are_mapped_in_either_form(laptop, computer, monkeypatch, tmp_path):
    mac = make_a_mac(computer("mac", COMPOSED), monkeypatch)
    write_settings(mac, hook(f"{mac.home.parent}/{DECOMPOSED}/bin/notify"))
    mac.ccsync("pack", "--allow-secrets", "--all", "--setup", "-o", tmp_path / "bundle")
    laptop.ccsync("unpack", tmp_path / "bundle", "--setup", "--yes")
    assert settings_of(laptop) == hook(f"{laptop.home}/bin/notify")


def test_a_client_in_a_container_counts_as_running(laptop, mac, shared, carry, monkeypatch):
    monkeypatch.setattr("ccsync.machine.liveness.read_small", lambda files, paths, *_: [None] * len(paths))  # no /proc
    shared[0].say("more")
    shared[1].running(pid=4_000_000, pidDomain="linux:0123abcd:pid:[4026532000]")
    assert carry(laptop, mac, code=3) == {shared[0].id: "skipped"}


@pytest.mark.parametrize("evicted", ["log/*", "bundles/*", "store.json"])
def test_a_store_that_is_partly_in_icloud_says_so(evicted, laptop, mac, folder_store):
    laptop.session("begin")
    laptop.ccsync("push", "shelf")
    path = next(folder_store.glob(evicted))
    shutil.move(path, path.with_name(f".{path.name}.icloud"))
    assert "only in iCloud" in mac.ccsync("pull", "shelf", "--all", code=1).err


def test_what_macos_hides_has_a_hint(laptop, far_mac, monkeypatch):
    laptop.session("begin", project=laptop.project("Documents/app"))
    assert "Full Disk Access" in laptop.ccsync("push", "mac", code=1).err
    monkeypatch.setattr("sys.platform", "darwin")
    assert "Full Disk Access" in to_user_error(OSError(errno.EPERM, "Operation not permitted", "x")).hint
    assert "Keep Downloaded" in to_user_error(OSError(errno.EDEADLK, "Resource deadlock avoided", "x")).hint


def test_the_drive_is_flushed_after_the_files(laptop, mac, carry, monkeypatch):
    steps = []
    monkeypatch.setattr("ccsync.files.local.flush_drive_cache", lambda descriptor: steps.append("drive"))
    laptop.session("begin")
    mac.project()
    monkeypatch.setattr("os.fsync", lambda descriptor: steps.append("file"))
    carry(laptop, mac)
    assert steps[-2:] == ["file", "drive"] or steps[-3:-1] == ["file", "drive"]
