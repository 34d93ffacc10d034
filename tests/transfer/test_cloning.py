"""`--clone`."""

import json

import pytest

from ccsync.git.clone import has_ordinary_transport
from tests.rigs.homes import hook, with_origin
from tests.rigs.sessions import write


@pytest.fixture
def at_work(laptop, tmp_path):
    with_origin(laptop, tmp_path / "origin.git")
    write(laptop.cwd / ".git/info/exclude", "CLAUDE.local.md\n.claude/\n")
    write(laptop.cwd / "CLAUDE.local.md", "mine")
    write(laptop.cwd / ".claude/settings.local.json", '{"permissions": {"deny": ["Bash(rm)"]}}')
    write(laptop.cwd / ".claude/agent-memory-local/reviewer/MEMORY.md", "- one")
    write(laptop.cwd / "wip", "uncommitted")
    return laptop.session("begin")


@pytest.mark.parametrize("way", ["store", "push", "after a pull without it"])
def test_code_local_files_and_sessions_come_in_the_same_run(way, laptop, desktop, at_work, folder_store, request):
    if way == "push":
        request.getfixturevalue("connect_with")(laptop, desktop)
        done = laptop.ccsync("push", "desktop", "--setup", "--clone")
    else:
        laptop.ccsync("push", "shelf", "--setup", "--code")
        if way != "store":
            assert "--clone" in desktop.ccsync("pull", "shelf", "--all", "--setup").out
        done = desktop.ccsync("pull", "shelf", "--all", "--setup", "--clone")
    app = desktop.home / "code/app"
    assert "origin.git" in done.err and desktop.git("status", "--porcelain", at=app) == "?? wip\n"
    assert (app / "CLAUDE.local.md").exists() and (app / ".claude/settings.local.json").exists()
    assert (app / ".claude/agent-memory-local/reviewer/MEMORY.md").exists()
    assert desktop.find(at_work.id).project == str(app)


@pytest.mark.parametrize("by_two_machines", [True, False])
def test_a_repository_is_cloned_once_unless_one_machine_had_two(
    by_two_machines, laptop, desktop, computer, at_work, folder_store, tmp_path
):
    other, new = desktop if by_two_machines else laptop, computer("new", "cy")
    other.project("work/app")
    other.git("clone", (tmp_path / "origin.git").as_uri(), ".")
    second = other.session("elsewhere")
    for each in (laptop, desktop):
        each.ccsync("push", "shelf", "--all", "--code")
    new.ccsync("remote", "add", "shelf", folder_store, "--no-encrypt")

    items = new.ccsync("pull", "shelf", "--all", "--clone", "--json").json["items"]

    folders = [str(new.home / name) for name in (["code/app"] if by_two_machines else ["code/app", "work/app"])]
    assert [item["project"] for item in items if item["action"] == "cloned"] == folders
    assert (new.find(at_work.id).project, new.find(second.id).project) == (folders[0], folders[-1])
    assert (new.home / "code/app/wip").read_text() == "uncommitted"


def test_a_dry_run_only_shows_the_address(laptop, desktop, at_work, folder_store):
    laptop.ccsync("push", "shelf", "--setup", "--code")
    first, *_ = desktop.ccsync("pull", "shelf", "--all", "--setup", "--clone", "-n", "--json").json["items"]
    assert first["action"] == "cloned" and "origin.git" in first["title"] and not (desktop.home / "code").exists()


@pytest.mark.parametrize("start", ['"$CLAUDE_PROJECT_DIR"/', "", "./"])
def test_the_ignored_scripts_of_local_settings(start, laptop, desktop, at_work, folder_store):
    command = f"python3 {start}.claude/hooks/local.py && sh {start}.claude/gone.sh"
    write(laptop.cwd / ".claude/settings.local.json", json.dumps(hook(command)))
    write(laptop.cwd / ".claude/hooks/local.py", "pass")
    laptop.session("in a plain folder", project=laptop.home)
    assert "not a git checkout" in laptop.ccsync("push", "shelf", "--all", "--setup", "--code").out
    pull, script = ("pull", "shelf", "--all", "--setup", "--clone"), desktop.home / "code/app/.claude/hooks/local.py"
    for options in (["-n"], []):
        assert command in desktop.ccsync(*pull, *options).out and not script.exists()
    said = desktop.ccsync(*pull, "--yes").out
    assert script.exists() and "gone.sh, which does not exist" in said
    assert desktop.git("status", "--porcelain", at=script.parents[2]) == "?? wip\n"


def test_what_cannot_be_cloned_is_named_and_the_rest_goes_on(laptop, desktop, at_work, carry, tmp_path):
    origins = {"helper": f"ext::touch {tmp_path}/ran", "gone": (tmp_path / "gone.git").as_uri()}
    for name, origin in (origins | {".config/autostart": (tmp_path / "origin.git").as_uri() + "/"}).items():
        laptop.session(name, project=laptop.project(name, origin=origin))
    laptop.ccsync("push", "shelf", "--all")
    items = desktop.ccsync("pull", "shelf", "--all", "--clone", "--json", code=3).json["items"]
    assert sorted(item["action"] for item in items if item["kind"] == "repository") == [
        *("cloned", "failed", "skipped", "skipped")
    ]
    assert len(desktop.sessions()) == 4 and not (tmp_path / "ran").exists()
    assert not (desktop.home / ".config/autostart").exists() and not (desktop.home / "gone").exists()


def test_only_ordinary_transports():
    ordinary = ["https://h.test/a.git", "ssh://git@h.test:22/a", "git@h.test:a/b.git", "work:a", "/srv/a", "file:///a"]
    others = ["ext::sh -c x", "fd::3", "-uoops", "ssh://-oProxyCommand=x/a", "s3://b/a", "../a", "h.test:-x", "/a\nb"]
    assert list(filter(has_ordinary_transport, ordinary + others)) == ordinary


def test_a_store_has_nothing_to_clone_into(laptop, at_work, folder_store):
    assert "is a store" in laptop.refused("push", "shelf", "--clone", code=2)


def test_a_clone_that_fails_names_its_origin_once(laptop, desktop, at_work, folder_store, tmp_path):
    laptop.ccsync("push", "shelf")
    (tmp_path / "origin.git").rename(tmp_path / "gone.git")
    said = desktop.ccsync("pull", "shelf", "--all", "--clone", code=3).err
    (failure,) = [line for line in said.splitlines() if "could not be cloned" in line]
    assert failure.count("origin.git") == 1 and str(desktop.home / "code/app") in failure


def test_two_checkouts_with_uncommitted_changes_are_not_said_to_differ(laptop, desktop, at_work, folder_store):
    laptop.ccsync("push", "shelf", "--code")
    desktop.ccsync("pull", "shelf", "--all", "--clone")
    at_work.say("no edit")
    laptop.ccsync("push", "shelf")
    said = desktop.ccsync("pull", "shelf", "--all").out
    assert "may differ" in said and "did not come along" not in said
