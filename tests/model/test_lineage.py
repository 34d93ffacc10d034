import pytest

from ccsync.model.lineage import Descent, advanced, descent, joined, lines_of_both


def through(*digests):
    lineage = None
    for digest in digests:
        lineage = advanced(lineage, digest)
    return lineage


def both_ways(one, other):
    return descent(one, other), descent(other, one)


def test_only_a_change_makes_a_generation():
    lineage = through("a", "a", "b", "b", "a")
    assert (lineage.generation, lineage.marks) == (3, ("a", "b", "a"))


def test_a_lineage_remembers_the_start_of_its_last_200_hashes():
    assert through("0123456789abcdef" * 4).marks == ("0123456789abcdef",)
    lineage = through(*map(str, range(250)))
    assert (lineage.generation, lineage.marks) == (250, tuple(map(str, range(50, 250))))


def test_the_same_content_is_the_same_however_it_came_about():
    assert both_ways(through("a", "c"), through("b", "c")) == (Descent.SAME, Descent.SAME)


def test_the_side_that_changed_is_newer():
    assert both_ways(through("a", "b", "c"), through("a")) == (Descent.NEWER, Descent.OLDER)


def test_changes_on_both_sides_are_a_conflict():
    assert both_ways(through("a", "b"), through("a", "c")) == (Descent.BOTH_CHANGED, Descent.BOTH_CHANGED)


def test_a_source_without_a_lineage_never_overwrites():
    assert both_ways(through("a"), None) == (Descent.NEWER, Descent.BOTH_CHANGED)


def test_going_back_to_an_earlier_version_is_a_change():
    assert both_ways(through("a", "b", "a"), through("a", "b")) == (Descent.NEWER, Descent.OLDER)


def test_a_settled_conflict_succeeds_both_sides():
    mine, theirs = through("a", "b"), through("a", "c", "d")
    settled = joined(mine, theirs)
    assert (settled.generation, settled.marks) == (4, ("a", "c", "d", "b"))
    assert both_ways(settled, theirs) == (Descent.NEWER, Descent.OLDER)
    assert descent(settled, mine) is Descent.SAME


def test_joining_what_is_known_changes_nothing():
    lineage = through("a", "b")
    assert joined(lineage, None) == joined(lineage, through("a")) == joined(lineage, lineage) == lineage


def test_sides_that_each_kept_their_own_agree_on_a_winner():
    one, other = through("a", "b"), through("a", "c")
    assert both_ways(joined(one, other), joined(other, one)) == (Descent.OLDER, Descent.NEWER)


@pytest.mark.parametrize(
    ("dest", "source", "merged"),
    [
        (b"a\nb\n", b"c\na\nd\n", b"a\nb\nc\nd\n"),
        (b"a", b"b", b"a\nb\n"),
        (b"a", b"a\n\n \n", b"a"),
        (b"", b"a\n", b"a\n"),
        (b"a\r\n", b"a\nb\n", b"a\r\nb\r\n"),
        (b"a\n", b"a\r\nb\r\n", b"a\nb\n"),
    ],
)
def test_lines_that_only_the_source_has_are_added_with_the_destinations_line_ends(dest, source, merged):
    assert lines_of_both(dest, source) == merged
