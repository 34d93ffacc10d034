"""Whenever a run stops, no turn is lost, and the next run finishes the job."""

import itertools
import json
import os
import random
import shutil
import signal
import time

import pytest

from ccsync.endpoints.finder import Endpoints
from ccsync.files.local import LocalFiles
from ccsync.machine.commit import Commit
from ccsync.profile import Profile
from tests.rigs.computer import environment, hearing_ctrl_c
from tests.rigs.far_side import serve_in_this_process
from tests.rigs.faults import failing_at
from tests.rigs.real_client import history_is_intact
from tests.rigs.sessions import write


def whole_turns(computer):
    """Only the last line may be torn: the client passes over that."""
    lines = [each for session in computer.sessions().values() for each in session.data.split(b"\n")[:-1]]
    return {record["uuid"] for record in map(json.loads, lines) if record["type"] == "assistant"}


def is_litter(name):
    return name.endswith((".tmp", ".old")) or name.startswith("pending-")


def litter(*folders):
    return [path for folder in folders for path in folder.rglob("*") if is_litter(path.name)]


def to_be_told(computer):
    """The sessions of which the model would hear that they have moved."""
    with environment(computer.env), Endpoints(Profile(computer.claude)) as endpoints:
        here = endpoints.here.scan()
        return {session.id for session in here.sessions() if here.sync_state.arrival_of(session)}


@pytest.fixture
def work(laptop, desktop, carry):
    """A new session, one to append to, one whose idle tail must go first, and a fork."""
    grows, cut, forks = laptop.session("grows"), laptop.session("cut"), laptop.session("forks")
    desktop.project()
    carry(laptop, desktop)
    shutil.rmtree(desktop.claude / "ccsync")  # the model has been told of that move
    desktop.find(cut.id).open_and_quit()
    for session in (grows, cut, forks, desktop.find(forks.id), laptop.session()):
        session.say("more").say("and more")
        write(session.folder / "tool-results/out.txt", session.project)


def restorer(folder, spare):
    shutil.copytree(folder, spare)

    def restore():
        shutil.rmtree(folder)
        shutil.copytree(spare, folder)

    return restore


@pytest.mark.parametrize(
    ("way", "crash"),
    [("pull", False), ("pull", True), ("unpack", True), ("ssh", False), ("ssh", True)]
    + [(way, crash) for way in ("far push", "far pull") for crash in (False, True)],
)
@pytest.mark.slow
def test_a_fault_at_every_step_of_writing_a_machine(way, crash, laptop, desktop, work, tmp_path, request):
    laptop.ccsync("push", "shelf")
    laptop.ccsync("pack", "-o", desktop.home / "b", "--allow-secrets")
    runner, *command = {
        "pull": (desktop, "pull", "shelf"),
        "unpack": (desktop, "unpack", "~/b"),
        "ssh": (laptop, "push", "desktop"),
        "far push": (laptop, "push", "desktop"),
        "far pull": (desktop, "pull", "laptop"),
    }[way]
    if way.startswith("far"):
        serve_in_this_process(request.getfixturevalue("monkeypatch"), desktop if runner is laptop else laptop)
    if way == "ssh":
        request.getfixturevalue("connect_with")(laptop, desktop, sftp_only=True)
    restore, held = restorer(desktop.claude, tmp_path / "spare"), whole_turns(desktop)
    runner.ccsync(*command)
    finished, told = desktop.files(), to_be_told(desktop)
    for step in itertools.count():
        restore()
        runner.lose_ccsync_state()
        with failing_at(step, crash=crash) as fault:
            if runner.ccsync(*command, code=None).code == 0:
                assert {name: data for name, data in desktop.files().items() if not is_litter(name)} == finished
        if not fault.struck:
            break
        assert whole_turns(desktop) >= held
        runner.ccsync(*command)
        assert desktop.files() == finished and not litter(desktop.claude), f"after step {step}"
        assert to_be_told(desktop) == told, f"after step {step}"
    assert step > 20 and len(told) == 4


def test_a_fault_at_every_step_of_a_projects_first_session(laptop, desktop, folder_store):
    laptop.session("begin").with_sidecars()
    write(laptop.claude / "file-history" / laptop.session("only a checkpoint").id / "0123abcd@v1", "v1")
    laptop.ccsync("push", "shelf")
    desktop.project()
    desktop.ccsync("pull", "shelf")
    finished = desktop.files()
    for step in itertools.count():
        shutil.rmtree(desktop.claude, ignore_errors=True)
        desktop.lose_ccsync_state()
        with failing_at(step, crash=True) as fault:
            desktop.ccsync("pull", "shelf")
        if not fault.struck:
            break
        desktop.ccsync("pull", "shelf")
        assert desktop.files() == finished and not litter(desktop.claude), f"after step {step}"


@pytest.mark.parametrize(
    ("kind", "crash"), [("folder", False), ("folder", True), ("s3", False), ("s3", True), ("sftp", True)]
)
@pytest.mark.slow
def test_a_fault_at_every_step_of_a_push_to_a_store(kind, crash, laptop, desktop, tmp_path, request):
    for prompt in "ab":
        laptop.session(prompt).with_sidecars()
    if kind == "s3":
        bucket = request.getfixturevalue("bucket")
        laptop.env |= bucket.env
    elif kind == "sftp":
        request.getfixturevalue("connect_with")(laptop, desktop)
    base = bucket.url if kind == "s3" else f"sftp://desktop{tmp_path}" if kind == "sftp" else tmp_path
    for step in itertools.count():
        name = f"r{step}"
        laptop.ccsync("remote", "add", name, f"{base}/{name}", "--no-encrypt")
        with failing_at(step, crash=crash) as fault:
            laptop.ccsync("push", name, "--allow-secrets", code=None)
        if not fault.struck:
            break
        laptop.ccsync("push", name, "--allow-secrets")
        checked = laptop.ccsync("store", "verify", name, "--read-data", "--json").json
        assert (checked["sessions"], checked["problems"]) == (2, [])
        assert not litter(tmp_path / name)
    assert step >= 3


