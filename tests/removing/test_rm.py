"""`ccsync rm`, with and without --purge, and what `store forget` takes besides a session."""

import os
import shutil
import subprocess
import time

import pytest

import ccsync
from ccsync.bundle.archive import ZSTD_MAGIC, zstd
from tests.rigs.needs import need_program
from tests.rigs.real_client import shown, text
from tests.rigs.sessions import line, write

SECRET = "HUNTER2XYZ"


def traces(*folders):
    """Returns the files that have the secret, compressed or not."""
    found = []
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        data = path.read_bytes()
        if data.startswith(ZSTD_MAGIC):
            data = zstd.decompress(data)
        if SECRET.lower().encode() in data.lower():
            found.append(path)
    return found


def days_later(monkeypatch, days, now=time.time):
    monkeypatch.setattr(time, "time", lambda: now() + days * 86_400)


@pytest.fixture
def junk(laptop, shared):
    session = laptop.session().typed(f"the password is {SECRET}").with_sidecars()
    write(laptop.claude / "plans" / f"plan-{session.id[:8]}.md", SECRET)
    write(laptop.claude / "paste-cache/0123.txt", SECRET)
    with (laptop.claude / "history.jsonl").open("ab") as history:
        pasted = {"1": {"contentHash": "0123"}}
        history.write(
            line(display="[Pasted]", pastedContents=pasted, timestamp=5, project=str(laptop.cwd), sessionId=session.id)
        )
    return session


@pytest.fixture
def vault(laptop, desktop, shared, tmp_path):
    for each in (laptop, desktop):
        each.ccsync("remote", "add", "vault", tmp_path / "vault", "--default")


def test_it_goes_everywhere_and_a_pull_by_name_brings_it_back(laptop, desktop, junk, exchange, request):
    exchange()
    before = {name: data for name, data in desktop.files().items() if name != "history.jsonl"}
    assert laptop.actions("rm", junk.id[:8], "--yes") == {junk.id: "removed"}
    exchange()
    exchange()
    for each in (laptop, desktop):
        assert not [name for name in each.files() if junk.id[:8] in name] and len(each.sessions()) == 1

    remote = "shelf" if "a store" in request.node.name else "desktop"
    if remote == "desktop":  # so that only the other machine has kept it
        shutil.rmtree(laptop.claude / "ccsync/removed")
    assert laptop.actions("pull", remote, "password")[junk.id] == "created"
    exchange()
    assert {name: data for name, data in desktop.files().items() if name != "history.jsonl"} == before
    assert junk.id in laptop.sessions()


def test_it_shows_what_will_go_and_asks_once(laptop, junk, shared):
    before = laptop.files()
    assert "--yes" in laptop.refused("rm", junk.id)
    assert "the password is" in laptop.ccsync("rm", junk.id, typed="n\n", code=1).err
    assert laptop.actions("rm", junk.id, "-n") == {junk.id: "removed"} and laptop.files() == before
    assert "no session matches" in laptop.refused("rm", junk.id, "no such thing", "--yes")
    assert laptop.ccsync("rm", junk.id, shared[0].id, typed="y\n").err.count("Go ahead?") == 1
    assert not laptop.sessions() and "removed already" in laptop.refused("rm", junk.id, "--yes")


def test_an_open_session_is_refused_here_and_waits_elsewhere(laptop, desktop, junk, sync):
    sync(laptop, desktop)
    here, there = junk.running(), desktop.find(junk.id).running()
    laptop.refused("rm", junk.id, "--yes")
    here.unlink()
    laptop.ccsync("rm", junk.id, "--yes")
    sync(desktop, code=3)
    assert junk.id in desktop.sessions()
    there.unlink()
    sync(desktop, laptop)
    assert junk.id not in {**desktop.sessions(), **laptop.sessions()}


def test_turns_that_the_remover_had_not_seen_keep_it(laptop, desktop, junk, exchange):
    exchange()
    desktop.find(junk.id).say("precious")
    laptop.ccsync("rm", junk.id, "--yes")
    assert "had not seen" in exchange()
    assert junk.prompts[-1] == desktop.find(junk.id).prompts[-1] == "precious"


