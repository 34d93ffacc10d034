import pytest

from ccsync.model.naming import LINUX, MACOS, WINDOWS
from ccsync.model.place import join
from tests.rigs.values import place


def test_paths_are_joined_in_the_style_of_their_machine():
    assert join("posix", "/a/", "b/c", "d") == "/a/b/c/d"
    assert join("posix", "/", "a") == "/a"
    assert join("posix", "/") == "/"
    assert join("windows", "C:\\", "b/c", "d") == "C:\\b\\c\\d"


@pytest.mark.parametrize(
    ("naming", "path", "base", "parts"),
    [
        (LINUX, "/a/b/c", "/a", ("b", "c")),
        (LINUX, "/a", "/a/", ()),
        (LINUX, "/a", "/", ("a",)),
        (LINUX, "/app2", "/app", None),
        (LINUX, "/a", "/a/b", None),
        (LINUX, "/A/b", "/a", None),
        (LINUX, "/a", "", None),
        (LINUX, "/caf\u00e9/b", "/cafe\u0301", None),
        (MACOS, "/Caf\u00e9/B", "/cafe\u0301", ("B",)),
        (WINDOWS, "c:/users/Ana/App", "C:\\Users", ("Ana", "App")),
        (WINDOWS, "D:\\a\\b", "C:\\a", None),
        (WINDOWS, "\\\\server\\share\\a", "\\\\SERVER\\share", ("a",)),
    ],
)
def test_a_path_is_below_another_by_whole_names(naming, path, base, parts):
    assert naming.parts_below(path, base) == parts


@pytest.mark.parametrize(
    "origin",
    [
        "https://example.com/ana/app",
        "https://user@Example.com:8443/Ana/App.git/",
        "git@example.com:ana/app.git",
        "example.com:/ana/app",
        "ssh://git@example.com:2222/ana/app.git",
        "git+ssh://example.com/ana/app",
    ],
)
def test_every_address_of_a_repository_gives_the_same_name(origin):
    assert place(origin=origin).repository == "example.com/ana/app"


def test_an_origin_on_disk_has_no_host():
    assert place(origin="/srv/app.git").repository == "/srv/app"
    assert place(origin="file:///srv/app.git").repository == "/srv/app"
    assert place(origin="C:/git/app").repository == "c:/git/app"


def test_a_project_is_known_by_its_origin_or_else_its_path_or_else_its_folder():
    assert place(origin="git@example.com:app").identity == "example.com/app"
    assert place(project="/home/ana/src/app").identity == "~/src/app"
    assert place(project="/home/ana").identity == "~"
    assert place(project="/srv/app").identity == "/srv/app"
    assert place(project="", folder="-srv-app").identity == "-srv-app"


def test_a_path_below_the_home_is_the_same_identity_on_windows():
    assert place(style="windows", home="C:\\Users\\Bob", project="C:\\Users\\Bob\\src\\app").identity == "~/src/app"


@pytest.mark.parametrize(
    ("project", "inside", "checkout"),
    [
        ("/app", (), "/app"),
        ("/app/src/lib", ("src", "lib"), "/app"),
        ("/app/.claude/worktrees", (".claude", "worktrees"), "/app"),
        ("/app/.claude/worktrees/fix/src", (".claude", "worktrees", "fix", "src"), "/app/.claude/worktrees/fix"),
    ],
)
def test_a_session_edits_its_worktree_or_else_the_root(project, inside, checkout):
    found = place(project=project, root="/app")
    assert (found.inside, found.checkout) == (inside, checkout)


def test_subfolders_and_worktrees_are_within_a_project():
    assert place(project="/app/src").within("/app")
    assert place(project="/elsewhere/fix", main="/app").within("/app")
    assert not place(project="/app2").within("/app")
    assert not place(project="/app").within("/app/src")
