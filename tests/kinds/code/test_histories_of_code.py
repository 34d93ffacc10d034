"""Random histories of code on two or three computers, with real git. `history/world.py` checks each transfer.

CCSYNC_TEST_CODE_HISTORIES sets how many of each sort, and CCSYNC_TEST_FIRST_SEED where their seeds begin.
"""

import random

import pytest

from tests.kinds.code.history import evidence
from tests.kinds.code.history.world import CHANGES, CLONE_OPTIONS, World
from tests.rigs.needs import OUTER_ENVIRONMENT, need_program, posix_only

_FIRST = int(OUTER_ENVIRONMENT.get("CCSYNC_TEST_FIRST_SEED", 0))
_SEEDS = range(_FIRST, _FIRST + int(OUTER_ENVIRONMENT.get("CCSYNC_TEST_CODE_HISTORIES", 2)))
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("seed", _SEEDS)]

ROUNDS = 8
FAULTS = (None, None, None, "error", "error", "kill before", "kill after")
EVERYDAY = ["edit"] * 4 + ["stage", "commit", "commit", "git_push", "git_pull"]
ON_ONE_BRANCH = [
    *EVERYDAY * 2,
    *("create", "create", "delete", "rename", "make_executable", "link", "write_ignored", "unstage", "discard"),
    *("amend", "amend", "take_back_a_commit", "rebase", "make_private", "create_odd", "edit_notebook"),
]
ACCIDENTS = [
    *EVERYDAY,
    *("create", "discard", "stash", "stash", "stash", "pop", "drop_stash", "teammate_pushes", "git_pull"),
    *("back_up", "back_up", "restore", "restore", "run_notebook", "run_notebook", "edit_notebook", "edit_notebook"),
    *("leave_placeholder", "make_private"),
]
ANYTHING = [
    *ON_ONE_BRANCH,
    *ACCIDENTS[len(EVERYDAY) :],
    *("switch", "switch", "switch", "switch", "merge", "delete_branch", "detach", "ignore"),
    *("add_worktree", "remove_worktree", "clone_inside", "remove_clone"),
    *("add_submodule", "add_submodule", "edit_submodule", "edit_submodule", "replace_submodule"),
]


@pytest.fixture
def world(seed, tmp_path, monkeypatch, request, record_property):
    posix_only()
    need_program("git-lfs")
    dice = random.Random(f"{request.node.originalname} {seed}")
    flavours = ["plain", *dice.choices(list(CLONE_OPTIONS), k=dice.choice((1, 1, 2)))]
    print(flavours)
    made = World(tmp_path.resolve(), dice, monkeypatch, flavours, with_lfs=seed % 4 == 3)
    made.transfer(made.computers[0], None)
    yield made
    record_property("counts", made.counts)


def work(world, computer, deeds):
    for deed in world.dice.choices(deeds, k=world.dice.randint(1, 4)):
        world.by_hand(computer, deed)


def hand_over(world, source, destination, **options):
    """Through the store or directly, and often with a fault. Returns what happened at the destination."""
    dice = world.dice
    if dice.random() < 0.4:
        return world.transfer(source, destination, is_push=dice.random() < 0.5, fault=dice.choice(FAULTS), **options)
    world.transfer(source, None, fault=dice.choice(FAULTS))
    return world.transfer(None, destination, fault=dice.choice(FAULTS), **options)


def sync_all(world, answer=None):
    """Returns whether anything changed."""
    done = []
    for computer in world.computers:
        done += world.run(computer, "pull", on_code_conflict=answer) + world.run(computer, "push")
    print("sync", [(each.action, each.title, each.reason) for each in done])
    return any(each.action in (*CHANGES, "stored") for each in done)


def assert_settles(world, answer=None):
    for each in dict.fromkeys((answer, None)):
        assert not all(sync_all(world, each) for _ in range(5)), "it never settles"
    before = [evidence.look_at(computer) for computer in world.computers]
    assert not sync_all(world) and [evidence.look_at(computer) for computer in world.computers] == before


def assert_same_work(one, other):
    """Compares the main checkouts, as far as both can show them."""

    def shown(computer):
        checkout = evidence.look_at(computer)[computer.cwd]
        hidden = "docs/" if "sparse" in (one.flavour, other.flavour) else "none"
        files = {name: text for name, text in checkout.files.items() if not name.startswith(hidden)}
        return checkout.head, checkout.index, {name: text.replace(b"\r\n", b"\n") for name, text in files.items()}

    assert shown(one) == shown(other)


def test_work_that_is_handed_over_arrives_as_it_was(world):
    here = world.computers[0]
    for _ in range(ROUNDS):
        work(world, here, ON_ONE_BRANCH)
        there = world.dice.choice([each for each in world.computers if each is not here])
        hand_over(world, here, there)
        if (here.cwd / "build").is_file() and (there.cwd / "build/out.log").exists():
            return  # an ignored file is in the way, and has stayed
        assert_same_work(here, there)
        here = there
    assert_settles(world)


def test_work_on_different_files_all_comes_together(world):
    for person in world.people.values():
        person.own_files = True
    for _ in range(ROUNDS):
        for computer in world.computers:
            work(world, computer, [*EVERYDAY, "teammate_pushes"])
        source, destination = world.dice.sample(world.computers, 2)
        skipped = [each for each in hand_over(world, source, destination) if each.action == "skipped"]
        if skipped:
            # A third machine can commit and push an early state of a file. Then git's own merge collides as well.
            theirs = destination.ccsync("saved", skipped[0].reason.split()[-1]).out.strip() + "^^"
            assert len(world.computers) == 3
            assert not world.people[destination].git("merge-tree", "--write-tree", "HEAD", theirs)
            return
    typed = world.words_anywhere({})
    assert_settles(world)
    for computer in world.computers:
        assert_same_work(computer, world.computers[0])
        assert evidence.look_at(computer)[computer.cwd].words == typed


@pytest.mark.parametrize("deeds", [ACCIDENTS, ANYTHING], ids=["stashes, restores and filters", "anything"])
def test_whatever_people_do_nothing_is_lost(world, deeds):
    dice = world.dice
    for _ in range(ROUNDS):
        source, destination = dice.sample(world.computers, 2)
        for computer in (source, source, destination)[: dice.randint(1, 3)]:
            work(world, computer, deeds)
        done = hand_over(world, source, destination, undo=dice.random() < 0.2)
        if any(each.action == "skipped" for each in done):
            hand_over(world, source, destination, answer=dice.choice(("merge", "mine", "theirs")))
    assert_settles(world, "theirs")