def test_a_machine_that_only_pushes_does_not_bring_it_back(laptop, desktop, junk, sync):
    sync(laptop, desktop)
    laptop.ccsync("rm", junk.id, "--yes")
    assert desktop.actions("push", "shelf")[junk.id] == "left-out"
    assert junk.id[:8] not in laptop.ccsync("list", "shelf").out and junk.id not in laptop.actions("pull", "shelf")
    planned = desktop.ccsync("sync", "shelf", "-n", "--json").json
    done = desktop.ccsync("sync", "shelf", "--json").json
    assert [planned[half]["items"] for half in ("pull", "push")] == [done[half]["items"] for half in ("pull", "push")]


@pytest.mark.parametrize("half", [0, 1])
@pytest.mark.parametrize("has_spread", [False, True])
def test_one_half_of_a_fork_goes_and_the_other_stays(laptop, desktop, shared, sync, half, has_spread):
    for session in shared:
        session.with_sidecars().say(f"in {session.project}")
    assert "ccsync rm" in sync(desktop, laptop)
    if has_spread:
        sync(desktop)
    gone = next(each for each in laptop.sessions().values() if each.prompts[-1] == f"in {shared[half].project}")
    laptop.ccsync("rm", gone.id, "--yes")
    desktop.ccsync("push", "shelf")
    sync(laptop, desktop, laptop)
    for each in (laptop, desktop):
        assert [session.prompts[-1] for session in each.sessions().values()] == [f"in {shared[1 - half].project}"]
        assert list(each.claude.glob("plans/*"))


def test_undo_brings_it_back_for_every_machine(laptop, desktop, junk, sync):
    sync(laptop, desktop)
    before = laptop.files()
    laptop.ccsync("rm", junk.id, "--yes")
    sync(desktop)
    laptop.ccsync("undo")
    assert laptop.files() == before
    sync(laptop, desktop)
    assert junk.id in laptop.sessions().keys() & desktop.sessions().keys()


def test_prune_keeps_it_for_30_days(laptop, third, junk, sync, monkeypatch):
    sync(laptop)
    laptop.ccsync("rm", junk.id, "--yes")
    for days in (0, 15, 29):
        days_later(monkeypatch, days)
        laptop.ccsync("store", "prune", "shelf")
    assert third.actions("pull", "shelf", junk.id, "--to", third.cwd) == {junk.id: "created"}
    for days in (31, 46):
        days_later(monkeypatch, days)
        laptop.ccsync("store", "prune", "shelf")
    sync(laptop)
    assert "No copy is left" in laptop.refused("pull", "shelf", junk.id)
    laptop.ccsync("store", "verify", "shelf", "--read-data")


def test_a_store_that_is_away_follows_at_the_next_push(laptop, desktop, junk, sync, folder_store):
    sync(laptop, desktop)
    away = folder_store.rename(folder_store.with_name("away"))
    assert "finishes it there" in laptop.ccsync("rm", junk.id, "--yes", "--purge", code=3).err
    away.rename(folder_store)
    laptop.ccsync("push", "shelf", "--all")
    assert not traces(folder_store, laptop.home)


@pytest.mark.parametrize("way", ["vault", "over sftp", "ccsync there"])
@pytest.mark.parametrize("before", ["nothing", "rm", "deleted by hand", "blanked"])
def test_a_purge_leaves_the_text_nowhere(laptop, desktop, junk, vault, connect_with, folder_store, way, before):
    remote = "vault" if way == "vault" else "desktop"
    connect_with(laptop, desktop, ccsync=way == "ccsync there")
    laptop.ccsync("push", "shelf", "--all", "--setup")
    laptop.ccsync("sync", remote)
    for each in (desktop, laptop):
        each.ccsync("sync")
        each.ccsync("search", "begin")
        each.ccsync("search", "begin", "--from", "vault")
    if before == "rm":
        laptop.ccsync("rm", junk.id, "--yes")
        desktop.ccsync("sync")
    elif before == "deleted by hand":
        junk.path.unlink()
    elif before == "blanked":
        write(junk.path, junk.data.replace(SECRET.encode(), b"*"))
    for store in ("shelf", "vault"):
        laptop.ccsync("push", store, "--all", "--setup")

    said = laptop.ccsync("rm", junk.id, "--purge", "--yes").out

    assert "rotate" in said and "old versions" in said and not traces(laptop.home, folder_store)
    (desktop if way == "vault" else laptop).ccsync("sync", remote)
    if way == "over sftp":
        desktop.ccsync("list")
    assert not traces(laptop.home, desktop.home)
    desktop.ccsync("search", SECRET, "--from", "vault", code=1)
    for store in ("shelf", "vault"):
        desktop.ccsync("pull", store, "--all", "--setup")
        desktop.ccsync("store", "verify", store, "--read-data")
    assert not traces(desktop.home) and len(desktop.sessions()) == 1


