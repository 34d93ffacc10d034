"""All that a session needs goes with it, wherever it is kept."""

import json
import os
import re
import shutil
import time

import pytest

from ccsync.claude.folders import folder_name
from ccsync.model.names import SESSION_FOLDERS
from tests.rigs.homes import write_settings
from tests.rigs.needs import posix_only
from tests.rigs.real_client import shown, tool
from tests.rigs.sessions import line, new_id, records, write


def is_settled(computer, remote="shelf"):
    both = computer.ccsync("sync", remote, "--all", "--json").json
    return {item["action"] for half in both.values() for item in half["items"]} == {"unchanged"}


@pytest.mark.parametrize("direct", [False, True])
def test_images_uploads_and_pastes(direct, laptop, desktop, folder_store, request):
    session = laptop.session("look")
    names = [f"image-cache/{session.id}/1.png", f"uploads/{session.id}/a.pdf", "paste-cache/00ff.txt"]
    for name in [*names, "paste-cache/aaaa.txt"]:
        write(laptop.claude / name, name)
    pasted = {"1": {"id": 1, "type": "text", "contentHash": "00ff"}}
    write(laptop.claude / "history.jsonl", line(display="[Pasted]", pastedContents=pasted, sessionId=session.id))
    desktop.project()
    if direct:
        request.getfixturevalue("connect_with")(desktop, laptop)
    else:
        laptop.ccsync("push", "shelf")
    desktop.ccsync("pull", "laptop" if direct else "shelf")
    assert {name: data.decode() for name, data in desktop.files().items() if not name.endswith(".jsonl")} == {
        name: name for name in names
    }
    assert is_settled(desktop, "laptop" if direct else "shelf")
    desktop.ccsync("undo")
    assert not desktop.files()


@pytest.mark.parametrize(("there", "expected"), [("", ".claude/plans"), ("./notes", "code/app/notes")])
def test_a_plan_goes_to_where_the_destination_keeps_plans(there, expected, laptop, desktop, carry):
    write(laptop.project() / ".claude/settings.json", '{"plansDirectory": "./docs/plans"}')
    session = laptop.session().say("plan it", slug="calm-owl")
    for name in ("calm-owl.md", "calm-owl-agent-a1.md", "another.md"):
        write(laptop.cwd / "docs/plans" / name, "one")
    desktop.project()
    write_settings(desktop, {"plansDirectory": there})
    carry(laptop, desktop)
    assert sorted(os.listdir(desktop.home / expected)) == ["calm-owl-agent-a1.md", "calm-owl.md"]
    write(laptop.cwd / "docs/plans/calm-owl.md", "second")
    session.say("go on")
    carry(laptop, desktop)
    assert (desktop.home / expected / "calm-owl.md").read_text() == "second" and is_settled(desktop)


