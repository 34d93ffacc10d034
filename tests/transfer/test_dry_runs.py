"""A dry run and `status` show what the real run then does, for every kind, and change nothing.

Two computers work on one project in a random order. CCSYNC_TEST_HISTORIES sets how many histories; the seed is fixed.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import ccsync
from ccsync.claude.folders import folder_name
from tests.rigs.computer import Computer
from tests.rigs.needs import OUTER_ENVIRONMENT
from tests.rigs.sessions import write

WHO = st.integers(0, 1)
NAME = st.sampled_from("ab")


def on_disk(root):
    """Every file that is not ccsync's own cache or lock: Claude Code's, the checkouts with .git, and the store."""
    found = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in (".cache", ".local", "Library", "Local")]
        for path in (Path(folder, name) for name in names):
            # Git touches an object that it is about to make and finds that it has.
            found[path] = (path.read_bytes(), "objects" in path.parts or path.stat().st_mtime_ns)
    return found


def actions(result):
    halves = [result.pull, result.push] if hasattr(result, "pull") else [result]
    return [sorted((item.kind, item.id, item.action) for item in half.items) for half in halves], result.exit_code


def outcome_of(computer, function, *arguments, **keywords):
    try:
        return actions(computer.call(function, *arguments, **keywords))
    except ccsync.CcsyncError as error:
        return error.message


def memory(computer):
    return computer.claude / "projects" / folder_name(str(computer.cwd)) / "memory"


def two_checkouts(root, computers):
    first, second = computers
    first.git("init", "--bare", root / "origin.git")
    first.git("clone", root / "origin.git", first.project("code/app"))
    write(first.cwd / "a.txt", "base")
    first.git("add", ".")
    first.git("commit", "-m", "base")
    first.git("push", "origin", "HEAD")
    second.git("clone", root / "origin.git", second.project("work/app"))
    for each in computers:
        each.session(f"begin on {each.name}")


class DryRuns(RuleBasedStateMachine):
    @initialize()
    def set_up(self):
        self.root, self.count = Path(tempfile.mkdtemp(dir=Path.home())).resolve(), 0
        self.computers = [Computer(self.root / name, name) for name in ("laptop", "desktop")]
        two_checkouts(self.root, self.computers)
        for each in self.computers:
            each.ccsync("remote", "add", "shelf", self.root / "shelf", "--no-encrypt")
        for each in (*self.computers, self.computers[0]):
            each.call(ccsync.sync, "shelf")

    def text(self):
        self.count += 1
        return f"text {self.count}\n"

    @rule(who=WHO, which=st.integers(0, 3))
    def talk(self, who, which):
        sessions = sorted(self.computers[who].sessions().values(), key=lambda session: session.prompts)
        sessions[which % len(sessions)].typed(self.text())

    @rule(who=WHO, name=st.sampled_from(["MEMORY.md", "a.md"]), delete=st.sampled_from([False, False, True]))
    def edit_memory(self, who, name, delete):
        path = write(memory(self.computers[who]) / name, self.text())
        if delete:
            path.unlink()

    @rule(who=WHO)
    def edit_the_setup(self, who):
        write(self.computers[who].claude / "CLAUDE.md", self.text())

    @rule(who=WHO, name=NAME, then=st.sampled_from(["", "", "stage", "commit", "branch", "discard"]))
    def edit_code(self, who, name, then):
        computer = self.computers[who]
        write(computer.cwd / f"{name}.txt", self.text())
        if then:
            computer.git("add", ".")
        if then == "commit":
            computer.git("commit", "-m", "work")
        elif then == "branch":
            computer.git("switch", "-c", f"branch-{self.count}")
        elif then == "discard":
            computer.git("reset", "--hard")

    @rule(who=WHO, function=st.sampled_from([ccsync.push, ccsync.pull]), code=st.booleans(), setup=st.booleans())
    def push_or_pull(self, who, function, code, setup):
        self.compare(self.computers[who], function, "shelf", code=code, setup=setup)

    @rule(who=WHO)
    def hand_over(self, who):
        self.push_or_pull(who=who, function=ccsync.push, code=True, setup=True)
        self.push_or_pull(who=1 - who, function=ccsync.pull, code=True, setup=True)

    @rule(who=WHO, code=st.booleans())
    def sync(self, who, code):
        before = on_disk(self.root)
        status = outcome_of(self.computers[who], ccsync.status, "shelf", code=code)
        assert on_disk(self.root) == before
        assert status == self.compare(self.computers[who], ccsync.sync, "shelf", code=code)

    @rule(who=WHO)
    def pack_and_unpack(self, who):
        bundle, everything = self.root / f"bundle-{self.text().split()[1]}", {"code": True, "setup": True}
        self.compare(self.computers[who], ccsync.pack, output=bundle, allow_secrets=True, **everything)
        self.compare(self.computers[1 - who], ccsync.unpack, bundle, **everything)

    def compare(self, computer, function, *arguments, **keywords):
        before = on_disk(self.root)
        planned = outcome_of(computer, function, *arguments, dry_run=True, **keywords)
        assert on_disk(self.root) == before
        assert planned == outcome_of(computer, function, *arguments, **keywords)
        return planned

    def teardown(self):
        if hasattr(self, "root"):
            shutil.rmtree(self.root, ignore_errors=True)


TestDryRuns = pytest.mark.slow(DryRuns.TestCase)
TestDryRuns.settings = settings(
    max_examples=int(OUTER_ENVIRONMENT.get("CCSYNC_TEST_HISTORIES", 60)) // 3,
    stateful_step_count=25,
    phases=[Phase.generate],  # with real git, shrinking would take hours
)


@pytest.fixture
def checkouts(tmp_path, laptop, desktop, folder_store):
    two_checkouts(tmp_path, [laptop, desktop])


@pytest.mark.parametrize("way", ["store", "ssh"])
def test_a_dry_run_foresees_that_code_is_skipped(way, tmp_path, laptop, desktop, checkouts, request):
    for each in (laptop, desktop):
        write(each.cwd / "a.txt", each.name)
    if way == "ssh":
        request.getfixturevalue("connect_with")(desktop, laptop)
    else:
        laptop.ccsync("push", "shelf", "--code")
    remote = "laptop" if way == "ssh" else "shelf"
    before = on_disk(laptop.cwd) | on_disk(desktop.home)

    planned = desktop.call(ccsync.pull, remote, code=True, dry_run=True)

    assert on_disk(laptop.cwd) | on_disk(desktop.home) == before
    assert [item.action for item in planned.items if item.kind == "code"] == ["skipped"]
    assert actions(planned) == actions(desktop.call(ccsync.pull, remote, code=True))


def test_status_tells_of_memory_and_code_that_wait(laptop, desktop, checkouts):
    for each in (laptop, desktop, laptop):
        each.ccsync("sync", "shelf", "--code")
    write(memory(laptop) / "MEMORY.md", "- new\n")
    write(laptop.cwd / "a.txt", "edited")

    def states(computer):
        status = computer.ccsync("status", "shelf", "--code", "--json").json
        assert {session["state"] for session in status["sessions"]} == {"same"}
        return {item["kind"]: item["state"] for item in status["items"]}

    assert states(laptop) == {"memory": "only-here", "code": "ahead"}
    laptop.ccsync("push", "shelf", "--code")
    assert states(desktop) == {"memory": "only-there", "code": "behind"}
    assert "memory" in desktop.ccsync("status", "shelf").out
    desktop.ccsync("pull", "shelf", "--code")
    assert states(desktop) == {"memory": "same", "code": "same"}


@pytest.mark.parametrize("command", [["pack", "--encrypt", "-o", "~/bundle"], ["push", "~/new-store"]])
def test_a_dry_run_foresees_that_no_passphrase_can_be_had(command, laptop):
    laptop.session("begin")
    planned, real = (laptop.refused(*command, *more, env={"CCSYNC_PASSPHRASE": None}) for more in (["-n"], []))
    assert planned == real
