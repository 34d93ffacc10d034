"""Computers with clones of one repository, and transfers between them that are checked against the promises."""

import contextlib
import itertools
import json
import shutil
from pathlib import Path

import ccsync
from ccsync.endpoints.machine import MachineEndpoint
from ccsync.endpoints.schemes import SCHEMES
from ccsync.errors import CcsyncError
from ccsync.files.interface import Completed
from ccsync.files.local import LocalFiles
from ccsync.machine.machine import Machine
from ccsync.model.place import Place
from tests.kinds.code.history import evidence
from tests.kinds.code.history.person import TRACKED, Person
from tests.rigs.computer import Computer
from tests.rigs.faults import Crash, failing_at
from tests.rigs.sessions import write

CLONE_OPTIONS = {
    "plain": [],
    "sparse": ["--sparse"],
    "windows": ["-c", "core.fileMode=false", "-c", "core.autocrlf=true", "-c", "core.symlinks=false"],
    "bare": ["--bare", "-c", "remote.origin.fetch=+refs/heads/*:refs/remotes/origin/*"],
    "ignores stat": ["-c", "core.trustctime=false", "-c", "core.checkStat=minimal"],
}
_ON_STASHES = ("stash", "pop", "drop_stash")
CHANGES = ("created", "updated", "merged")
_GIT_CONFIG = '[user]\nname = Test\nemail = test@localhost\n[protocol "file"]\nallow = always\n[gc]\nauto = 0\n'
_GIT_CONFIG += '[maintenance]\nauto = false\n[filter "strip"]\nclean = sed /^RESULT/d\nsmudge = cat\n'


