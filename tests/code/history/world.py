"""Computers with clones of one repository, and transfers between them that are checked against the promises."""

import contextlib
import itertools
from pathlib import Path

from ccsync import api, context
from ccsync.errors import CcsyncError
from ccsync.files.interface import Completed
from ccsync.files.local import LocalFiles
from ccsync.machine.machine import Machine
from ccsync.model.place import Place
from tests.code.history import evidence
from tests.code.history.person import TRACKED, Person
from tests.rigs.computer import Computer
from tests.rigs.faults import Crash, failing_at
from tests.rigs.sessions import write

CLONE_OPTIONS = {
    "plain": [],
    "sparse": ["--sparse"],
    "windows": ["-c", "core.fileMode=false", "-c", "core.autocrlf=true", "-c", "core.symlinks=false"],
}
CHANGES = ("created", "updated", "merged")
_GIT_CONFIG = '[user]\nname = Test\nemail = test@localhost\n[protocol "file"]\nallow = always\n[gc]\nauto = 0\n'


class Developer(Computer):
    flavour = "plain"

    def checkouts(self):
        listed = self.git("worktree", "list", "--porcelain").splitlines()
        return [Path(line.removeprefix("worktree ")) for line in listed if line.startswith("worktree ")]


@contextlib.contextmanager
def git_failing_at(countdown, how):
    """Makes the nth git call fail ("error"), or kills the run before or after it. Yields the calls that were made."""
    calls = []
    with failing_at(-2, crash=True) as fault, contextlib.ExitStack() as stack:

        def run(files, command, *arguments, real=LocalFiles.run):
            fault.strikes()  # raises once the run is dead
            calls.append(command)
            if len(calls) != countdown + 1:
                return real(files, command, *arguments)
            if how == "error":
                return Completed(128, b"", "fatal: made to fail")
            if how == "kill after":
                real(files, command, *arguments)
            fault.struck = True
            raise Crash

        stack.callback(setattr, LocalFiles, "run", LocalFiles.run)
        LocalFiles.run = run
        yield calls


