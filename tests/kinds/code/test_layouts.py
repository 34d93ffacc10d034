"""Clones that are laid out or spelt differently, or that are not there at all."""

import shutil
from pathlib import Path

import pytest

from ccsync.claude.folders import folder_name
from tests.kinds.code.checkouts import branch, code_actions, commit, follow_hint, git, read, send, state, status, talk
from tests.rigs.needs import need_program, posix_only
from tests.rigs.real_client import shown
from tests.rigs.sessions import write


def make_bare(computer, git_folder=".bare"):
    """Replaces the clone by a bare one, with a worktree of main beside it, and goes there."""
    top, origin = computer.cwd, git(computer, "remote get-url origin")
    shutil.move(top, computer.home / "first-clone")
    shutil.rmtree(computer.claude)
    computer.git("clone", "--bare", origin, top / git_folder, at=computer.home)
    if git_folder == ".bare":
        write(top / ".git", "gitdir: ./.bare\n")
    computer.git("worktree", "add", top / "main", "main", at=top / git_folder)
    computer.cwd = top / "main"
    return talk(computer)


def add_worktree(computer, name, folder):
    """Returns the session in a new worktree, which has a file of the branch's name."""
    git(computer, f"worktree add -b {name} ../{folder}")
    write(computer.cwd.with_name(folder) / f"{name}.txt", name)
    return talk(computer, at=computer.cwd.with_name(folder))


def listed(computer):
    return {each["id"] for each in computer.ccsync("list", "--json").json["sessions"]}


@pytest.mark.parametrize("git_folder", [".bare", ".git", "app.git"])
@pytest.mark.parametrize("there", ["bare", "plain", "bare, by --to"])
def test_the_worktrees_of_a_bare_repository_stay_apart(git_folder, there, laptop, desktop, session):
    on_main = make_bare(laptop, git_folder)
    if there != "plain":
        make_bare(desktop)
    write(laptop.cwd / "main.txt", "main")
    on_feature = add_worktree(laptop, "feature", "feature")

    send(laptop, desktop, *["--to", desktop.cwd.parent] * there.endswith("--to"))

    worktree = desktop.cwd.with_name("app-feature" if there == "plain" else "feature")
    assert state(desktop) == state(laptop) and state(desktop, worktree) == state(
        laptop, laptop.cwd.with_name("feature")
    )
    assert [desktop.find(each.id).project for each in (on_main, on_feature)] == [str(desktop.cwd), str(worktree)]
    assert {on_main.id, on_feature.id} <= listed(desktop)
    write(worktree / "feature.txt", "changed")
    begun_there = talk(desktop, at=worktree)
    send(desktop, laptop)
    assert (laptop.cwd.with_name("feature") / "feature.txt").read_text() == "changed" and branch(laptop) == "main"
    assert laptop.find(begun_there.id).project == str(laptop.cwd.with_name("feature"))


def test_a_worktree_does_not_take_over_the_only_one_of_a_bare_repository(laptop, desktop, session):
    for each in (laptop, desktop):
        make_bare(each)
    add_worktree(laptop, "feature", "feature")
    old, laptop.cwd = laptop.cwd, laptop.cwd.with_name("feature")
    laptop.git("worktree", "remove", old)
    send(laptop, desktop)
    assert (branch(desktop), status(desktop), branch(desktop, desktop.cwd.with_name("feature"))) == (
        "main",
        [],
        "feature",
    )


@pytest.mark.parametrize("bare", ["both", "laptop", "desktop"])
def test_the_client_reads_the_memory_of_a_bare_repository(bare, laptop, desktop, session, client):
    for each in (laptop, desktop):
        if bare in ("both", each.name):
            make_bare(each)
    root = laptop.cwd if bare == "desktop" else laptop.cwd.with_name(".bare")
    write(laptop.claude / "projects" / folder_name(str(root)) / "memory/MEMORY.md", "- ZEBRA\n")
    send(laptop, desktop)
    assert "ZEBRA" in shown(client.say(desktop, "hello"))


