"""Random histories of several machines, through the real planner and writer.

CCSYNC_TEST_HISTORIES sets how many; the seed is fixed.
"""

import contextlib
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from ccsync.cache import Cache
from ccsync.files.local import LocalFiles
from ccsync.kinds import kinds_by_name
from ccsync.machine.inventory import MachineInventory
from ccsync.machine.journal import Journal
from ccsync.machine.machine import Machine
from ccsync.model.place import Place
from ccsync.model.request import Request, Routing, Scope, UserInterface
from ccsync.store.deletion import plan_prune
from ccsync.store.folder_backend import FolderBackend
from ccsync.store.store import Access, Store
from ccsync.transfer.project_map import ProjectMap
from ccsync.transfer.run import receive, send
from ccsync.transfer.to_machine import machine_destination
from ccsync.transfer.to_store import StoreDestination
from tests.rigs.computer import Computer
from tests.rigs.faults import before_each_step
from tests.rigs.needs import OUTER_ENVIRONMENT
from tests.rigs.sessions import new_id, records, write

pytestmark = pytest.mark.slow

INDEX = st.integers(0, 11)
SILENT = UserInterface()


def branches(computer):
    return [tuple(session.prompts) for session in computer.sessions().values()]


def covers(held, wanted):
    return all(any(branch[: len(each)] == each for branch in held) for each in wanted)


