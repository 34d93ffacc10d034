"""An excluded project leaves or arrives only when a session of it is named."""

import json
import shutil

import pytest

from ccsync.bundle.archive import decompressed
from ccsync.claude.folders import folder_name
from tests.rigs.homes import PULL, PUSH, with_origin, write_state
from tests.rigs.needs import posix_only
from tests.rigs.sessions import line, write

SECRET = "UNDER-NDA"


def exclude(computer, *patterns):
    computer.configure(f"exclude = {json.dumps(patterns)}")


def work_in(computer, folder):
    """Leaves something of each kind that belongs to a project."""
    project = computer.project(folder)
    session = computer.session().typed(SECRET).with_sidecars()
    write(computer.claude / "plans" / f"plan-{session.id[:8]}.md", SECRET)
    write(session.path.parent / "memory/MEMORY.md", SECRET)
    write(project / "CLAUDE.local.md", SECRET)
    write_state(computer, {"projects": {str(project): {"mcpServers": {"db": {"command": SECRET}}}}})
    return session


def stored(folder):
    objects = [path for top in ("bundles", "log") for path in folder.glob(f"{top}/*")]
    return "".join(decompressed(path.read_bytes(), 1 << 24).decode("latin-1") for path in objects)


def has(computer, words=SECRET):
    return any(words.encode() in data for data in computer.files().values())


def check_only_the_rest_leaves(laptop, folder_store):
    laptop.project("code/open")
    laptop.session("FREE-TO-GO")
    laptop.ccsync(*PUSH, "--code")
    assert "FREE-TO-GO" in stored(folder_store) and SECRET not in stored(folder_store)


@pytest.mark.parametrize(
    "pattern",
    [
        *("~/clients/acme", "~/clients/*", "~/clients/", "~/clients/**", "$HOME/clients/*", "${HOME}/clients"),
        *("%USERPROFILE%\\clients", "clients/*", "./clients/acme", "acme", "**/acme", " ~/clients ", "HOME/clients"),
        "~/clients/acme/api/*",
    ],
)
def test_each_way_to_write_it(pattern, laptop, folder_store):
    work_in(laptop, "clients/acme/api")
    exclude(laptop, f"{laptop.home}{pattern[4:]}" if pattern.startswith("HOME") else pattern)
    check_only_the_rest_leaves(laptop, folder_store)


@pytest.mark.parametrize("pattern", ["", "$WORK/acme", "../acme", "~bob/acme", "!app", "{a,b}", "~/a, ~/b", "^acme"])
def test_a_pattern_that_cannot_be_understood_is_refused(pattern, laptop):
    laptop.session("begin")
    exclude(laptop, pattern)
    assert f"{pattern!r} in exclude" in laptop.refused("push", "--all")


def test_doctor_names_a_pattern_that_matches_nothing(laptop):
    work_in(laptop, "clients/acme")
    exclude(laptop, "~/clients/*", "~/cleints/*")
    findings = laptop.ccsync("doctor", "--json", code=1).json["findings"]
    assert [each["text"].split('"')[1] for each in findings if each["check"] == "exclude"] == ["~/cleints/*"]


@pytest.mark.parametrize(("link", "target"), [("clients", "disk"), ("clients/acme", "disk/acme")])
def test_through_a_link_even_after_it_has_gone(link, target, laptop, folder_store):
    posix_only()
    work_in(laptop, "disk/acme")
    (laptop.home / link).parent.mkdir(exist_ok=True)
    (laptop.home / link).symlink_to(laptop.home / target)
    exclude(laptop, "~/clients/*")
    check_only_the_rest_leaves(laptop, folder_store)
    (laptop.home / link).unlink()
    check_only_the_rest_leaves(laptop, folder_store)
    laptop.project("disk/acme")
    assert "The link" in laptop.refused("push", "shelf")


@pytest.mark.parametrize(("link", "counts"), [("clients/app", True), ("clients/a/lib", False), ("tmp/app", False)])
def test_which_links_in_an_excluded_folder_stand_for_a_project(link, counts, laptop):
    posix_only()
    laptop.session("begin")
    (laptop.home / link).parent.mkdir(parents=True)
    (laptop.home / link).symlink_to(laptop.cwd)
    exclude(laptop, "~/clients", "~/tmp")
    assert bool(laptop.actions("push", "--all")) is not counts
    (laptop.home / link).unlink()
    assert laptop.actions("push", "--all")


@pytest.mark.parametrize("fate", ["kept", "deleted", "removed by git", "removed by git after a push"])
def test_a_worktree_elsewhere(fate, laptop, folder_store, tmp_path):
    with_origin(laptop, tmp_path / "origin.git", "code/acme")
    main, name = laptop.cwd, "code/acme-fix" if fate == "removed by git" else "trees/fix"
    laptop.git("worktree", "add", laptop.home / name)
    work_in(laptop, name)
    exclude(laptop, "~/code/acme")
    if fate.endswith("push"):
        check_only_the_rest_leaves(laptop, folder_store)
    if fate == "deleted":
        shutil.rmtree(laptop.home / name)
    elif fate != "kept":
        laptop.git("worktree", "remove", "--force", laptop.home / name, at=main)
    check_only_the_rest_leaves(laptop, folder_store)


def test_after_cleanup_has_taken_the_transcript(laptop, folder_store):
    session = work_in(laptop, "clients/acme")
    write(session.folder / "tool-results/out.txt", SECRET)
    session.path.unlink()
    exclude(laptop, "~/clients/*")
    check_only_the_rest_leaves(laptop, folder_store)