def test_a_removed_worktree_is_not_made_again_and_its_sessions_stay_in_the_project(laptop, desktop, session):
    sessions = [add_worktree(laptop, name, f"app-{name}") for name in ("merged", "parked")]
    laptop.ccsync("push", "hub")
    git(laptop, "add .", "commit -m done", at=laptop.cwd.with_name("app-merged"))
    git(laptop, "merge merged", "push", "worktree remove ../app-merged", "branch -d merged")
    git(laptop, "worktree remove --force ../app-parked")

    send(laptop, desktop)

    assert len(git(desktop, "worktree list").splitlines()) == 1 and read(desktop, "merged.txt") == "merged"
    for each in (laptop, desktop):
        assert {one.id for one in sessions} <= listed(each)
        found = each.ccsync("search", "go on", "--json").json["sessions"]
        assert {one.id for one in sessions} <= {one["id"] for one in found}
    begun_there = talk(desktop)
    send(desktop, laptop)
    assert laptop.find(begun_there.id).project == str(laptop.cwd)


def test_a_worktree_whose_work_is_in_main_is_not_made(laptop, desktop, session):
    in_worktree = add_worktree(laptop, "fix", "app-fix")
    laptop.ccsync("push", "hub")
    git(laptop, "add .", "commit -m done", "push origin HEAD:main", at=laptop.cwd.with_name("app-fix"))
    git(desktop, "pull")
    desktop.ccsync("pull", "hub")
    assert len(git(desktop, "worktree list").splitlines()) == 1 and in_worktree.id in listed(desktop)


def test_resume_brings_no_draft_of_a_worktree_that_was_merged(laptop, desktop, session):
    in_worktree = add_worktree(laptop, "fix", "app-fix")
    laptop.ccsync("push", "hub")
    write(laptop.cwd.with_name("app-fix") / "fix.txt", "final")
    git(laptop, "add .", "commit -m done", at=laptop.cwd.with_name("app-fix"))
    git(laptop, "merge fix", "push", "worktree remove ../app-fix", "branch -d fix")
    laptop.ccsync("push", "hub")
    git(desktop, "pull")
    desktop.ccsync("resume", in_worktree.id, "--from", "hub", "--json")
    assert (branch(desktop), read(desktop, "fix.txt")) == ("main", "final")


@pytest.mark.parametrize("layout", ["plain", "bare"])
def test_a_session_that_came_before_its_code_gets_its_worktree_when_named(layout, laptop, desktop, session):
    for each in (laptop, desktop) if layout == "bare" else ():
        make_bare(each)
    in_worktree = add_worktree(laptop, "fix", "app-fix")
    send(laptop, desktop, "--no-code")
    desktop.ccsync("pull", "hub", in_worktree.id)
    worktree = desktop.cwd.with_name("app-fix")
    assert desktop.find(in_worktree.id).project == str(worktree) and branch(desktop) == "main"
    assert state(desktop, worktree) == state(laptop, laptop.cwd.with_name("app-fix"))


@pytest.mark.parametrize("has_origin", [True, False])
def test_a_project_that_was_moved_is_cloned_once(has_origin, laptop, session, computer, hub):
    if not has_origin:
        git(laptop, "remote remove origin")
    laptop.ccsync("push", "hub")
    old, laptop.cwd = laptop.cwd, laptop.cwd.rename(laptop.cwd.with_name("shop"))
    laptop.ccsync("move", old, laptop.cwd)
    write(laptop.cwd / "wip.txt", "wip")
    talk(laptop)
    laptop.ccsync("push", "hub")
    third = computer("third", "eve")
    third.ccsync("remote", "add", "hub", hub, "--no-encrypt")
    third.ccsync("pull", "hub", "--all", "--clone")
    assert list((third.home / "code").iterdir()) == [third.home / "code/shop"]
    assert {each.project for each in third.sessions().values()} == {str(third.home / "code/shop")}
    assert state(third, third.home / "code/shop") == state(laptop)


def test_a_clone_of_a_bare_layout_keeps_its_names(laptop, session, computer, hub):
    make_bare(laptop)
    add_worktree(laptop, "hot", "hot")
    laptop.ccsync("push", "hub")
    third = computer("third", "eve")
    third.ccsync("remote", "add", "hub", hub, "--no-encrypt")
    third.ccsync("pull", "hub", "--all", "--clone")
    assert sorted(path.name for path in (third.home / "code/app").iterdir()) == ["hot", "main"]


@pytest.fixture
def spelt_differently(laptop, desktop, session):
    git(laptop, "remote set-url origin git@example.com:team/app.git")
    git(desktop, "remote set-url origin git@work:team/app.git")
    write(laptop.cwd / "one.txt", "one")
    laptop.ccsync("push", "hub")


