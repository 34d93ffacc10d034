import pytest


def excluded(computer, *arguments):
    return computer.ccsync("exclude", *arguments, "--json").json["exclude"]


@pytest.mark.parametrize("name", ["plain", "with [brackets] & $HOME", "{a,b} 100%"])
def test_a_project_is_left_out_and_let_back_in(laptop, folder_store, name):
    laptop.configure("# my notes")
    other = laptop.session("other", project=laptop.project("code/plain-too"))
    session = laptop.session("private", project=laptop.project(f"code/{name}"))
    (pattern,) = excluded(laptop)
    assert excluded(laptop, ".") == excluded(laptop, "--list") == [pattern] and pattern.startswith("~/code/")
    assert laptop.actions("push", "shelf", "--all").keys() == {other.id}

    assert excluded(laptop, "--remove", pattern) == []

    assert session.id in laptop.actions("push", "shelf", "--all") and "# my notes" in laptop.config.read_text()


def test_a_glob_needs_no_folder_and_a_slip_is_refused(laptop):
    assert excluded(laptop, "~/clients/*") == ["~/clients/*"]
    assert "is no folder" in laptop.refused("exclude", "~/cleints")
    assert "all of them" in laptop.refused("exclude", code=2)
    laptop.project()
    assert "~/clients/*" in laptop.refused("exclude", "--remove")


@pytest.mark.parametrize("typed", ["soon", "0h", "5"])
def test_a_pause_needs_a_length_of_time(laptop, typed):
    assert "30min" in laptop.refused("pause", typed, code=2)