def test_a_session_that_has_left_the_project(laptop, folder_store):
    session, elsewhere = work_in(laptop, "clients/acme"), laptop.project("code/open")
    session.append(line(type="relocated", relocatedCwd=str(elsewhere), sessionId=session.id))
    write(laptop.claude / "projects" / folder_name(str(elsewhere)) / session.path.name, session.data)
    session.path.unlink()
    exclude(laptop, "~/clients/*")
    check_only_the_rest_leaves(laptop, folder_store)


@pytest.mark.parametrize("how", ["cd", "a tool", "a subagent's tool"])
def test_a_session_that_began_above_it(how, laptop, folder_store):
    inside, _ = laptop.project("clients/acme"), laptop.project("clients")
    session = laptop.session(SECRET)
    if how == "cd":
        session.say("look", cwd=str(inside))
    elif how == "a tool":
        session.use("Read", file_path=str(inside / "a.py"))
    else:
        call = [{"type": "tool_use", "name": "Write", "input": {"file_path": str(inside / "a.py")}}]
        write(session.folder / "subagents/agent-a1.jsonl", session.record("assistant", call))
    laptop.session("ABOVE-ONLY")
    exclude(laptop, "~/clients/acme")
    check_only_the_rest_leaves(laptop, folder_store)
    assert "ABOVE-ONLY" in stored(folder_store)


def test_a_skill_that_is_linked_from_it(laptop, folder_store):
    posix_only()
    skill = write(laptop.project("clients/acme") / ".claude/skills/deploy/SKILL.md", SECRET).parent
    write(laptop.claude / "skills/clients/SKILL.md", "MY-OWN")
    (laptop.claude / "skills/deploy").symlink_to(skill)
    exclude(laptop, "clients")
    check_only_the_rest_leaves(laptop, folder_store)
    assert "MY-OWN" in stored(folder_store) and "lies in an excluded folder" in laptop.ccsync(*PUSH).out


def test_code_that_changes_an_excluded_folder_stays(laptop, folder_store, tmp_path):
    with_origin(laptop, tmp_path / "origin.git")
    laptop.session("begin")
    write(laptop.cwd / "clients/acme/notes", SECRET)
    exclude(laptop, "~/code/app/clients")
    done = laptop.ccsync("push", "shelf", "--code", "--json").json
    assert [item["kind"] for item in done["items"]] == ["session"] and "covers clients" in done["notes"][0]["text"]


@pytest.mark.parametrize("command", [["push", "shelf"], ["pull", "shelf"], ["sync", "shelf"], ["pack", "-o", "out"]])
def test_a_bare_command_in_the_project_is_refused(command, laptop, folder_store):
    work_in(laptop, "clients/acme")
    exclude(laptop, "acme")
    assert "is excluded" in laptop.refused(*command) and not stored(folder_store)


def test_a_named_session_takes_no_other_along(laptop, folder_store):
    work_in(laptop, "clients/other")
    laptop.project("clients/acme")
    named, _ = laptop.session("NAMED"), laptop.session(SECRET)
    exclude(laptop, "~/clients")
    assert laptop.actions("push", "shelf", named.id, "--setup") == {named.id: "stored"}
    assert "NAMED" in stored(folder_store) and SECRET not in stored(folder_store)


@pytest.mark.parametrize("how", ["by the same path", "by the origin", "by a map"])
def test_nothing_arrives_unless_it_is_named(how, laptop, desktop, folder_store):
    laptop.project("code/acme", origin="git@host:acme.git" if how == "by the origin" else None)
    session = work_in(laptop, "code/acme")
    laptop.ccsync(*PUSH)
    if how == "by the origin":
        desktop.project("private/theirs", origin="git@host:acme.git")
    exclude(desktop, "~/code/acme" if how == "by the same path" else "~/private/*")
    options = ["--map", "~/code=~/private"] if how == "by a map" else []
    desktop.project("elsewhere")
    assert "`exclude` leaves out" in desktop.ccsync(*PULL, "--yes", *options).out
    desktop.ccsync("pull", "shelf", "--all", *options)
    assert not has(desktop) and not list(desktop.home.rglob("CLAUDE.local.md"))
    assert desktop.actions("pull", "shelf", session.id, "--to", desktop.cwd) == {session.id: "created"}


@pytest.mark.parametrize("way", ["push", "pull"])
def test_the_other_machines_own_exclusions_hold(way, laptop, desktop, connect):
    connect(laptop, desktop)
    source, destination = (laptop, desktop) if way == "push" else (desktop, laptop)
    work_in(source, "clients/acme")
    source.project("code/open")
    source.session("FREE-TO-GO")
    write(desktop.home / ".config/ccsync/config.toml", 'exclude = ["~/clients"]')
    laptop.ccsync(way, "desktop", "--all", "--setup")
    assert has(destination, "FREE-TO-GO") and not has(destination)


@pytest.mark.slow
def test_looking_at_another_machine_leaves_nothing_here_of_what_it_excludes(laptop, desktop, connect):
    connect(laptop, desktop)
    session = work_in(desktop, "clients/acme")
    desktop.project("code/open")
    desktop.session().typed("FREE-TO-GO")
    write(desktop.home / ".config/ccsync/config.toml", 'exclude = ["~/clients"]')
    commands = (["list", "desktop"], ["search", "nda", "--from", "desktop"], ["pull", "desktop", "--setup"])
    said = "".join(laptop.ccsync(*command, "--all", code=None).out for command in commands)
    assert "FREE-TO-GO" in said and "`exclude` on desktop" in said and SECRET not in said
    assert not [path for path in laptop.home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
    assert laptop.actions("pull", "desktop", session.id[:8], "--to", laptop.project()) == {session.id: "created"}