class Developer(Computer):
    flavour = "plain"

    @property
    def git_folder(self):
        return self.cwd.with_name(".bare") if self.flavour == "bare" else self.cwd / ".git"

    def checkouts(self):
        listed = self.git("worktree", "list", "--porcelain").splitlines()
        paths = [Path(line.removeprefix("worktree ")) for line in listed if line.startswith("worktree ")]
        return [path for path in paths if path != self.git_folder]

    def clone(self, url):
        top = self.project()
        self.git("clone", *CLONE_OPTIONS[self.flavour], url, ".bare" if self.flavour == "bare" else top)
        if self.flavour == "sparse":
            self.git("sparse-checkout", "set", "src", "lib", "nested", "build")
        if self.flavour == "bare":
            write(top / ".git", "gitdir: ./.bare\n")
            for command in ("fetch", "worktree add main main", "branch --set-upstream-to=origin/main main"):
                self.git(*command.split())
            self.cwd = top / "main"

    def copy_home(self, *, as_image):
        """Keeps a copy of the home. In a disk image, nothing shows that the files are copies."""
        copy = self.home.with_name(f"{self.name}-copy")
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(self.home, copy, symlinks=True)
        description = copy / self.git_folder.relative_to(self.home) / "description"
        for path in copy.glob(".claude/ccsync/git/*/state.json") if as_image else ():
            path.write_text(json.dumps(json.loads(path.read_text()) | {"written": description.stat().st_ctime}))

    def swap_homes(self):
        """Goes on with the copy, as after a restore. The next swap goes back, as to a twin that was kept."""
        copy, aside = (self.home.with_name(f"{self.name}-{each}") for each in ("copy", "aside"))
        if copy.exists():
            for old, new in ((self.home, aside), (copy, self.home), (aside, copy)):
                old.rename(new)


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
        self._stashed_on = {}  # the branch of each stash
        self._went_into = {}  # the words that each stash took from the disk. Its patch lacks those in LFS files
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
            computer.clone((root / "origin.git").as_uri())
            computer.session("begin")
            computer.ccsync("remote", "add", "store", self.store, "--no-encrypt", "--code")
        monkeypatch.setitem(
            SCHEMES, "ssh", type("Nearby", (MachineEndpoint,), {"open_machine": lambda endpoint: self._reach(endpoint)})
        )

    def _make_repositories(self, computer, with_lfs):
        seed, library = self.root / "seed", self.root / "library"
        for name in TRACKED:
            write(seed / name, "".join(f"line {number} of {name}\n" for number in range(30)))
        write(seed / ".gitignore", ".env\n*.log\n.claude/\n")
        write(seed / ".gitattributes", "*.nb filter=strip\n" + "*.bin filter=lfs diff=lfs merge=lfs -text\n" * with_lfs)
        write(library / "l.txt", "library\n")
        computer.git("init", "--bare", self.root / "origin.git")
        for folder in (seed, library):
            for command in (["init"], ["add", "--all"], ["commit", "-m", "Begin"]):
                computer.git(*command, at=folder)
        computer.git("push", (self.root / "origin.git").as_uri(), "main", at=seed)
        computer.git("clone", (self.root / "origin.git").as_uri(), self.root / "teammate", at=seed)

    def _reach(self, endpoint):
        """Stands in for SSH, which has its own tests and would take most of the time."""
        (other,) = [each for each in self.computers if endpoint.url.endswith(each.name)]
        base = Place("posix", str(other.home), str(other.claude), other.name)
        return Machine(LocalFiles(), base, endpoint.url, endpoint.cache, endpoint.ui)

    def by_hand(self, computer, deed):
        self.counts["steps"] += 1
        if deed in ("back_up", "restore"):  # neither gives up a word
            print(computer.name, deed)
            return computer.swap_homes() if deed == "restore" else computer.copy_home(as_image=self.dice.random() < 0.5)
        person = self.people[computer]
        before, stashes = evidence.look_at(computer), evidence.stashed_words(computer) if deed in _ON_STASHES else {}
        person.at = self.dice.choice([computer.cwd, *before])
        print(computer.name, person.at.name, deed)
        getattr(person, deed)()
        after, branch = evidence.look_at(computer), before[person.at].head.split()[-1]
        if deed != "stash":
            self._note_dropped(before, after)
        else:
            self.dropped |= before[person.at].results - after[person.at].results  # git stashes only what it sees
        now = evidence.stashed_words(computer) if deed in _ON_STASHES else {}
        self._stashed_on |= dict.fromkeys(now.keys() - stashes.keys(), branch)
        for commit in now.keys() - stashes.keys():
            self._went_into[commit] = before[person.at].words - after[person.at].words
        for commit in stashes.keys() - now.keys():
            if deed == "drop_stash" or self._stashed_on[commit] != branch:
                self.dropped |= stashes[commit] | self._went_into[commit]
        return None

    def _note_dropped(self, before, after):
        for path, checkout in before.items():
            self.dropped |= checkout.words - (after[path].words if path in after else set())

    def run(self, computer, command, other=None, **options):
        """Returns what a command did with the code, for each checkout and branch."""
        remote = f"ssh://{other.name}" if other else "store"
        result = computer.call(getattr(ccsync, command), remote, code=True, **options)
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
            self._check_arrival(destination, before[destination], after[destination], done, fault, answer)
            self._check_words(destination, precious, staged, before[destination], after[destination], answer)
            if undo and not fault and after[destination] != before[destination]:
                print(runner.name, "undo")
                runner.ccsync("undo")
                assert evidence.look_at(destination) == before[destination], "undo left a byte or a bit"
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

    def _check_arrival(self, computer, before, after, done, fault, answer):
        if not fault:
            _assert_only_changed(done, before, after)
        for path, checkout in before.items():
            everything = after[path].files | after[path].outside
            touched = dict(checkout.outside.items() - everything.items())
            assert not touched, f"an ignored or nested file was touched: {touched}"
            assert answer == "theirs" or checkout.results <= after[path].results, "what the filter hides was replaced"
            for name in checkout.permissions.keys() & after[path].permissions.keys():
                assert not after[path].permissions[name] & 0o666 & ~checkout.permissions[name], f"{name} is more open"
        for each in done:
            if "later commits" in each.reason and each.project in map(str, after):
                commit = computer.ccsync("saved", each.reason.split()[-1]).out.strip()
                authors = computer.git("log", "--format=%ae", f"{commit}..HEAD", "--", at=each.project).split()
                changes = computer.git("diff", f"HEAD...{commit}", "--")
                assert "test@localhost" in authors or "+word" not in changes, "a teammate's commit finished the work"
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
    one, other = ({path: each for path, each in side.items() if str(path) not in changed} for side in (after, before))
    assert one == other