def test_a_named_task_list(laptop, desktop, carry, client):
    names = {"CLAUDE_CODE_TASK_LIST_ID": "v2", "CLAUDE_CODE_ENABLE_TASKS": "1", "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}
    for computer in (laptop, desktop):
        computer.project()
        computer.env |= names
    client.say(laptop, "go", replies=[[tool("TaskCreate", subject="Tag the release", description="today")]])
    carry(laptop, desktop)
    assert not (desktop.claude / "tasks/v2/.lock").exists()
    assert "[pending] Tag the release" in shown(client.say(desktop, "and?", "--continue", replies=[[tool("TaskList")]]))


def test_the_task_list_of_an_excluded_project_stays(laptop, desktop, carry):
    write(laptop.project("work") / ".claude/settings.json", '{"env": {"CLAUDE_CODE_TASK_LIST_ID": "day job"}}')
    laptop.session("private")
    laptop.session("begin", project=laptop.project())
    laptop.configure('exclude = ["~/work"]')
    for name in ("day-job", "hobby"):
        write(laptop.claude / "tasks" / name / "1.json", "{}")
    carry(laptop, desktop)
    assert os.listdir(desktop.claude / "tasks") == ["hobby"]


@pytest.mark.parametrize("scope", [".claude/settings.json", "code/app/.claude/settings.local.json"])
def test_memory_goes_from_one_chosen_folder_to_another(scope, laptop, desktop, carry):
    for computer in (laptop, desktop):
        computer.project()
        write(computer.home / scope, json.dumps({"autoMemoryDirectory": f"~/{computer.name}-notes"}))
    laptop.session("begin")
    for name in ("MEMORY.md", "topics/db.md", "wallet.dat", ".hidden/a.md"):
        write(laptop.home / "laptop-notes" / name, "- one\n")
    carry(laptop, desktop)
    there = desktop.home / "desktop-notes"
    assert {path.name for path in there.rglob("*.*")} == {"MEMORY.md", "db.md"}
    write(there / "MEMORY.md", "- one\n- two\n")
    carry(desktop, laptop)
    assert "two" in (laptop.home / "laptop-notes/MEMORY.md").read_text() and is_settled(laptop)


def test_one_folder_for_all_projects_is_not_mixed_into_a_single_one(laptop, desktop, folder_store):
    write_settings(laptop, {"autoMemoryDirectory": "~/notes"})
    write(laptop.home / "notes/MEMORY.md", "- one\n")
    laptop.session("begin")
    laptop.ccsync("push", "shelf")
    assert "autoMemoryDirectory" in desktop.ccsync("pull", "shelf", "--all").out
    assert not list(desktop.home.rglob("MEMORY.md"))


@pytest.mark.parametrize("folder", ["~", "~/.ssh", "~/.claude/rules", "notes", "~/x/../.ssh"])
def test_a_repository_cannot_name_just_any_folder_as_its_memory(folder, laptop):
    write(laptop.project() / ".claude/settings.json", json.dumps({"autoMemoryDirectory": folder}))
    for name in ("a.md", ".ssh/a.md", ".claude/rules/a.md", "code/app/notes/a.md", "x/a.md"):
        write(laptop.home / name, "private")
    laptop.session("begin")
    assert [item["kind"] for item in laptop.ccsync("push", "--json").json["items"]] == ["session"]


@pytest.mark.slow
def test_a_branch_brings_the_output_that_it_points_at(laptop, desktop, folder_store, client):
    laptop.project()
    parent, _ = client.record_busy_session(laptop)
    client.say(laptop, "another way", "--resume", parent, "--fork-session")
    (child,) = laptop.sessions().keys() - {parent}
    write(laptop.find(parent).folder / "tool-results/later.txt", "after the branch")
    laptop.ccsync("pack", child, "-o", desktop.project("work/app") / "b", "--allow-secrets")
    desktop.ccsync("unpack", "b", "--to", ".")
    results = [each.get("toolUseResult") for each in records(desktop.find(child).data)]
    (saved,) = [each["persistedOutputPath"] for each in results if "persistedOutputPath" in str(each)]
    assert saved.startswith(str(desktop.claude)) and os.listdir(os.path.dirname(saved)) == [os.path.basename(saved)]
    assert desktop.actions("unpack", "b") == {child: "unchanged"}
    assert desktop.ccsync("doctor", "--json").json["sessions"] == 1
    assert "39999" in shown(
        client.say(desktop, "?", "--resume", child, replies=[[tool("Bash", command=f"tail {saved}")]])
    )


def test_moving_a_branch_alone_leaves_its_parent_whole(laptop, desktop, carry):
    parent = laptop.session("begin").with_sidecars()
    output = parent.folder / "tool-results/out.txt"
    child = laptop.session().say("again", toolUseResult={"persistedOutputPath": str(output)})
    carry(laptop, desktop)
    desktop.ccsync("pull", "shelf", child.id, "--to", desktop.project("other"))
    assert len(list(desktop.claude.glob(f"projects/*/{parent.id}/tool-results/out.txt"))) == 2


def test_links_are_followed_and_stay_links(laptop, desktop, carry):
    posix_only()
    session = laptop.session("begin").with_sidecars()
    plan = laptop.claude / "plans" / f"plan-{session.id[:8]}.md"
    links = [session.path, session.folder, laptop.claude / "file-history" / session.id, plan]
    for number, path in enumerate(links):
        path.symlink_to(shutil.move(path, laptop.home / f"kept-{number}{path.suffix}"))
    desktop.project()
    carry(laptop, desktop)
    assert len(desktop.files()) == 7
    session.open_and_quit()
    write(desktop.claude / "plans" / plan.name, "# Changed\n")
    desktop.find(session.id).say("on the desktop")
    carry(desktop, laptop)
    assert session.prompts[-1] == "on the desktop" and plan.read_text() == "# Changed\n"
    assert all(path.is_symlink() for path in links)
    assert "is a link" in laptop.ccsync("move", laptop.cwd, laptop.project("new"), code=3).err


@pytest.mark.parametrize(
    "mark", [".sync-conflict-20260101-120000-ABCDEFG", " (conflicted copy 2026-01-01)", " 2", "-PC"]
)
@pytest.mark.parametrize("diverged", [False, True])
def test_a_conflict_copy_is_one_more_copy(mark, diverged, laptop, desktop, carry):
    session = laptop.session("begin")
    copy = write(session.path.with_name(f"{session.id}{mark}.jsonl"), session.data + session.turn("only in the copy"))
    if diverged:
        session.say("only in the original")
    before = copy.read_bytes()
    laptop.claude.chmod(0o700)
    (finding,) = laptop.ccsync("doctor", "--json", code=1).json["findings"]
    carry(laptop, desktop)
    last = {"only in the copy", "only in the original"} if diverged else {"only in the copy"}
    assert sorted(each.prompts[-1] for each in desktop.sessions().values()) == sorted(last)
    for command in re.findall(r"ccsync ([^&;}]+)", finding["fix"]):
        laptop.ccsync(*command.split())
    assert laptop.ccsync("doctor", "--json").json["sessions"] == len(last) and copy.read_bytes() == before


def test_a_conflict_copy_that_a_store_has_as_a_session_of_its_own(laptop, desktop, carry):
    session = laptop.session("begin")
    copy = laptop.session("in the copy", session_id=f"{session.id}-PC")
    aside = session.path.rename(laptop.home / "aside")  # alone it is stored under its name, as earlier releases did
    laptop.ccsync("push", "shelf")
    aside.rename(session.path)
    copy.path.unlink()
    assert carry(laptop, desktop) == {session.id: "created", copy.id: "created"}
    assert carry(laptop, desktop) == {session.id: "unchanged", copy.id: "unchanged"}


def test_leftover_folders_are_no_sessions(laptop, desktop, folder_store):
    write(laptop.session("begin").path.parent / new_id() / "tool-results/a.txt", "kept")
    assert "Sessions: 1 stored." in laptop.ccsync("push", "shelf").out
    assert "holds 1 session." in desktop.ccsync("remote", "add", "shelf", folder_store, "--no-encrypt").out
    assert "Sessions: 1 created." in desktop.ccsync("pull", "shelf", "--all").out
    assert b"kept" in desktop.files().values()


@pytest.mark.parametrize("configured", [False, True])
def test_rewind_restores_a_file_outside_the_project(configured, laptop, desktop, folder_store, client):
    there, here = write(laptop.home / "code/lib/util.py", "v1\n"), write(desktop.home / "src/lib/util.py", "v2\n")
    os.utime(here, (time.time() - 60,) * 2)  # the edit got here before the session, and has kept the size
    laptop.project()
    edit = [[tool("Read", file_path=str(there))], [tool("Edit", file_path=str(there), old_string="1", new_string="2")]]
    client.say(laptop, "edit it", "--add-dir", there.parent, replies=edit)
    (session_id,) = laptop.sessions()
    laptop.ccsync("push", "shelf")
    desktop.project("src/app")
    if configured:
        desktop.configure('map = {"~/src" = "~/code"}')
    desktop.ccsync("pull", "shelf", session_id, *([] if configured else ["--map", "~/code=~/src"]))
    client.rewind_to_start(desktop, session_id)
    assert (here.read_text(), there.read_text()) == ("v1\n", "v2\n")


@pytest.mark.parametrize("how", ["push and pull", "move"])
def test_a_windows_transcript_that_was_copied_by_hand(how, laptop, desktop, carry):
    posix_only()
    project = "C:\\Users\\ana\\code\\app"
    session = laptop.session("begin", project=project)
    saved = f"D:\\claude\\projects\\{folder_name(project)}\\{session.id}\\tool-results\\a.txt"
    session.append(line(type="file-history-snapshot", snapshot={"trackedFileBackups": {"src\\main.py": {}}}))
    session.append(
        session.record("user", "in src", cwd=project + "\\src", toolUseResult={"persistedOutputPath": saved})
    )
    target = laptop if how == "move" else desktop
    target.project()
    if how == "move":
        laptop.ccsync("move", project, ".")
    else:
        carry(laptop, desktop)
    arrived = target.find(session.id)
    *_, checkpoint, last = records(arrived.data)
    assert arrived.path.parent.name == folder_name(str(target.cwd)) and last["cwd"] == str(target.cwd / "src")
    assert list(checkpoint["snapshot"]["trackedFileBackups"]) == ["src/main.py"]
    assert last["toolUseResult"]["persistedOutputPath"] == str(arrived.folder / "tool-results/a.txt")


@pytest.mark.parametrize("folder", SESSION_FOLDERS)
def test_a_folder_needs_only_its_place_in_the_table(folder, laptop, desktop, carry):
    session = laptop.session("begin")
    write(laptop.claude / folder / session.id / "below/a.txt", "kept")
    desktop.project()
    carry(laptop, desktop)
    assert desktop.files()[f"{folder}/{session.id}/below/a.txt"] == b"kept"
    assert not laptop.ccsync("doctor", "--json", code=None).json["left_behind"]