class World:
    def __init__(self, root, dice, monkeypatch, flavours, *, with_lfs):
        self.root, self.dice, self.store = root, dice, root / "store"
        self.dropped = set()  # the words that somebody has taken out of a checkout on purpose
        self.counts = dict.fromkeys(("steps", "transfers", "faults", "conflicts"), 0)
        self.computers = [Developer(root / f"m{number}", f"m{number}") for number in range(len(flavours))]
        words = (f"word{number}x" for number in itertools.count())
        self.people = {each: Person(each, dice, words, root / "library") for each in self.computers}
        for computer, flavour in zip(self.computers, flavours, strict=True):
            write(computer.home / ".gitconfig", _GIT_CONFIG)
            if with_lfs:
                computer.git("lfs", "install", "--skip-repo")
            if computer is self.computers[0]:
                self._make_repositories(computer, with_lfs)
            computer.flavour = flavour
            computer.git("clone", *CLONE_OPTIONS[flavour], (root / "origin.git").as_uri(), computer.project())
            if flavour == "sparse":
                computer.git("sparse-checkout", "set", "src", "lib", "nested", "build")
            computer.session("begin")
            computer.ccsync("remote", "add", "store", self.store, "--no-encrypt", "--code")
        monkeypatch.setattr(context, "ssh_machine", self._reach)
        monkeypatch.setattr(context.Context, "_reach", lambda self, remote, to="": self.open_machine(remote.url, ""))

    def _make_repositories(self, computer, with_lfs):
        seed, library = self.root / "seed", self.root / "library"
        for name in TRACKED:
            write(seed / name, "".join(f"line {number} of {name}\n" for number in range(30)))
        write(seed / ".gitignore", ".env\n*.log\n.claude/\n")
        write(seed / ".gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n" if with_lfs else "")
        write(library / "l.txt", "library\n")
        computer.git("init", "--bare", self.root / "origin.git")
        for folder in (seed, library):
            for command in (["init"], ["add", "--all"], ["commit", "-m", "Begin"]):
                computer.git(*command, at=folder)
        computer.git("push", (self.root / "origin.git").as_uri(), "main", at=seed)

    def _reach(self, url, name, seconds, progress):
        """Stands in for SSH, which has its own tests and would take most of the time."""
        (other,) = [each for each in self.computers if url.endswith(each.name)]
        return Machine(LocalFiles(), Place("posix", str(other.home), str(other.claude), other.name), url, progress)

    def by_hand(self, computer, deed):
        person = self.people[computer]
        before = evidence.look_at(computer)
        person.at = self.dice.choice([computer.cwd, *before])
        print(computer.name, person.at.name, deed)
        getattr(person, deed)()
        self._note_dropped(before, evidence.look_at(computer))
        self.counts["steps"] += 1

    def _note_dropped(self, before, after):
        for path, checkout in before.items():
            self.dropped |= checkout.words - (after[path].words if path in after else set())

    def run(self, computer, command, other=None, **options):
        """Returns what a command did with the code, for each checkout and branch."""
        remote = f"ssh://{other.name}" if other else "store"
        result = computer.call(getattr(api, command), remote, code=True, **options)
        assert not any("a fault in ccsync" in item.reason + item.hint for item in result.items), result
        return [item for item in result.items if item.kind == "code"]

    def transfer(self, source, destination, *, is_push=False, answer=None, fault=None, undo=False):
        """Runs a push or a pull and checks it. An end that is None is the store. `fault` is how git is to fail."""
        is_push = destination is None or (is_push and source is not None)
        runner, command, other = (source, "push", destination) if is_push else (destination, "pull", source)
        ends = [each for each in (source, destination) if each]
        print(runner.name, command, other.name if other else "store", answer or "", fault or "")
        self.counts["transfers"] += 1
        before = {each: evidence.look_at(each) for each in ends}
        in_git = {each: evidence.git_folder(each) for each in ends}
        precious = destination and evidence.uncommitted_words(destination, before[destination])
        staged = destination and evidence.staged_words(destination)

        with git_failing_at(-1, "") as calls:
            planned = self.run(runner, command, other, on_code_conflict=answer, dry_run=True)
        assert {each: evidence.git_folder(each) for each in ends} == in_git, "the dry run wrote to .git"
        if fault:
            self._fail(runner, command, other, answer, fault, len(calls), destination, before)
        done = self.run(runner, command, other, on_code_conflict=answer)
        print(*(f"    {each.action} {each.title} {each.project[-9:]} {each.reason}\n" for each in done), end="")

        after = {each: evidence.look_at(each) for each in ends}
        assert not [each for each in done if each.action == "failed" or " failed in " in each.reason]
        assert fault or _told(planned) == _told(done), "the dry run said something else"
        assert not [path for each in ends for path in evidence.leftovers(each)]
        if source:
            assert after[source] == before[source], "the source was touched"
            assert evidence.git_folder(source) == in_git[source], "the snapshot grew .git"
        if destination:
            self._check_arrival(destination, before[destination], after[destination], done, fault)
            self._check_words(destination, precious, staged, before[destination], after[destination], answer)
            if undo and not fault and after[destination] != before[destination]:
                print(runner.name, "undo")
                runner.ccsync("undo")
                _assert_same(evidence.look_at(destination), before[destination])
        self.counts["conflicts"] += any(each.action == "skipped" for each in done)
        return done

    def _fail(self, runner, command, other, answer, fault, planning_calls, destination, before):
        self.counts["faults"] += 1
        done = None
        with git_failing_at(self.dice.randrange(planning_calls + 25), fault), contextlib.suppress(CcsyncError):
            done = self.run(runner, command, other, on_code_conflict=answer)
        print("    with the fault:", done and _told(done))
        if destination and done is not None:
            _assert_only_changed(done, before[destination], evidence.look_at(destination))

    def _check_arrival(self, computer, before, after, done, fault):
        if not fault:
            _assert_only_changed(done, before, after)
        for path, checkout in before.items():
            everything = after[path].files | after[path].outside
            assert checkout.outside.items() <= everything.items(), "an ignored or nested file was touched"
        computer.git("fsck", "--connectivity-only", "--no-dangling")

    def _check_words(self, computer, precious, staged, before, after, answer):
        assert precious | staged <= evidence.reachable_words(computer, after), "uncommitted work is unreachable"
        on_disk = {word for each in after.values() for word in each.words | evidence.words_in(each.outside.values())}
        if answer:  # it may give up either side's words
            self.dropped |= self.words_anywhere(before) - on_disk
        gone = precious - on_disk - self.dropped - evidence.committed_words(computer)
        assert not gone or computer.flavour == "sparse", f"{gone} went away, though nobody had dropped them"
        self._note_dropped(before, after)

    def words_anywhere(self, more):
        looks = [more, *map(evidence.look_at, self.computers)]
        return {word for look in looks for checkout in look.values() for word in checkout.words}


def _told(outcomes):
    return [(each.title, each.project, each.action, each.reason) for each in outcomes]


def _assert_only_changed(outcomes, before, after):
    changed = {each.project for each in outcomes if each.action in CHANGES}
    _assert_same(*({path: each for path, each in side.items() if str(path) not in changed} for side in (after, before)))


def _assert_same(one, other):
    """Line ends may differ where git converts them."""

    def comparable(checkouts):
        return {
            path: each._replace(files={name: text.replace(b"\r\n", b"\n") for name, text in each.files.items()})
            for path, each in checkouts.items()
        }

    assert comparable(one) == comparable(other)