def test_an_unencrypted_store_cannot_order_a_purge(laptop, desktop, junk, sync):
    sync(laptop, desktop)
    laptop.ccsync("rm", junk.id, "--purge", "--yes")
    done = desktop.ccsync("sync", "shelf")
    assert junk.id not in desktop.sessions() and traces(desktop.claude / "ccsync/removed")
    desktop.ccsync(*next(hint for hint in done.hints if "--purge" in hint).split()[1:], "--yes")
    assert not traces(desktop.home)


def test_a_purge_takes_no_unseen_turn_and_lets_nothing_back(laptop, desktop, junk, vault):
    for each in (laptop, desktop):
        each.ccsync("sync")
    desktop.find(junk.id).say("precious")
    laptop.ccsync("rm", junk.id, "--purge", "--yes")
    assert "not seen" in desktop.ccsync("sync", code=3).err and desktop.find(junk.id).prompts[-1] == "precious"
    laptop.ccsync("sync")
    assert not traces(laptop.home)
    desktop.ccsync("push", "vault", junk.id)
    for each in (desktop, laptop):
        each.ccsync("sync")
    assert junk.prompts[-1] == "precious"


def test_a_purge_names_the_fork_that_has_the_text_too(laptop, desktop, junk, sync):
    sync(laptop, desktop)
    for session in (junk, desktop.find(junk.id)):
        session.say(f"in {session.project}")
    sync(desktop, laptop)
    assert "shares turns with it" in " ".join(laptop.ccsync("rm", junk.id, "--purge", "--yes").out.split())
    assert len(laptop.sessions()) == 2


def test_forget_takes_older_prompts_and_the_plan(laptop, junk, folder_store):
    laptop.session("another").typed("an older prompt").path.unlink()
    laptop.ccsync("push", "shelf", "--all", "--setup")
    junk.path.unlink()
    for _ in range(2):
        laptop.ccsync("push", "shelf", "--all", "--setup")
        if traces(folder_store):
            laptop.ccsync("store", "forget", "shelf", junk.id, "--yes")
    assert not traces(folder_store) and traces(laptop.claude)
    laptop.ccsync("store", "verify", "shelf", "--read-data")


@pytest.mark.parametrize("command", [("store", "forget", "shelf"), ("rm", "--purge")])
def test_a_file_that_was_deleted_from_the_code_leaves_the_store(laptop, desktop, folder_store, tmp_path, command):
    laptop.git("init", "--bare", tmp_path / "origin.git")
    laptop.git("clone", tmp_path / "origin.git", laptop.project())
    laptop.git("commit", "--allow-empty", "-m", "start")
    laptop.git("push", "origin", "main")
    desktop.git("clone", tmp_path / "origin.git", desktop.project())
    laptop.session("other work")
    session, secret = laptop.session("write it"), write(laptop.cwd / "notes.txt", SECRET)
    write(laptop.cwd / "blob", os.urandom(20_000))
    laptop.ccsync("push", "shelf", "--code")
    secret.unlink()
    laptop.ccsync("push", "shelf", "--code")

    laptop.ccsync(*command, session.id, "--yes")

    def cached(computer):
        folders = os.pathsep.join(map(str, computer.claude.glob("ccsync/git/*/objects")))
        env = computer.env | {"GIT_ALTERNATE_OBJECT_DIRECTORIES": folders}
        return subprocess.check_output(
            [need_program("git"), "cat-file", "--batch-all-objects", "--batch"], cwd=computer.cwd, env=env
        )

    assert [
        each["versions"]
        for each in laptop.ccsync("store", "stats", "shelf", "--json").json["by_kind"]
        if each["name"] == "code"
    ] == [1]
    desktop.ccsync("pull", "shelf", "--code")
    assert (desktop.cwd / "blob").exists() and SECRET.encode() not in cached(desktop)
    assert (SECRET.encode() in cached(laptop)) == (command[0] == "store")


