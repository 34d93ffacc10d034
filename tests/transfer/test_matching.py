"""Which project a session goes to."""

import shutil

import pytest

from ccsync.claude.folders import folder_name
from tests.rigs.needs import posix_only
from tests.rigs.sessions import MadeUpSession, line, records, write

ORIGIN = "git@example.com:team/app.git"


@pytest.fixture
def session(laptop, folder_store):
    laptop.project("code/app", origin="https://ana:token123@example.com/Team/app")
    found = laptop.session("begin")
    laptop.ccsync("push", "shelf")
    return found


def test_another_checkout_of_the_repository_needs_no_option(laptop, desktop, session, folder_store):
    inner = laptop.session("inner", project=laptop.project("code/app/src"))
    laptop.ccsync("push", "shelf")
    checkout = desktop.project("work/elsewhere", origin=ORIGIN)

    desktop.ccsync("pull", "shelf")

    assert desktop.find(session.id).project == str(checkout)
    assert desktop.find(inner.id).project == str(checkout / "src")
    assert "token123" not in desktop.ccsync("list", "shelf", "--json").out


def test_a_checkout_that_the_client_knows_is_found_from_anywhere(desktop, session):
    checkout = desktop.project("work/elsewhere", origin=ORIGIN)
    desktop.session("its own")
    desktop.cwd = desktop.home
    desktop.ccsync("pull", "shelf", "begin")
    assert desktop.find(session.id).project == str(checkout)


def test_two_candidates_are_named_or_asked_about(desktop, session):
    candidates = [desktop.session("own", project=desktop.project(name, origin=ORIGIN)).project for name in "ab"]
    desktop.cwd = desktop.home

    said = desktop.ccsync("pull", "shelf", "begin", code=3).err
    assert all(path in said for path in candidates) and session.id not in desktop.sessions()

    desktop.ccsync("pull", "shelf", "begin", typed="2\n")
    assert desktop.find(session.id).project == candidates[1]


def test_a_project_with_no_match_names_to(desktop, session):
    assert "--to" in desktop.refused("pull", "shelf", "begin")
    desktop.project("unrelated")
    assert "--all" in desktop.refused("pull", "shelf")
    assert "does not exist" in desktop.refused("pull", "shelf", "--to", "~/typo")


def test_all_restores_anyway_and_says_what_to_clone(desktop, session):
    said = desktop.ccsync("pull", "shelf", "--all").out
    assert desktop.find(session.id).project == str(desktop.home / "code/app")
    assert f"git clone https://example.com/Team/app {desktop.home / 'code/app'}" in said


@pytest.mark.parametrize("configured", [False, True])
def test_a_map_moves_everything_below_it(configured, desktop, session):
    target = desktop.project("work/app")
    desktop.cwd = desktop.home
    if configured:
        desktop.configure('map = { "~/code/" = "~/work" }')
    desktop.ccsync("pull", "shelf", "--all", *([] if configured else ["--map", "~/code=~/work/"]))
    assert desktop.find(session.id).project == str(target)


def test_an_earlier_answer_is_remembered(laptop, desktop, session):
    target = desktop.project("quite/different")
    desktop.ccsync("pull", "shelf", "--to", ".")
    desktop.find(session.id).path.unlink()
    later = laptop.session("later")
    laptop.ccsync("push", "shelf")
    desktop.ccsync("pull", "shelf")
    assert desktop.find(later.id).project == str(target)


def test_to_moves_a_copy_that_is_elsewhere(desktop, session):
    desktop.ccsync("pull", "shelf", "--to", desktop.project("first"))
    desktop.find(session.id).say("said in the first")
    desktop.ccsync("pull", "shelf", "begin", "--to", desktop.project("second"))
    only = desktop.find(session.id)
    assert (only.project, only.prompts) == (str(desktop.cwd), ["begin", "said in the first"])


def test_links_are_resolved_on_the_destination(laptop, desktop, session, connect):
    posix_only()
    connect(laptop, desktop)
    (desktop.home / "link").symlink_to(desktop.project("real"))
    laptop.ccsync("push", "desktop", "--to", "~/link")
    assert desktop.find(session.id).path.parent.name == folder_name(str(desktop.home / "real"))


def test_projects_that_share_a_folder_name_stay_apart(laptop, desktop, carry):
    one, other = (laptop.session(name, project=laptop.project(name)) for name in ("a-b", "a/b"))
    assert one.path.parent == other.path.parent
    assert list(laptop.actions("push", "shelf")) == [other.id]
    carry(laptop, desktop)
    assert [desktop.find(each.id).project for each in (one, other)] == [str(desktop.home / n) for n in ("a-b", "a/b")]


def test_sessions_are_named_by_id_or_title(laptop, folder_store):
    bug, other = laptop.session("x").rename("Auth bug"), laptop.session("y").rename("auth bug, again")
    for name, wanted in [("auth BUG", bug), ("again", other), (bug.id[:6], bug), (other.id, other)]:
        assert list(laptop.actions("push", "shelf", name)) == [wanted.id]
    assert "matches 2 sessions" in laptop.refused("push", "shelf", "auth")
    for nothing in ("nothing", "*", ""):
        assert "no session matches" in laptop.refused("push", "shelf", nothing)


def test_exclude_and_since_narrow_all(laptop, desktop, folder_store):
    laptop.configure('exclude = ["~/clients/"]')
    laptop.session("secret", project=laptop.project("clients/acme"))
    old, new = (laptop.session("x", project=laptop.project(), age_days=days) for days in (20, 1))
    assert set(laptop.actions("push", "shelf", "--all")) == {old.id, new.id}
    assert set(desktop.actions("pull", "shelf", "--all", "--since", "7d")) == {new.id}
    assert "2026-03-01" in desktop.ccsync("pull", "shelf", "--since", "3m", code=2).err