class Histories(RuleBasedStateMachine):
    @initialize(count=st.integers(2, 4), may_have_doubles=st.booleans(), are_large=st.booleans())
    def set_up(self, count, may_have_doubles, are_large):
        self.patches = pytest.MonkeyPatch()
        if are_large:  # so that sessions are stored by turns, and their deltas are merged
            self.patches.setattr("ccsync.model.limits.LARGE_TRANSCRIPT", 0)
            self.patches.setattr("ccsync.store.deltas.MAX_DELTAS", 3)
        self.root = Path(tempfile.mkdtemp(dir=Path.home())).resolve()
        self.computers = [Computer(self.root / ("h" * (number + 1)), f"m{number}") for number in range(count)]
        self.turns, self.days, self.stored = 0, 0, []
        # Deleting or copying a session can leave a branch under two ids. Half of the histories do neither.
        self.may_have_doubles = may_have_doubles
        self.computers[0].session("begin")
        for other in self.computers[1:]:
            self.direct(self.computers[0], other)

    def computer(self, index):
        return self.computers[index % len(self.computers)]

    def session(self, index, which):
        found = sorted(self.computer(index).sessions().values(), key=lambda session: session.prompts)
        return found[which % len(found)] if found else self.computer(index).session(self.prompt())

    def prompt(self):
        self.turns += 1
        return f"turn {self.turns}"

    @rule(index=INDEX, which=INDEX, clock=st.sampled_from([0, 0, 0, 900, -900]))
    def talk(self, index, which, clock):
        session = self.session(index, which)
        session.age = clock
        prompt = self.prompt()
        session.say(prompt)
        write(session.folder / "tool-results" / f"{prompt}.txt", prompt)

    @rule(indexes=st.lists(INDEX, min_size=2, max_size=4), which=INDEX, clock=st.sampled_from([0, 900, -900]))
    def talk_in_several_places(self, indexes, which, clock):
        for index in indexes:
            self.talk(index=index, which=which, clock=clock)

    @rule(index=INDEX, which=INDEX)
    def open_and_quit(self, index, which):
        self.session(index, which).open_and_quit()

    @rule(index=INDEX, which=INDEX, name=st.sampled_from("abc"))
    def rename(self, index, which, name):
        self.session(index, which).rename(name)

    @precondition(lambda self: self.may_have_doubles)
    @rule(index=INDEX, which=INDEX)
    def clean_up(self, index, which):
        session = self.session(index, which)
        session.path.unlink()
        shutil.rmtree(session.folder, ignore_errors=True)

    @precondition(lambda self: self.may_have_doubles)
    @rule(index=INDEX, which=INDEX)
    def copy_under_a_new_id(self, index, which):
        session, copy_id = self.session(index, which), new_id()
        write(session.path.with_stem(copy_id), session.data.replace(session.id.encode(), copy_id.encode()))
        if session.folder.exists():
            shutil.copytree(session.folder, session.folder.with_name(copy_id))

    @rule(index=INDEX, step=st.integers(1, 3))
    def send_directly(self, index, step):
        if self.computer(index) is not self.computer(index + step):
            self.direct(self.computer(index), self.computer(index + step))

    @rule(index=INDEX, steps=st.tuples(st.integers(1, 3), st.integers(1, 3)), at=st.integers(0, 40))
    def send_twice_at_once(self, index, steps, at):
        """The second push starts before some step of the first, from a machine with a state of its own."""
        destination, sources = self.computer(index), [self.computer(index + step) for step in steps]
        if destination in sources:
            return
        wanted = [branch for each in (destination, *sources) for branch in branches(each)]
        with ThreadPoolExecutor(1) as pool:
            second = []

            def start_second(step):
                if step >= at and not second:
                    second.append(pool.submit(self.transfer, sources[1], destination, self.root / "other"))
                    wait(second, timeout=0.03)

            with before_each_step(start_second):
                self.transfer(sources[0], destination, sources[0].home / "state")
            start_second(at)
            second[0].result()
        assert covers(branches(destination), wanted)
        assert all(session.is_one_conversation for session in destination.sessions().values())

    @rule(index=INDEX, other=INDEX, at=st.integers(0, 12))
    def push_to_the_store_twice_at_once(self, index, other, at):
        if self.computer(index) is not self.computer(other):
            with before_each_step(lambda step: step == at and self.push(self.computer(other))):
                self.push(self.computer(index))

    @rule(index=INDEX, which=INDEX, at=st.integers(0, 40))
    def talk_while_pulling(self, index, which, at):
        computer, session, said = self.computer(index), self.session(index, which), []

        def talk(step):
            if step == at:
                prompt = self.prompt()
                write(session.folder / "tool-results" / f"{prompt}.txt", prompt)
                said.append(tuple(session.say(prompt).prompts))

        with before_each_step(talk):
            self.pull(computer)
        assert covers(branches(computer), said)

    @rule(index=INDEX)
    def push_to_the_store(self, index):
        self.push(self.computer(index))

    @rule(index=INDEX)
    def pull_from_the_store(self, index):
        self.pull(self.computer(index))

    @rule(index=INDEX)
    def prune(self, index):
        self.days += 15
        store = self.store(self.computer(index))
        plan = plan_prune(store, 0, self.days * 86_400, SILENT)
        plan.apply(store)
        assert not plan.result.problems

    def machine(self, computer):
        base = Place(
            "windows" if LocalFiles.windows else "posix", str(computer.home), str(computer.claude), computer.name
        )
        return contextlib.closing(Machine(LocalFiles(), base, "", Cache(computer.home / "own cache"), SILENT))

    def store(self, computer):
        cache = computer.home / "cache"
        backend = FolderBackend(LocalFiles(), str(self.root / "store"), Cache(cache))
        return Store(
            backend, Access("store", False, Cache(cache), cache / "key", None), kinds_by_name(), if_missing="create"
        )

    def run(self, source, opening, computer, dry_run=False):
        """`source` is a computer or a store. Returns what changed."""
        with self.machine(computer if isinstance(source, Store) else source) as machine:
            request = Request(Scope(machine.base, everything=True), SILENT, Routing(anywhere=True), dry_run=dry_run)
            if isinstance(source, Store):
                with opening(request) as destination:
                    result = receive(source.scan(), destination, request).result
            else:
                result = send(MachineInventory(machine), partial(opening, request), request).result
        assert result.exit_code == 0, result
        return sorted((item.id, item.action) for item in result.items if item.action not in ("unchanged", "ahead"))

    def transfer(self, source, computer, state, dry_run=False):
        """`state` is that of the machine where the command is typed."""
        with self.machine(computer) as machine, Journal(state / "undo", "push") as journal:
            opening = partial(machine_destination, machine, state, journal=journal, project_map=ProjectMap(state))
            return self.run(source, opening, computer, dry_run)

    def receive(self, source, offered, computer):
        before = branches(computer)
        changed = self.transfer(source, computer, computer.home / "state")
        assert covers(branches(computer), before + offered)
        assert len(list(computer.claude.glob("projects/*/*.jsonl"))) == len(computer.sessions())
        return changed

    def direct(self, source, destination):
        planned = self.transfer(source, destination, destination.home / "state", dry_run=True)
        done = self.receive(source, branches(source), destination)
        assert planned == done
        return done

    def pull(self, computer):
        return self.receive(self.store(computer), self.stored, computer)

    def push(self, computer):
        self.stored = list({*self.stored, *branches(computer)})
        return self.run(computer, StoreDestination(self.store(computer), encrypted=False).opened, computer)

    def sync_all(self):
        return sum(bool(step(computer)) for computer in self.computers for step in (self.pull, self.push))

    def teardown(self):
        if not hasattr(self, "root"):
            return
        try:
            self.check_that_all_settle()
        finally:
            self.patches.undo()

    def check_that_all_settle(self):
        everything = {*self.stored, *(branch for computer in self.computers for branch in branches(computer))}
        tips = {each for each in everything if not covers(everything - {each}, [each])}
        assert not all(self.sync_all() for _ in range(5)), "it never settles"
        first, *others = [{s.id: (s.name, s.prompts) for s in each.sessions().values()} for each in self.computers]
        assert all(other == first for other in others)
        assert covers(branches(self.computers[0]), tips)
        assert self.may_have_doubles or sorted(branches(self.computers[0])) == sorted(tips)
        assert not self.direct(*self.computers[:2]) and not self.direct(*self.computers[1::-1])
        for session in (session for computer in self.computers for session in computer.sessions().values()):
            saved = {path.stem for path in session.folder.glob("tool-results/*")}
            assert saved >= set(session.prompts[1:])
            assert {record["cwd"] for record in records(session.data) if "cwd" in record} == {session.project}
        shutil.rmtree(self.root)


TestHistories = Histories.TestCase
TestHistories.settings = settings(
    max_examples=int(OUTER_ENVIRONMENT.get("CCSYNC_TEST_HISTORIES", 60)), stateful_step_count=40
)
