"""Memory, prompt history and set-up files."""

import json
import os
import shutil

import pytest

from tests.rigs.real_client import shown
from tests.rigs.sessions import memory, records, write

SETTINGS = json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}})


def test_the_model_is_given_the_memory_that_came_with_a_worktree_session(laptop, desktop, client, folder_store):
    for computer, path in ((laptop, "code/app"), (desktop, "work/app")):
        computer.project(path)
        computer.git("init")
        computer.git("remote", "add", "origin", "git@example.com:app")
    write(memory(laptop), "- The staging port is 7741.\n")
    session = laptop.session("begin", project=laptop.cwd / ".claude/worktrees/fix")
    laptop.ccsync("push", "shelf", session.id)
    desktop.ccsync("pull", "shelf", session.id)
    assert "The staging port is 7741." in shown(client.say(desktop, "hello"))


@pytest.mark.parametrize("direct", [False, True])
def test_the_side_that_changed_wins_and_both_are_kept_if_both_did(direct, laptop, desktop, shared, request):
    if direct:
        request.getfixturevalue("connect_with")(laptop, desktop)

    def exchange():
        order = [(laptop, "desktop")] if direct else [(laptop, "shelf"), (desktop, "shelf"), (laptop, "shelf")]
        return "".join(computer.ccsync("sync", remote).out for computer, remote in order)

    write(memory(laptop), "- one\n")
    write(memory(laptop, "topic.md"), "first")
    exchange()
    write(memory(desktop, "topic.md"), "second, from the desktop")
    exchange()
    assert memory(laptop, "topic.md").read_text() == "second, from the desktop"

    for computer in (laptop, desktop):
        write(memory(computer), f"- one\n- {computer.name}\n")
        write(memory(computer, "topic.md"), f"{computer.name} again")
    assert "changed on two machines" in exchange()
    exchange()

    for computer in (laptop, desktop):
        assert sorted(memory(computer).read_text().splitlines()) == ["- desktop", "- laptop", "- one"]
        kept = sorted(path.read_text() for path in memory(computer).parent.glob("topic*"))
        assert kept == ["desktop again", "laptop again"]


def test_projects_that_share_a_memory_folder_are_warned_of(laptop, folder_store):
    for name in ("a-b", "a/b"):
        laptop.session(name, project=laptop.project(name))
    write(memory(laptop), "- x\n")
    for name in ("a-b", "a/b"):
        laptop.project(name)
        assert "share one memory folder" in laptop.ccsync("push", "shelf", "--dry-run").out


def test_prompt_history_is_added_once(laptop, desktop, carry):
    session = laptop.session("begin").typed("one")
    desktop.session("own").typed("the desktop's own")
    carry(laptop, desktop)
    session.typed("two")
    for _ in range(2):
        carry(laptop, desktop)
        carry(desktop, laptop)
    found = records((desktop.claude / "history.jsonl").read_bytes())
    assert [each["display"] for each in found] == ["the desktop's own", "one", "two"]
    assert {each["project"] for each in found} == {str(desktop.cwd)}


@pytest.fixture
def set_up(laptop):
    wanted = ["CLAUDE.md", "keybindings.json", "skills/x/SKILL.md", "skills/x/run.sh"]
    wanted += [f"{folder}/a.md" for folder in ("rules", "agents", "commands", "output-styles")]
    for name in [*wanted, ".credentials.json", "plugins/cache/x", "skills/x/node_modules/y.js", "../.claude.json"]:
        write(laptop.claude / name, name)
    (laptop.claude / "skills/x/run.sh").chmod(0o755)
    write(laptop.claude / "settings.json", SETTINGS)
    write(laptop.project(origin="git@example.com:app") / "CLAUDE.local.md", "local notes")
    laptop.session("begin")
    return wanted


@pytest.mark.parametrize("direct", [False, True])
def test_a_new_machine_gets_what_the_user_wrote(direct, laptop, desktop, set_up, folder_store, request):
    if direct:
        request.getfixturevalue("connect_with")(desktop, laptop)
    else:
        laptop.ccsync("push", "shelf", "--all", "--setup")
    pull = ("pull", "laptop" if direct else "shelf", "--all", "--setup")

    said = desktop.ccsync(*pull).out

    arrived = {name for name in desktop.files() if not name.startswith("projects/")}
    assert arrived == set(set_up)
    assert all(
        part in said for part in ("say done", "needs your consent", "Log in", "git clone", "git@example.com:app")
    )
    assert os.access(desktop.claude / "skills/x/run.sh", os.X_OK)
    assert not (desktop.home / "code").exists()

    desktop.project(origin="git@example.com:app")
    assert "say done" in desktop.ccsync(*pull, typed="y\n").err
    assert (desktop.claude / "settings.json").read_text() == SETTINGS
    assert (desktop.cwd / "CLAUDE.local.md").read_text() == "local notes"


def test_set_up_needs_the_flag_on_both_ends(laptop, desktop, set_up, folder_store):
    for pushed, pulled in ([[], ["--setup"]], [["--setup"], []]):
        laptop.ccsync("push", "shelf", "--all", *pushed)
        desktop.ccsync("pull", "shelf", "--all", *pulled)
        assert all(name.startswith("projects/") for name in desktop.files())


def test_a_bundle_has_memory_and_history_only_with_setup(laptop, desktop):
    laptop.session("begin").typed("typed")
    write(memory(laptop), "- private\n")
    desktop.project()
    for packed, unpacked, count in ([[], ["--setup"], 1], [["--setup"], [], 1], [["--setup"], ["--setup"], 3]):
        assert "embeds your global CLAUDE.md" in laptop.ccsync("pack", "-o", desktop.cwd / "b", *packed).out
        desktop.ccsync("unpack", "b", *unpacked)
        assert len(desktop.files()) == count
        shutil.rmtree(desktop.claude)


def test_hooks_of_every_type_are_shown_and_ccsyncs_own_are_explained(laptop, desktop, folder_store, connect):
    connect(desktop, laptop)
    write(
        laptop.claude / "settings.json", '{"hooks": {"Stop": [{"hooks": [{"type": "http", "url": "http://x.test"}]}]}}'
    )
    laptop.ccsync("hooks", "install", "shelf")
    said = desktop.ccsync("pull", "laptop", "--all", "--setup").out
    assert "http://x.test" in said and "ccsync init" in said
