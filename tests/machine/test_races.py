"""Claude Code takes no lock. Whenever it writes, no turn is lost or hidden."""

import itertools
import shutil

import pytest

from ccsync.files.local import LocalFiles
from ccsync.machine.commit import Commit
from tests.rigs.far_side import serve_in_this_process
from tests.rigs.faults import Crash, before_each_step, failing_at, without_sftp_extensions
from tests.rigs.real_client import shown
from tests.rigs.sessions import write


def conversations(computer):
    sessions = computer.sessions().values()
    assert all(session.is_one_conversation for session in sessions)
    assert len(list(computer.claude.glob("projects/*/*.jsonl"))) == len(sessions)
    return sorted(session.prompts for session in sessions)


def leftovers(computer):
    return [*computer.claude.rglob(".ccsync-*"), *computer.claude.glob("ccsync/pending-*")]


def each_time_afresh(computer, spare):
    shutil.copytree(computer.claude, spare)
    for step in itertools.count():
        shutil.rmtree(computer.claude)
        shutil.copytree(spare, computer.claude)
        yield step


class Interloper:
    """A client that loads the session before one step, and writes a turn `delay` steps later."""

    def __init__(self, session, at, delay):
        self.session, self.at, self.delay = session, at, delay
        self.turn = self.registration = self.expected = None

    def __call__(self, step):
        if step >= self.at and self.expected is None and self.session.path.exists():
            self.at, self.turn, self.expected = (
                step,
                self.session.turn("slipped in"),
                [*self.session.prompts, "slipped in"],
            )
            self.registration = self.delay and self.session.running()
        if step >= self.at + self.delay:
            self.write()

    def write(self):
        if self.turn:
            self.session.append(self.turn)
            self.turn = None

    def quit(self):
        self.write()
        if self.registration:
            self.registration.unlink()


@pytest.fixture
def situation(request, shared):
    ours, theirs = shared
    ours.say("on the laptop")
    if request.param == "cut":
        theirs.open_and_quit()
    if request.param == "fork":
        theirs.say("on the desktop")
    return shared


WAYS = [
    *((way, situation, delay) for way in ["here"] for situation in ("append", "cut", "fork") for delay in (0, 2, 999)),
    *(("no hard links", situation, delay) for situation in ("cut", "fork") for delay in (0, 1)),
    *(("ccsync there", situation, delay) for situation, delay in (("append", 2), ("cut", 0), ("fork", 0))),
]
OVER_SFTP = [
    *(("sftp", situation, 0) for situation in ("append", "cut", "fork")),
    ("sftp", "append", 4),
    ("plain sftp", "append", 0),
    ("plain sftp", "cut", 1),
    ("old openssh", "append", 0),
]
WAYS += [pytest.param(*way, marks=pytest.mark.slow) for way in OVER_SFTP]


@pytest.mark.parametrize(("way", "situation", "delay"), WAYS, indirect=["situation"])
def test_a_turn_before_every_step_of_a_write(way, situation, delay, laptop, desktop, tmp_path, monkeypatch, request):
    ours, theirs = situation
    over_sftp = way not in ("here", "no hard links", "ccsync there")
    runner, *command = (laptop, "push", "desktop") if over_sftp else (desktop, "pull", "shelf")
    laptop.ccsync("push", "shelf")
    if way == "ccsync there":
        runner, *command = laptop, "push", "desktop"
        serve_in_this_process(monkeypatch, desktop)
    if over_sftp:
        request.getfixturevalue("connect_with")(laptop, desktop, sftp_only=way != "old openssh")
        lacking = {"sftp": [], "plain sftp": ["copy-data", "hardlink", "posix-rename"], "old openssh": ["copy-data"]}
        without_sftp_extensions(monkeypatch, *lacking[way])
    if way == "no hard links":
        monkeypatch.setattr(LocalFiles, "link", lambda _, pairs: [PermissionError()] * len(pairs))
    own, forked = theirs.prompts, 0

    for step in each_time_afresh(desktop, tmp_path / "spare"):
        client = Interloper(theirs, step, delay)
        with before_each_step(client, over_sftp=over_sftp):
            done = runner.ccsync(*command, code=None)
        if client.expected is None:
            break
        client.quit()
        if delay:
            runner.ccsync(*command)
        else:
            done.expect(0)

        wanted = [client.expected, ours.prompts, own]
        tips = [each for each in wanted if not any(other[: len(each)] == each != other for other in wanted)]
        assert conversations(desktop) == sorted(tips), f"at step {step}"
        assert not leftovers(desktop)
        forked += "on the laptop" not in client.expected
    assert step > forked > 8


