"""Which of two versions has come from the other."""

import random

from ccsync import legacy
from ccsync.model.lineage import DELETED, Descent, Lineage, advanced, covers, descent, is_news, joined

DAY = 86_400


def edited(lineage, author, *marks, start=1000, step=60):
    for number, each in enumerate(marks):
        lineage = advanced(lineage, each, author, start + number * step)
    return lineage


def test_the_side_that_changed_is_newer():
    base = edited(None, "a", "one")
    later = edited(base, "b", "two")
    assert [descent(later, base), descent(base, later), descent(base, base)] == [
        Descent.NEWER,
        Descent.OLDER,
        Descent.SAME,
    ]
    assert descent(later, edited(base, "a", "three")) is Descent.BOTH_CHANGED


def test_going_back_to_earlier_content_is_an_edit():
    middle = edited(None, "a", "one", "two")
    assert descent(edited(middle, "b", "one"), middle) is Descent.NEWER
    assert descent(edited(middle, "b", "one"), edited(middle, "a", "three")) is Descent.BOTH_CHANGED


def test_there_is_no_horizon_and_it_does_not_grow():
    first = edited(None, "a", "first")
    latest = edited(first, "b", *map(str, range(5000)))
    assert descent(latest, first) is Descent.NEWER and len(repr(latest)) < 1500


def test_a_clock_that_is_set_back_changes_nothing():
    first = edited(None, "a", "one", start=10 * DAY)
    assert descent(edited(first, "a", "two", start=5), first) is Descent.NEWER


def test_a_restored_home_has_not_seen_what_came_after_its_backup():
    backup = edited(None, "a", *map(str, range(100)))
    lost = edited(backup, "a", "lost", start=DAY)
    restored = edited(backup, "a", *(f"new {number}" for number in range(300)), start=5 * DAY)
    assert descent(restored, lost) is Descent.BOTH_CHANGED
    assert covers(joined(restored, lost), lost)


def test_a_copy_by_hand_is_known_by_its_content():
    copy, original = edited(None, "b", "one"), edited(None, "a", "one")
    assert descent(original, copy) is Descent.ALIKE and is_news(original, copy)
    assert descent(edited(original, "a", "two", DELETED), copy) is Descent.NEWER
    assert descent(edited(original, "a", DELETED), edited(copy, "b", "own")) is Descent.BOTH_CHANGED


def test_an_earlier_release_gives_one_version_one_stamp():
    idle, busy = legacy.lineage_of_file(("one", "two")), legacy.lineage_of_file(("two",))
    assert descent(edited(busy, "a", *map(str, range(300))), idle) is Descent.NEWER


def test_stamps_agree_with_the_whole_history():
    chance = random.Random(1)
    machines = [(Lineage(), frozenset())] * 4
    for number in range(1500):
        one, other = chance.sample(range(4), 2)
        (lineage, history), (theirs, their_history) = machines[one], machines[other]
        assert covers(lineage, theirs) == (history >= their_history)
        if chance.random() < 0.6:
            machines[one] = advanced(lineage, str(number), str(one), chance.randrange(DAY)), history | {number}
        else:
            machines[one] = joined(lineage, theirs), history | their_history