def test_a_session_that_changed_its_project_follows_and_keeps_its_old_paths(laptop, desktop, shared, carry):
    app, lib, there = desktop.cwd, laptop.project("code/lib"), desktop.project("code/lib")
    moved, neighbour = MadeUpSession(laptop.claude, lib, shared[0].id), laptop.session("always in lib")
    shared[0].path.rename(moved.path)
    moved.append(line(type="relocated", relocatedCwd=str(lib))).say("now in lib")

    carry(laptop, desktop)

    arrived = desktop.find(moved.id)
    assert [each["cwd"] for each in records(arrived.data) if each["type"] == "user"] == [str(app), str(there)]
    assert arrived.path.parent == desktop.find(neighbour.id).path.parent
    assert desktop.find(neighbour.id).project == str(there)
    assert set(carry(desktop, laptop).values()) == {"unchanged"}


@pytest.mark.parametrize("pattern", ["~/clients", "~/clients/*", "acme"])
def test_exclude_holds_for_what_cleanup_leaves(pattern, laptop):
    session = laptop.session("hello", project=laptop.project("clients/acme")).with_sidecars()
    write(session.path.parent / "memory/MEMORY.md", "- private")
    session.path.unlink()
    laptop.configure(f'exclude = ["{pattern}"]')
    assert not laptop.ccsync("push", "--all", "--json").json["items"]


@pytest.fixture
def from_containers(laptop, folder_store):
    """Sessions and memory of two repositories, each pushed from a fresh home with it mounted at the same path."""
    sessions = {}
    for name in ("shop", "blog"):
        for folder in (laptop.claude, laptop.home / "workspace"):
            shutil.rmtree(folder, ignore_errors=True)
        laptop.project("workspace", origin=f"git@example.com:team/{name}.git")
        sessions[name] = laptop.session(name)
        write(sessions[name].path.parent / "memory/MEMORY.md", name)
        laptop.ccsync("push", "shelf")
    return sessions


def memory_of(computer):
    return {path.parts[-3]: path.read_text() for path in computer.claude.glob("projects/*/memory/*")}


def test_repositories_at_one_path_go_each_to_its_own_checkout(from_containers, laptop, desktop):
    checkouts = {name: desktop.project(name, origin=f"git@example.com:team/{name}.git") for name in from_containers}
    for name in checkouts:  # one after the other, so that the first answer is remembered
        desktop.cwd = checkouts[name]
        assert desktop.actions("pull", "shelf") == {from_containers[name].id: "created"}
    desktop.ccsync("pull", "shelf", "--all")
    assert memory_of(desktop) == {folder_name(str(path)): name for name, path in checkouts.items()}

    laptop.ccsync("sync", "shelf")
    assert "shop.git" in laptop.ccsync("pull", "shelf", "--all", code=3).err
    assert list(laptop.sessions()) == [from_containers["blog"].id] and list(memory_of(laptop).values()) == ["blog"]


def test_repositories_at_one_path_do_not_share_a_folder_that_is_yet_to_be_cloned(from_containers, desktop):
    for _ in range(2):
        desktop.ccsync("pull", "shelf", "--all", code=3)
        (session,) = desktop.sessions().values()
        assert list(memory_of(desktop).values()) == session.prompts


def test_a_fork_of_the_repository_is_taken_once_it_was_asked_for(laptop, desktop, session, carry):
    fork = desktop.project("code/app", origin="git@example.com:bob/app.git")
    assert "--to" in desktop.ccsync("pull", "shelf", "begin", code=3).err
    desktop.ccsync("pull", "shelf", "begin", "--to", ".")
    later = laptop.session("later")
    carry(laptop, desktop)
    assert desktop.find(later.id).project == str(fork)


def test_a_session_keeps_its_repository_when_another_takes_its_folder(laptop, desktop, carry):
    """As with one ~/.claude volume under several containers, each with its own /workspace."""
    laptop.project("workspace", origin="git@example.com:one")
    first = laptop.session("about one")
    write(first.path.parent / "memory/one.md", "- one\n")
    laptop.ccsync("push", "shelf")
    (laptop.cwd / ".git/config").write_text('[remote "origin"]\n\turl = git@example.com:two\n')
    second = laptop.session("about two")
    first.say("more about one")
    projects = [desktop.project(name, origin=f"git@example.com:{name}") for name in ("one", "two")]
    known = [desktop.session("makes the checkout known", project=project) for project in projects]

    carry(laptop, desktop)

    assert [desktop.find(each.id).project for each in (first, second)] == list(map(str, projects))
    assert [(each.path.parent / "memory/one.md").exists() for each in known] == [True, False]


def test_a_fork_from_a_store_goes_where_its_parent_is(laptop, desktop, folder_store):
    session = laptop.session("begin")
    laptop.ccsync("push", "shelf")
    desktop.project("work/other-name")
    desktop.ccsync("pull", "shelf", "--all", "--to", ".")
    session.say("on the laptop")
    desktop.find(session.id).say("on the desktop")
    laptop.ccsync("push", "shelf")
    desktop.ccsync("pull", "shelf")
    desktop.ccsync("push", "shelf")

    laptop.ccsync("pull", "shelf")

    found = laptop.sessions().values()
    assert sorted(each.prompts[-1] for each in found) == ["on the desktop", "on the laptop"]
    assert {each.path.parent for each in found} == {session.path.parent}
