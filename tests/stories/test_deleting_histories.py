"""Random histories of three machines that edit, rename and delete, lose their homes, and fail in mid-run.

Each edit adds a word that is used once, so the files tell what became of it. CCSYNC_TEST_HISTORIES sets how many
histories there are; each has its own seed.
"""

import copy
import json
import random
import re
import shutil
from dataclasses import dataclass, field

import pytest

from tests.rigs.faults import failing_at
from tests.rigs.needs import OUTER_ENVIRONMENT
from tests.rigs.sessions import memory, write

pytestmark = pytest.mark.slow

STEPS = 45
WORD = re.compile(r"\bw\d+\b")
KEPT_LINE = "- w0"  # a set of which no line is left looks wiped, and is held
EVERYTHING = ("--all", "--setup", "--yes")


@dataclass
class Act:
    """Something that a user did to a file, or to a session."""

    what: str  # add, correct or delete
    name: str
    words: set[str]  # that it added or took out. Of a deletion: all that its machine had ever seen there
    machine: str
    is_stored: bool = False
    may_be_lost: bool = False  # its home went before it was stored


@dataclass
class World:
    computers: list
    chance: random.Random
    acts: list[Act] = field(default_factory=list)
    seen: dict = field(default_factory=dict)  # by machine and name: the words that it has had
    before: dict = field(default_factory=dict)  # by name and word: the words that its author had seen
    backups: dict = field(default_factory=dict)
    log: list = field(default_factory=list)
    count: int = 0

    def word(self):
        self.count += 1
        return f"w{self.count}"

    # What a machine has

    def documents(self, computer):
        paths = [*memory(computer, "").glob("*.md"), *computer.claude.glob("commands/*.md")]
        return {f"{path.parent.name}/{path.name}": path for path in sorted(paths) if ".from-" not in path.name}

    def path_of(self, computer, name):
        return (memory(computer, "").parent if name.startswith("memory") else computer.claude) / name

    def copies(self, computer):
        return [
            path
            for path in computer.claude.rglob("*.from-*")
            if "ccsync" not in path.relative_to(computer.claude).parts
        ]

    def rules(self, computer):
        path = computer.claude / "settings.json"
        return json.loads(path.read_text()).get("permissions", {}).get("deny", []) if path.exists() else []

    def sessions(self, computer):
        """By their first word, which the halves of a fork share."""
        found = [
            (WORD.findall(" ".join(re.findall(r'"user","content":"(.*?)"', each.data.decode()))), each)
            for each in computer.sessions().values()
        ]
        return sorted(((words, each) for words, each in found if words), key=lambda pair: pair[0])

    def contents(self, computer):
        found = {name: set(WORD.findall(path.read_text())) for name, path in self.documents(computer).items()}
        for words, _ in self.sessions(computer):
            found.setdefault("sessions", set()).update(words)
        return found | {"rules": set(self.rules(computer))}

    def look(self, computer, name):
        """Returns all that the machine has seen of a file."""
        seen = self.seen.setdefault(computer.name, {}).setdefault(name, set())
        for word in self.contents(computer).get(name, ()):
            seen |= {word, *self.before.get((name, word), ())}
        return seen

    def did(self, computer, what, name, words):
        if what == "add":
            self.before.update({(name, word): set(self.look(computer, name)) for word in words})
        self.acts.append(Act(what, name, set(words), computer.name))
        self.log.append(f"{computer.name}: {what} {name} {sorted(words)}")

    # What users do

    def create(self, computer):
        name, words = f"{self.chance.choice(['memory', 'commands'])}/{self.word()}.md", [self.word() for _ in range(3)]
        self.did(computer, "add", name, words)
        write(self.path_of(computer, name), "".join(f"- {word}\n" for word in words))

    def edit(self, computer):
        if not (found := self.documents(computer)):
            return
        name, word = self.chance.choice(list(found)), self.word()
        lines = found[name].read_text().splitlines()
        start = self.chance.randrange(len(lines) + 1)
        end = start + (self.chance.randrange(2) and lines[start : start + 1] != [KEPT_LINE])
        self.did(computer, "add", name, [word])
        self.did(computer, "correct", name, WORD.findall(" ".join(lines[start:end])))
        lines[start:end] = [f"- {word}"]
        write(found[name], "\n".join([*lines, ""]))

    def delete(self, computer, is_renamed=False):
        found = {name: path for name, path in self.documents(computer).items() if "first" not in name}
        if not found:
            return
        name = self.chance.choice(list(found))
        self.did(computer, "delete", name, self.look(computer, name))
        if is_renamed:
            new = f"{name.partition('/')[0]}/{self.word()}.md"
            self.did(computer, "add", new, WORD.findall(found[name].read_text()))
            found[name].rename(self.path_of(computer, new))
        else:
            found[name].unlink()

    def rename(self, computer):
        self.delete(computer, is_renamed=True)

    def change_rules(self, computer):
        rules = self.rules(computer)
        if rules and self.chance.random() < 0.4:
            self.did(computer, "correct", "rules", [rules.pop(self.chance.randrange(len(rules)))])
        else:
            rules.append(self.word())
            self.did(computer, "add", "rules", rules[-1:])
        write(computer.claude / "settings.json", json.dumps({"permissions": {"deny": rules}}))

    def talk(self, computer):
        found, word = [each for _, each in self.sessions(computer)], self.word()
        session = self.chance.choice(found) if found and self.chance.random() < 0.7 else computer.session("begin")
        if not session.data.endswith(b"\n"):  # as the client does after a torn line
            return
        self.did(computer, "add", "sessions", [word])
        session.say(f"{word} s{word[1:]}x")

    def blank(self, computer):
        """Nobody blanks the same secret twice, so no two edits collide."""
        blanked = {word for act in self.acts if act.what == "blank" for word in act.words}
        if found := sorted(self.contents(computer).get("sessions", set()) - blanked):
            word = self.chance.choice(found)
            if self.run(computer, "push", "shelf", *EVERYTHING) == 0:  # or there is no record that could show the edit
                self.stored(computer)
                self.did(computer, "blank", "sessions", [word])
                for _, session in self.sessions(computer):
                    write(session.path, session.data.replace(f" s{word[1:]}x".encode(), b" *"))

    def remove(self, computer):
        if found := self.sessions(computer):
            words, session = self.chance.choice(found)
            self.did(computer, "remove", "sessions", words)
            self.run(computer, "rm", session.id, "--yes")

    def settle(self, computer):
        for other in self.copies(computer):
            path = other.with_name(re.sub(r"\.from-.*", "", other.name).removesuffix(".md") + ".md")
            name, word = f"{path.parent.name}/{path.name}", self.word()
            given_up = {each for act in self.acts if (act.what, act.name) == ("correct", name) for each in act.words}
            words = [*WORD.findall(path.read_text() if path.exists() else ""), *WORD.findall(other.read_text()), word]
            write(path, "".join(f"- {each}\n" for each in dict.fromkeys(words) if each not in given_up))
            self.did(computer, "add", name, [word])
            other.unlink()

    # What happens to machines

    def lose_home(self, computer):
        self.log.append(f"{computer.name} loses its home")
        for act in self.acts:
            act.may_be_lost |= act.machine == computer.name and not act.is_stored
        shutil.rmtree(computer.claude)
        computer.lose_ccsync_state()
        computer.claude.mkdir()
        self.seen[computer.name] = {}

    def back_up(self, computer):
        """An edit that is in a backup, and was never exchanged in that form, cannot be told from a new one."""
        if self.run(computer, "push", "shelf", *EVERYTHING) == 0:
            self.stored(computer)
            folder = shutil.copytree(computer.claude, computer.home / f"backup-{self.word()}")
            self.backups[computer.name] = folder, copy.deepcopy(self.seen.get(computer.name, {}))

    def restore(self, computer):
        if computer.name in self.backups:
            self.lose_home(computer)
            folder, seen = self.backups[computer.name]
            self.log.append(f"{computer.name} is restored")
            shutil.copytree(folder, computer.claude, dirs_exist_ok=True)
            self.seen[computer.name] = copy.deepcopy(seen)

    def stored(self, computer):
        for act in self.acts:
            act.is_stored |= act.machine == computer.name and not act.may_be_lost

    def run(self, computer, *arguments):
        self.log.append(f"{computer.name}: {' '.join(arguments[:2])}")
        done = computer.ccsync(*arguments, code=None)
        self.log.append(
            f"  {done.code} " + " ".join((done.out + done.err).replace(str(computer.home.parents[1]), "").split())[:600]
        )
        return done.code

    def transfer(self, computer):
        other, command = (
            self.chance.choice([each for each in self.computers if each is not computer]),
            self.chance.choice(["push", "pull", "sync", "sync"]),
        )
        remote = self.chance.choice(["shelf", "shelf", other.name])
        arguments = (command, remote, *EVERYTHING)
        if self.chance.random() < 0.25:
            with failing_at(self.chance.randrange(40), crash=self.chance.random() < 0.6) as fault:
                self.run(computer, *arguments)
            self.log.append(f"  a fault in {computer.name}: {command} {remote}" * fault.struck)
            for each in (computer, other):  # or the next run would wait for the lease to grow old
                for lease in each.claude.glob("ccsync/lease-*"):
                    lease.unlink()
                # Until a run has looked, nothing tells whether a later edit began from the old version or the new.
                each.ccsync("push", "other", *EVERYTHING, code=None)
            return
        before = [each.files() for each in self.computers]
        planned = changes(computer.ccsync(*arguments, "-n", "--json", code=None).json)
        assert [each.files() for each in self.computers] == before
        done = computer.ccsync(*arguments, "--json", code=None)
        self.log.append(f"{computer.name}: {command} {remote}: {changes(done.json)}")
        assert changes(done.json) == planned, f"the dry run said {planned}: {done.out}"
        if remote == "shelf" and command != "pull" and done.code == 0:
            self.stored(computer)

    # The end

    def come_to_rest(self):
        for _ in range(8):
            quiet = True
            for computer in self.computers:
                quiet &= not self.copies(computer)
                if computer is self.computers[0]:  # and that settles it for the others
                    self.settle(computer)
                done = computer.ccsync("sync", "shelf", *EVERYTHING, "--delete-missing", "--json", code=None)
                self.log.append(f"{computer.name}: last sync: {changes(done.json)}")
                quiet &= not changes(done.json) and done.code == 0
            if quiet:
                return
        raise AssertionError(f"they do not settle: {[self.copies(each) for each in self.computers]}")

    def judge(self):
        found, *others = map(self.contents, self.computers)
        assert others == [found, found], f"they differ: {[found, *others]}"
        text = b"".join(each.data for computer in self.computers for each in computer.sessions().values()).decode()
        for name in {act.name for act in self.acts}:
            acts = {what: [act for act in self.acts if (act.what, act.name) == (what, name)] for what in ACTS}
            added = {word for act in acts["add"] for word in act.words}
            given_up = {word for what in ("correct", "delete", "remove") for act in acts[what] for word in act.words}
            kept = {word for act in acts["add"] if not act.may_be_lost for word in act.words} - given_up
            assert kept <= found.get(name, set()), f"{name} has lost {kept - found.get(name, set())}"
            for act in (act for what in ACTS[1:] for act in acts[what] if not act.may_be_lost):
                if act.what == "delete":
                    assert name not in found or added - act.words, f"{name} has come back"
                elif act.what == "correct":
                    assert acts["delete"] or not act.words & found[name], f"{act.words} has come back to {name}"
                elif act.what == "blank":
                    assert all(f" s{word[1:]}x" not in text for word in act.words), f"the secret of {act.words} is back"
                else:  # only with a turn that the remover had not seen, or in the other half of a fork
                    for words, _ in self.sessions(self.computers[0]):
                        assert not set(words) <= act.words, f"the session {words} has come back"