def assert_the_way_back_works(laptop, desktop):
    assert read(desktop, "one.txt") == "one"
    begun_there = talk(desktop)
    write(desktop.cwd / "one.txt", "two")
    send(desktop, laptop)
    assert laptop.find(begun_there.id).project == str(laptop.cwd) and read(laptop, "one.txt") == "two"
    for each in (laptop, desktop):
        each.ccsync("sync", "hub")
    assert set(code_actions(laptop, "push", "hub") + code_actions(desktop, "push", "hub")) == {"unchanged"}


def test_an_alias_that_ssh_resolves_needs_no_word(laptop, desktop, spelt_differently):
    posix_only()
    need_program("ssh")
    write(desktop.home / ".ssh/config", "Host work\n  HostName example.com\n")
    write(laptop.home / ".ssh/config", "Host example.com\n  HostName ssh.example.com\n")
    desktop.ccsync("pull", "hub")
    assert_the_way_back_works(laptop, desktop)


def test_an_origin_that_git_spells_out_needs_no_word(laptop, desktop, spelt_differently):
    git(desktop, "config url.git@example.com:.insteadOf git@work:")
    desktop.ccsync("pull", "hub")
    assert_the_way_back_works(laptop, desktop)


def test_another_spelling_is_named_if_nothing_else_is_found(desktop, spelt_differently):
    assert "also has 1 session of git@example.com:team/app.git" in desktop.refused("pull", "hub")


def test_another_spelling_is_named_and_is_said_once_for_both_directions(laptop, desktop, spelt_differently):
    desktop.ccsync("push", "hub")
    done = desktop.ccsync("pull", "hub")
    assert "also has 1 session of git@example.com:team/app.git" in done.out
    follow_hint(desktop, done)
    assert_the_way_back_works(laptop, desktop)


def test_clones_with_no_origin_are_one_once_that_is_said(laptop, desktop, session):
    for each in (laptop, desktop):
        git(each, "remote remove origin")
    desktop.cwd = desktop.cwd.rename(desktop.cwd.with_name("other-name"))
    write(laptop.cwd / "one.txt", "one")
    send(laptop, desktop, session.id, "--to", desktop.cwd)
    assert_the_way_back_works(laptop, desktop)


def test_a_session_that_is_put_into_another_project_joins_no_two(laptop, desktop, session):
    laptop.ccsync("push", "hub")
    other = desktop.project("work/other", origin="git@example.com:team/other.git")
    desktop.ccsync("pull", "hub", session.id, "--to", other, "--no-code")
    of_the_other = desktop.session("secret", project=other)
    desktop.ccsync("push", "hub", "--no-code")
    laptop.ccsync("pull", "hub", code=None)
    assert of_the_other.id not in laptop.sessions()


@pytest.fixture
def idea(laptop, hub):
    """A session in a repository that has no remote, with two branches and uncommitted work."""
    git(laptop, "init", at=laptop.project("code/idea"))
    commit(laptop, "first.txt")
    git(laptop, "switch -c feature")
    commit(laptop, "second.txt")
    write(laptop.cwd / "wip.txt", "wip")
    session = talk(laptop)
    laptop.ccsync("push", "hub")
    return session


def assert_made(laptop, desktop, folder="code/idea"):
    assert state(desktop, desktop.home / folder) == state(laptop)
    assert git(desktop, "branch -v", at=desktop.home / folder) == git(laptop, "branch -v")


@pytest.mark.parametrize("earlier_pull", [False, True])
def test_clone_makes_a_repository_that_has_no_origin(earlier_pull, laptop, desktop, idea):
    if earlier_pull:
        done = desktop.ccsync("pull", "hub", "--all", code=3)
        assert "--clone" in done.err and "no origin to clone" not in done.out
    planned = desktop.ccsync("pull", "hub", "--all", "--clone", "-n", "--json").json["items"]
    assert planned[0]["action"] == "cloned" and not (desktop.home / "code").exists()
    assert "it has feature, main, and no other" in desktop.ccsync("pull", "hub", "--all", "--clone").out
    assert_made(laptop, desktop)
    desktop.cwd = desktop.home / "code/idea"
    write(desktop.cwd / "wip.txt", "more")
    send(desktop, laptop)
    assert read(laptop, "wip.txt") == "more"


def test_a_push_makes_it_on_the_other_machine(laptop, desktop, idea, connect):
    connect(laptop, desktop)
    laptop.ccsync("push", "desktop", "--clone")
    assert_made(laptop, desktop)