@pytest.mark.slow
def test_a_fault_at_every_step_of_an_undo_or_a_move(laptop, desktop, work, carry, tmp_path):
    held = whole_turns(desktop)
    carry(laptop, desktop)
    everything, old, new = whole_turns(desktop), desktop.cwd, desktop.project("new")
    desktop.cwd = tmp_path
    restore = restorer(desktop.home, tmp_path / "spare")
    for command, kept in ((["undo"], held), (["move", old, new], everything)):
        for step in itertools.count():
            restore()
            with failing_at(step, crash=True) as fault:
                desktop.ccsync(*command)
            assert whole_turns(desktop) >= kept
            if not fault.struck:
                break
            desktop.ccsync(*command, code=None)
            assert whole_turns(desktop) >= kept
            assert len(list(desktop.claude.glob("projects/*/*.jsonl"))) == len(desktop.sessions())


@pytest.mark.slow
@pytest.mark.parametrize(
    "way", ["push shelf", "pull shelf", "push s3", "push desktop", "push desktop with ccsync", "unpack"]
)
def test_a_kill_at_a_random_moment(way, laptop, desktop, work, tmp_path, request):
    chance = random.Random(way)
    for _ in range(30):
        laptop.session(chance.randbytes(400_000).hex()).with_sidecars()
    if way.startswith("push desktop"):
        request.getfixturevalue("connect_with")(laptop, desktop, ccsync="ccsync" in way)
    for each in (laptop, desktop) if way == "push s3" else ():
        request.getfixturevalue("bucket").add_to(each)
    if way == "pull shelf":
        laptop.ccsync("push", "shelf")
    if way == "unpack":
        laptop.ccsync("pack", "-o", desktop.home / "b", "--allow-secrets")
    runner, command = laptop if way.startswith("push") else desktop, way.replace("unpack", "unpack ~/b").split()[:2]
    held, delay, kills = whole_turns(desktop), 0, 0

    def progress():
        """Changes once a run has begun to write, so that a kill hits the work and not the start-up."""
        if way == "push s3":
            return sum(each.method == "PUT" for each in request.getfixturevalue("bucket").requests)
        folder = tmp_path / "shelf" if way == "push shelf" else desktop.claude / "projects"
        return {os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names}

    while True:
        before, process = progress(), runner.start(*command)
        while process.poll() is None and progress() == before:
            time.sleep(0.001)
        if finished_within(process, delay):
            break
        kills += process.returncode != 0
        assert whole_turns(desktop) >= held
        delay = (delay + 0.01) * chance.uniform(1.3, 2)

    assert process.returncode == 0 and kills >= 1
    if way in ("push shelf", "push s3"):
        desktop.ccsync("pull", command[1])
    assert whole_turns(desktop) == held | whole_turns(laptop)
    assert len(desktop.sessions()) == len(laptop.sessions()) + 1 and not litter(desktop.claude)


def finished_within(process, seconds):
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.005)
    finished = process.poll() is not None
    process.kill()
    process.communicate()
    return finished


def test_the_client_resumes_a_transcript_whose_append_was_cut(laptop, desktop, client, carry):
    laptop.project()
    desktop.project()
    before = client.say(laptop, "begin")
    carry(laptop, desktop)
    (session,) = desktop.sessions().values()
    session.append(session.record("user", "half of this")[:40])
    assert history_is_intact(before, client.say(desktop, "go on", "--continue"))


def test_everything_is_flushed_before_success_is_reported(laptop, desktop, work, monkeypatch):
    laptop.ccsync("push", "shelf")
    dirty = set()

    def watching(name, effect):
        real = getattr(LocalFiles, name)
        monkeypatch.setattr(LocalFiles, name, lambda files, things: (real(files, things), effect(things))[0])

    def renamed(moves):
        assert not dirty & {move.old for move in moves}
        dirty.update(os.path.dirname(move.new) for move in moves)

    watching("write", lambda writes: dirty.update(each.path for each in writes))
    watching("append", lambda appends: dirty.update(each.path for each in appends))
    watching("remove", dirty.difference_update)
    watching("rename", renamed)
    watching("flush", dirty.difference_update)
    desktop.ccsync("pull", "shelf")
    assert not dirty and len(desktop.sessions()) == 5


def test_ctrl_c_exits_130_and_leaves_no_litter(laptop, desktop, work, monkeypatch):
    laptop.ccsync("push", "shelf")
    before = desktop.files()
    monkeypatch.setattr(Commit, "_write_journal", lambda _: signal.raise_signal(signal.SIGINT))
    with hearing_ctrl_c():
        assert "Interrupted" in desktop.ccsync("pull", "shelf", code=130).err
    assert desktop.files() == before


def test_a_full_disk_is_one_line_and_changes_nothing(laptop, desktop, folder_store):
    laptop.session("begin").with_sidecars()
    laptop.ccsync("push", "shelf")
    desktop.project()
    with failing_at(6, crash=False):
        assert "No space left" in desktop.refused("pull", "shelf")