@pytest.mark.slow
@pytest.mark.parametrize("situation", ["append", "cut"], indirect=True)
@pytest.mark.parametrize("goes_on", [False, True])
def test_a_turn_and_then_a_kill_at_every_step(situation, goes_on, laptop, desktop, tmp_path, monkeypatch):
    """The next run settles it, even if the user has meanwhile resumed what the killed run left."""
    ours, theirs = situation
    laptop.ccsync("push", "shelf")
    real, slipped = Commit._land, []

    def land(commit, jobs):
        if any(job.edit.path == str(theirs.path) for job in jobs) and not slipped:
            slipped.append(theirs.say("slipped in"))
        real(commit, jobs)

    monkeypatch.setattr(Commit, "_land", land)
    for step in each_time_afresh(desktop, tmp_path / "spare"):
        slipped.clear()
        with failing_at(step, crash=True) as fault:
            desktop.ccsync("pull", "shelf")
        if not fault.struck:
            break
        if not slipped:
            continue
        if goes_on:
            theirs.say("after the kill")
        desktop.ccsync("pull", "shelf")
        found = conversations(desktop)
        assert ours.prompts in [each[:2] for each in found], f"after step {step}"
        assert ["begin", "slipped in"] in [each[:2] for each in found], f"after step {step}"
        assert sum("after the kill" in each for each in found) == goes_on and not leftovers(desktop)
    assert step > 20


def test_a_push_settles_what_a_killed_pull_left_before_it_travels_on(laptop, desktop, shared, monkeypatch):
    ours, theirs = shared
    ours.say("on the laptop")
    laptop.ccsync("push", "shelf")
    real = LocalFiles.append

    def append_and_die(files, appends):
        if appends:
            theirs.say("slipped in")
            real(files, appends)
            raise Crash
        return []

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(LocalFiles, "append", append_and_die)
        desktop.ccsync("pull", "shelf")
    desktop.ccsync("push", "shelf")
    laptop.ccsync("pull", "shelf")
    assert conversations(laptop) == [["begin", "on the laptop"], ["begin", "slipped in"]]


@pytest.mark.parametrize("command", ["undo", "move"])
def test_a_turn_before_every_step_of_an_undo_or_a_move(command, laptop, desktop, shared, carry, tmp_path):
    ours, theirs = shared
    ours.say("more")
    carry(laptop, desktop)
    arguments = ["undo"] if command == "undo" else ["move", desktop.cwd, desktop.project("new")]
    state = desktop.home / ".local" if (desktop.home / ".local").exists() else None
    state = state or next(desktop.home.rglob("ccsync/state"))
    shutil.copytree(state, tmp_path / "state")
    for step in each_time_afresh(desktop, tmp_path / "spare"):
        shutil.rmtree(state)
        shutil.copytree(tmp_path / "state", state)
        client = Interloper(theirs, step, 0)
        with before_each_step(client):
            desktop.ccsync(*arguments, code=None)
        if client.expected is None:
            break
        if command == "move":
            desktop.ccsync(*arguments, code=None)
        assert conversations(desktop) == [client.expected], f"at step {step}"
    assert step > 8


@pytest.mark.parametrize("in_place", [False, True])
def test_an_edit_of_memory_before_every_step(in_place, laptop, desktop, shared, carry, tmp_path):
    here, there = (session.path.parent / "memory/topic.md" for session in shared)
    write(here, "first")
    carry(laptop, desktop)
    write(here, "from the laptop")
    laptop.ccsync("push", "shelf")
    edited = []

    for step in each_time_afresh(desktop, tmp_path / "spare"):
        edited.clear()

        def edit(now, step=step):
            if now == step:
                edited.append(there.exists() and there.read_text())
                write(there if in_place else there.with_suffix(".new"), "typed on the desktop").replace(there)

        with before_each_step(edit):
            desktop.ccsync("pull", "shelf", code=None)
        if not edited:
            break
        desktop.ccsync("pull", "shelf")
        kept = {path.read_text() for path in there.parent.iterdir()}
        assert "typed on the desktop" in kept and "from the laptop" in kept | {*edited}, f"at step {step}"
    assert step > 8


@pytest.mark.slow
def test_the_real_client_resumes_both_branches(laptop, desktop, client, carry, monkeypatch):
    laptop.project()
    desktop.project()
    client.say(laptop, "begin")
    carry(laptop, desktop)
    client.say(laptop, "ON-LAPTOP", "--continue")
    real, turns = LocalFiles.append, ["ON-DESKTOP"]

    def append(files, appends):
        if appends and turns:
            client.say(desktop, turns.pop(), "--continue")
        return real(files, appends)

    monkeypatch.setattr(LocalFiles, "append", append)
    assert list(carry(laptop, desktop).values()) == ["forked"] and not turns

    seen = [shown(client.say(desktop, "go on", "--resume", each)) for each in desktop.sessions()]
    assert sorted(("ON-LAPTOP" in each, "ON-DESKTOP" in each) for each in seen) == [(False, True), (True, False)]