@pytest.mark.parametrize(
    ("options", "typed", "folder"),
    [([], "y\n", "code/idea"), (["--clone"], None, "code/idea"), (["--to", "new"], "y\n", "new")],
    ids=["offered", "asked for", "elsewhere"],
)
def test_resume_makes_a_missing_project(options, typed, folder, laptop, desktop, idea):
    done = desktop.ccsync("resume", idea.id, "--from", "hub", "--json", *options, typed=typed)
    assert_made(laptop, desktop, folder)
    assert desktop.find(idea.id).project == str(desktop.home / folder)
    assert ("the snapshot from laptop into" in done.err) or not typed


@pytest.mark.parametrize("typed", ["n\n", None])
def test_resume_makes_nothing_unasked_and_names_the_two_ways(typed, desktop, idea):
    said = desktop.ccsync("resume", idea.id, "--from", "hub", code=1, typed=typed).err
    assert "--to" in said and "--clone" in said and not (desktop.home / "code").exists()


def test_resume_offers_the_clone_and_takes_a_folder(laptop, desktop, session, computer, hub):
    write(laptop.cwd / "wip.txt", "wip")
    laptop.ccsync("push", "hub")
    third = computer("third", "eve")
    third.ccsync("remote", "add", "hub", hub, "--no-encrypt")
    third.ccsync("resume", session.id, "--from", "hub", "--json", typed="y\n")
    assert state(third, third.home / "code/app") == state(laptop)

    checkout, desktop.cwd = desktop.cwd.rename(desktop.home / "unknown"), desktop.home
    desktop.ccsync("resume", session.id, "--from", "hub", "--json", "--to", checkout)
    assert state(desktop, checkout) == state(laptop)


def test_worktrees_with_one_last_name_and_one_whose_name_is_taken_stay_apart(laptop, desktop, session):
    for name, folder in (("one", "../a/work"), ("two", "../b/work"), ("three", "../app-three")):
        git(laptop, f"worktree add -b {name} {folder}")
        write((laptop.cwd / folder / "which.txt").resolve(), name)
        talk(laptop, at=(laptop.cwd / folder).resolve())
    other = write(desktop.cwd.with_name("app-three") / "other.txt", "another project")
    send(laptop, desktop)
    made = [Path(line.split()[0]) for line in git(desktop, "worktree list").splitlines()[1:]]
    found = {branch(desktop, path): (path / "which.txt").read_text() for path in made}
    assert found == {name: name for name in ("one", "two", "three")}
    assert list(other.parent.iterdir()) == [other] and not status(desktop)


def test_a_session_begun_in_a_worktree_goes_to_the_one_on_its_branch(laptop, desktop, session):
    git(desktop, "worktree add -b fix ../elsewhere")
    in_worktree = add_worktree(laptop, "fix", "app-fix")
    send(laptop, desktop, "--no-code")
    assert desktop.find(in_worktree.id).project == str(desktop.cwd.with_name("elsewhere"))


@pytest.mark.parametrize("layout", ["separate git folder", "remote with another name"])
def test_other_ordinary_clones_are_the_project(layout, laptop, desktop, session):
    if layout == "separate git folder":
        desktop.git("init", "--separate-git-dir", desktop.home / "app.git")
    else:
        git(desktop, "remote rename origin upstream")
    write(laptop.cwd / "one.txt", "one")
    send(laptop, desktop)
    assert_the_way_back_works(laptop, desktop)


def test_a_repository_that_gets_an_origin_stays_the_same_project(laptop, desktop, idea, tmp_path):
    desktop.ccsync("pull", "hub", "--all", "--clone")
    desktop.cwd = desktop.home / "code/idea"
    laptop.git("init", "--bare", tmp_path / "idea.git")
    laptop.git("remote", "add", "origin", tmp_path / "idea.git")
    write(laptop.cwd / "one.txt", "one")
    send(laptop, desktop)
    assert_the_way_back_works(laptop, desktop)


def test_undo_takes_back_that_two_spellings_are_one(laptop, desktop, spelt_differently):
    desktop.ccsync("push", "hub")
    follow_hint(desktop, desktop.ccsync("pull", "hub"))
    desktop.ccsync("undo")
    assert "also has 1 session of git@example.com" in desktop.ccsync("pull", "hub").out and not status(desktop)
