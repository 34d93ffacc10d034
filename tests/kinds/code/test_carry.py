"""The ignored files that the config's `carry` names."""

import pytest

from ccsync.files.local import LocalFiles
from ccsync.git.repository import Repository
from ccsync.kinds.file_sets.carried import find_carried
from ccsync.model.names import is_carried
from tests.kinds.code.checkouts import TOP, edit, edits, read, status
from tests.rigs.sessions import write

SETTINGS = ".claude/settings.local.json"


@pytest.fixture
def carried(laptop, desktop, session):
    """The laptop has two ignored files that are carried, and one that is not."""
    for each in (laptop, desktop):
        each.configure(f'carry = [".env", "{SETTINGS}"]')
    write(laptop.cwd / ".git/info/exclude", f"{SETTINGS}\nprivate.txt\n")
    write(laptop.cwd / SETTINGS, '{"model": "opus"}')
    for name in (".env", "private.txt"):
        write(laptop.cwd / name, "from the laptop\n")


def assert_arrived(desktop):
    assert read(desktop, ".env") == "from the laptop\n" and "opus" in read(desktop, SETTINGS)
    assert not (desktop.cwd / "private.txt").exists()
    assert not status(desktop)  # only the laptop's own clone said that the settings are ignored


@pytest.mark.slow
def test_they_travel_over_ssh_and_only_with_the_code(laptop, desktop, carried, connect):
    connect(laptop, desktop)
    laptop.ccsync("push", "desktop")
    assert not (desktop.cwd / ".env").exists()
    laptop.ccsync("push", "desktop", "--code")
    assert_arrived(desktop)
    laptop.ccsync("undo")
    assert not (desktop.cwd / ".env").exists()


def test_they_travel_through_an_encrypted_store_and_two_versions_are_both_kept(laptop, desktop, carried, tmp_path):
    for each in (laptop, desktop):
        each.ccsync("remote", "add", "vault", tmp_path / "vault", "--code")
        each.ccsync("sync", "vault")
    assert_arrived(desktop)

    write(desktop.cwd / ".env", "one side changed\n")
    for each in (desktop, laptop):
        each.ccsync("sync", "vault")
    assert [path.read_text() for path in laptop.cwd.glob(".env*")] == ["one side changed\n"]

    for each in (laptop, desktop):
        write(each.cwd / ".env", each.name)
    for each in (laptop, desktop, laptop):
        each.ccsync("sync", "vault", code=None)
    for each in (laptop, desktop):
        assert {path.read_text() for path in each.cwd.glob(".env*")} == {"laptop", "desktop"}
        assert not status(each)


@pytest.mark.parametrize("way", ["store", "bundle"])
def test_unencrypted_they_stay_and_that_is_said(way, laptop, desktop, carried):
    edit(laptop, TOP, "laptop")
    if way == "store":
        said = laptop.ccsync("push", "hub").out
        desktop.ccsync("pull", "hub", "--setup")
    else:
        said = laptop.ccsync("pack", "--code", "--allow-secrets", "-o", desktop.home / "bundle").out
        desktop.ccsync("unpack", "~/bundle", "--code", "--setup")
    assert f"only to a machine, or encrypted. These stay in {laptop.cwd}: {SETTINGS}, .env" in said
    assert edits(desktop) == ["laptop"]
    assert not (desktop.cwd / ".env").exists() and not (desktop.cwd / SETTINGS).exists()


@pytest.mark.slow
def test_of_an_encrypted_bundle_only_those_are_taken_that_are_named_here(laptop, desktop, carried):
    laptop.config.write_text(laptop.config.read_text().replace('".env",', '".env", "private.txt",'))
    laptop.ccsync("pack", "--code", "--encrypt", "-o", desktop.home / "bundle")
    assert "your `carry` does not name" in desktop.ccsync("unpack", "~/bundle", "--code").out
    assert_arrived(desktop)


def test_the_note_on_ignored_files_appears_once_for_a_project(laptop, desktop, session):
    write(laptop.cwd / ".env", "ignored")
    assert ".env" in laptop.ccsync("push", "hub", "--dry-run").out
    for text, is_first in (("first", True), ("second", False)):
        edit(laptop, TOP, text)
        for done in (laptop.ccsync("push", "hub"), desktop.ccsync("pull", "hub")):
            assert (".env" in done.out, "`carry`" in done.out) == (is_first, is_first)


@pytest.mark.parametrize("pattern", ["", "/", ".", "../.env", "~/.env", ".git/config", r"config\.env"])
def test_a_pattern_that_leads_out_of_the_checkout_is_refused(pattern, laptop, hub):
    laptop.configure(f"carry = ['{pattern}']")
    assert "not a path inside a repository" in laptop.refused("push", "hub")


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["./local/a.env", "/local/a.env", "local/", "local//*.env", "**/a.env"])
def test_patterns_as_people_type_them(pattern, laptop, desktop, session, connect):
    for each in (laptop, desktop):
        each.configure(f"carry = ['{pattern}']")
    write(laptop.cwd / ".git/info/exclude", "local\n")
    write(laptop.cwd / "local/a.env", "carried")
    connect(laptop, desktop)
    laptop.ccsync("push", "desktop", "--code")
    assert read(desktop, "local/a.env") == "carried"


@pytest.mark.parametrize("pattern", [".env", "*.env", "**/.env", "a", "a/*", "a/**/.env", "*/.env", "a/**"])
def test_a_receiver_reads_a_pattern_as_git_does(pattern, laptop, session):
    names = [".env", ".env.from-desktop-123abc", "x.env", "a/.env", "a/x.env", "a/b/.env", "b/.env", "ab"]
    write(laptop.cwd / ".git/info/exclude", "*\n")
    for name in names:
        write(laptop.cwd / name, "")
    by_git = find_carried(Repository(LocalFiles(), str(laptop.cwd), "laptop"), [pattern])
    assert {name for name in names if is_carried(name, [pattern])} == set(by_git)