def test_code_that_arrives_with_a_purge_is_applied(laptop, desktop, vault, tmp_path):
    laptop.git("init", "--bare", tmp_path / "origin.git")
    laptop.git("clone", tmp_path / "origin.git", laptop.project("code/tool"))
    laptop.git("commit", "--allow-empty", "-m", "start")
    laptop.git("push", "origin", "main")
    desktop.git("clone", tmp_path / "origin.git", desktop.project("code/tool"))
    session, _ = laptop.session(SECRET), laptop.session("other work")
    write(laptop.cwd / "first.txt", "first")
    for each in (laptop, desktop):
        each.ccsync("sync", "--code")
    write(laptop.cwd / "second.txt", "second")
    laptop.ccsync("sync", "--code")
    laptop.ccsync("rm", session.id, "--purge", "--yes")
    assert desktop.ccsync("sync", "--code").code == 0 and (desktop.cwd / "second.txt").read_text() == "second"


@pytest.mark.parametrize("options", [(), ("--purge",)])
def test_saved_output_that_a_branch_uses_stays_without_a_word(laptop, desktop, vault, options):
    parent = laptop.session("the parent").with_sidecars()
    laptop.session().say("again", toolUseResult={"persistedOutputPath": str(parent.folder / "tool-results/out.txt")})
    for each in (laptop, desktop):
        each.ccsync("sync")
    laptop.ccsync("rm", parent.id, "--yes", *options)
    desktop.ccsync("sync")
    for each in (laptop, desktop):
        assert parent.id[:8] not in each.ccsync("sync").out + each.ccsync("status").out
        assert [name.rpartition("/")[2] for name in each.files() if parent.id in name] == ["out.txt"]


def test_undo_brings_back_what_only_the_store_had(laptop, desktop, shared, sync):
    session = desktop.session("only there")
    sync(desktop)
    laptop.ccsync("rm", session.id, "--yes")
    sync(desktop)
    assert "ccsync rm" in laptop.ccsync("undo").out
    sync(laptop, desktop, laptop)
    assert session.id in laptop.sessions() and session.id in desktop.sessions()


def test_a_project_can_be_synced_after_its_last_session_went(laptop, desktop, shared, sync):
    sync(laptop, desktop)
    laptop.ccsync("rm", shared[0].id, "--yes")
    assert "To go on" not in sync(desktop, desktop, laptop)


def test_the_api(laptop, junk):
    with pytest.raises(ccsync.CcsyncError, match="nobody is there"):
        laptop.call(ccsync.rm, junk.id)
    result = laptop.call(ccsync.rm, junk.id, yes=True)
    assert [(item.id, item.action) for item in result.items] == [(junk.id, "removed")] and result.exit_code == 0


@pytest.mark.slow
def test_a_session_that_was_brought_back_resumes(laptop, client, folder_store):
    laptop.project()
    client.say(laptop, "hello", replies=[[text("FIRST-ANSWER")]])
    (session_id,) = laptop.sessions()
    laptop.ccsync("rm", session_id, "--yes")
    laptop.ccsync("pull", "shelf", session_id)
    assert "FIRST-ANSWER" in shown(client.say(laptop, "go on", "--resume", session_id))


@pytest.mark.parametrize("is_pushed", [False, True])
def test_an_edit_holds_when_a_removed_session_comes_back_with_later_turns(laptop, desktop, junk, sync, is_pushed):
    sync(laptop, desktop)
    write(junk.path, junk.data.replace(SECRET.encode(), b"*"))
    if is_pushed:
        sync(laptop)
    laptop.ccsync("rm", junk.id, "--yes")
    if is_pushed:
        shutil.rmtree(laptop.claude / "ccsync/removed")
    desktop.find(junk.id).say("precious")
    sync(desktop, laptop, desktop)
    for session in (junk, desktop.find(junk.id)):
        assert session.prompts[-1] == "precious" and SECRET.encode() not in session.data
