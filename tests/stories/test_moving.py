"""Each kind of move, with the installed command and the real client as the judge."""

import shutil
import stat

import pytest

from ccsync.claude.folders import folder_name
from tests.rigs.real_client import history_is_intact, shown, text


def by_bundle(laptop, desktop, target, request):
    bundle = desktop.home / "work.ccsync"
    laptop.installed("pack", "-o", bundle)
    return desktop.installed("unpack", bundle, "--to", target)


def by_push(laptop, desktop, target, request):
    request.getfixturevalue("connect_with")(laptop, desktop)
    return laptop.installed("push", "desktop", "--to", target)


def by_pull(laptop, desktop, target, request):
    request.getfixturevalue("connect_with")(desktop, laptop)
    return desktop.installed("pull", "laptop", "--to", target)


def by_s3(laptop, desktop, target, request):
    for each in (laptop, desktop):
        request.getfixturevalue("bucket").add_to(each)
    laptop.installed("push", "s3")
    return desktop.installed("pull", "s3", "auth bug", "--to", target)


@pytest.mark.parametrize("move", [by_bundle, by_push, by_pull, by_s3])
def test_a_moved_session_resumes_and_rewinds(move, laptop, desktop, client, request):
    laptop.project("code/my_app")
    session_id, before = client.record_busy_session(laptop)
    source = laptop.find(session_id).folder
    output = {path.name: path.read_bytes() for path in source.glob("tool-results/*")}
    target = desktop.project("work/the app")
    shutil.copytree(laptop.cwd, target, dirs_exist_ok=True)

    done = move(laptop, desktop, target, request)
    shutil.rmtree(laptop.home)

    assert done.out.splitlines()[-1].strip() == f"cd '{target}' && claude --resume {session_id}"
    arrived = desktop.find(session_id).folder
    assert output and {path.name: path.read_bytes() for path in arrived.glob("tool-results/*")} == output
    assert b"the subagent's answer" in next(arrived.glob("subagents/agent-*.jsonl")).read_bytes()
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in desktop.claude.rglob("*"))
    for how in (["--continue"], ["--resume", "auth bug"], ["--resume", session_id]):
        assert history_is_intact(before, client.say(desktop, "go on", *how))
    assert (target / "src/main.py").read_text() == "print('v2')\n"
    client.rewind_to_start(desktop, session_id)
    assert (target / "src/main.py").read_text() == "print('v1')\n"


@pytest.mark.slow
def test_there_and_back_only_appends(laptop, desktop, client, connect):
    connect(laptop, desktop)
    laptop.project("code/app", origin="git@example.com:team/app.git")
    desktop.project("work/app")
    session_id, _ = client.record_busy_session(laptop)
    earlier = laptop.find(session_id).data

    laptop.installed("push", "desktop", "--to", desktop.cwd)
    there = client.say(desktop, "from the desktop", "--continue")
    laptop.installed("pull", "desktop")

    assert laptop.find(session_id).data.startswith(earlier)
    assert history_is_intact(there, client.say(laptop, "back again", "--continue"))
    client.rewind_to_start(laptop, session_id)
    assert (laptop.cwd / "src/main.py").read_text() == "print('v1')\n"


@pytest.mark.slow
def test_both_halves_of_a_fork_resume(laptop, desktop, client, connect):
    connect(laptop, desktop)
    laptop.project()
    desktop.project()
    session_id, _ = client.record_busy_session(laptop)
    laptop.ccsync("push", "desktop")
    first = client.say(desktop, "the desktop's way", "--continue")
    second = client.say(laptop, "the laptop's way", "--continue")

    (item,) = [each for each in laptop.ccsync("pull", "desktop", "--json").json["items"] if each["fork"]]

    halves = {half["last_prompt"]: half for half in item["fork"]}
    assert halves["the desktop's way"]["id"] == session_id
    assert halves["the laptop's way"]["title"] == "auth bug (from laptop)"
    assert history_is_intact(first, client.say(laptop, "more", "--resume", session_id))
    assert history_is_intact(second, client.say(laptop, "more", "--resume", "auth bug (from laptop)"))
    client.rewind_to_start(laptop, halves["the laptop's way"]["id"])
    assert (laptop.cwd / "src/main.py").read_text() == "print('v1')\n"


@pytest.mark.slow
@pytest.mark.parametrize("command", ["/rename other", "/model sonnet", "/context"])
def test_a_local_command_is_no_conflict_and_hides_nothing(command, laptop, desktop, client, folder_store):
    laptop.project()
    desktop.project()
    client.say(laptop, "begin")
    laptop.ccsync("push", "shelf")
    desktop.ccsync("pull", "shelf")
    client.run(desktop, "--continue", "-p", command)
    client.say(laptop, "a new turn", "--continue", replies=[[text("a new answer")]])
    laptop.ccsync("push", "shelf")

    assert list(desktop.actions("pull", "shelf").values()) == ["appended"]
    assert "a new answer" in shown(client.say(desktop, "go on", "--continue"))


@pytest.mark.slow
def test_a_session_that_the_client_has_open_is_skipped(laptop, desktop, client, connect):
    connect(laptop, desktop)
    laptop.project()
    desktop.project()
    client.say(laptop, "begin")
    laptop.ccsync("push", "desktop")
    laptop.sessions().popitem()[1].say("more")
    seen = []

    def push_meanwhile():
        seen.append(laptop.installed("push", "desktop", code=None))
        return [text("ok")]

    client.say(desktop, "busy", "--continue", replies=[push_meanwhile])

    assert seen[0].code == 3
    assert '"begin": it is running on desktop' in seen[0].err


@pytest.mark.parametrize(
    "name", ["a b.c_d", "ação", "ac\u0327a\u0303o", "r🚀x", "日本語", "x" * 120 + "/" + "é🚀" * 30, "-$(x) 'q'"]
)
def test_the_folder_name_is_the_clients(name, laptop, client):
    link = laptop.home / "link"
    link.symlink_to(laptop.project(name))
    real, laptop.cwd = laptop.cwd, link

    client.say(laptop, "hello")

    assert [folder.name for folder in (laptop.claude / "projects").iterdir()] == [folder_name(str(real))]