ACTS = ("add", "correct", "delete", "blank", "remove")
WEIGHTS = {
    World.transfer: 16, World.edit: 7, World.create: 2, World.delete: 2, World.rename: 1, World.change_rules: 3,
    World.talk: 4, World.blank: 1, World.remove: 1, World.settle: 1, World.back_up: 1, World.restore: 1,
    World.lose_home: 0.4,
}  # fmt: skip


def changes(result):
    halves = [result["pull"], result["push"]] if "pull" in result else [result]
    items = [item for half in halves for item in half.get("items", ())]
    done = [item for item in items if item["action"] not in ("unchanged", "ahead", "left-out")]
    return sorted((item["kind"], item["id"][:8], item["action"], item["files"], item["removed"]) for item in done)


@pytest.mark.parametrize("seed", range(int(OUTER_ENVIRONMENT.get("CCSYNC_TEST_HISTORIES", 24))))
def test_no_edit_is_lost_nothing_deleted_returns_and_all_settle(seed, laptop, desktop, third, tmp_path):
    random.seed(seed)
    world = World([laptop, desktop, third], random.Random(seed))
    for computer in world.computers:
        computer.project("app", origin="git@example.com:app")
        write(computer.home / ".claude.json", json.dumps({"projects": {str(computer.cwd): {}}}))
        computer.claude.mkdir()
    for computer in world.computers:
        computer.ccsync("remote", "add", "other", tmp_path / f"{computer.name}'s own", "--no-encrypt")
        for other in world.computers:
            computer.ccsync("remote", "add", other.name, f"dir://{other.claude.as_posix()}")
    laptop.session("begin")
    for folder in ("memory", "commands"):
        write(world.path_of(laptop, f"{folder}/first.md"), f"{KEPT_LINE}\n")
    world.create(laptop)
    world.come_to_rest()
    # One of them is seldom used, and so stays offline for long.
    for _ in range(STEPS):
        (computer,) = world.chance.choices(world.computers, [5, 5, 2 if seed % 2 else 5])
        (step,) = world.chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
        try:
            step(world, computer)
        except AssertionError as error:
            raise AssertionError("\n".join([*world.log, str(error)])) from None
    try:
        world.come_to_rest()
        world.judge()
    except AssertionError as error:
        raise AssertionError("\n".join([*world.log, str(error)])) from None
