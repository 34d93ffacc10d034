from ccsync.claude.interleaving import (
    Continuations,
    Separated,
    lines_of,
    parents_in_new,
    separate,
    sort_by_parent,
    uuids_in,
)
from tests.rigs.values import idle, turn

OURS_1, OURS_2 = turn("ours-1"), turn("ours-2")
OURS = OURS_1 + OURS_2
THEIRS_1, THEIRS_2 = turn("theirs-1"), turn("theirs-2")
AFTER_OLD = turn("after-old", parentUuid="old")
AFTER_NEW = turn("after-new", parentUuid="new")


def test_lines_are_split_at_newlines_alone_across_chunks():
    assert lines_of([b"a\rb", b"c\nd", b"", b"\ne"]) == [b"a\rbc\n", b"d\n", b"e"]


def test_their_lines_are_sorted_into_before_and_after_ours():
    assert separate(OURS, OURS) == Separated([], OURS, [])
    assert separate(THEIRS_1 + OURS + THEIRS_2, OURS) == Separated([THEIRS_1], OURS, [THEIRS_2])


def test_of_two_appends_of_the_same_lines_the_last_is_ours():
    assert separate(OURS + OURS, OURS) == Separated([OURS_1, OURS_2], OURS, [])


def test_a_line_between_two_of_ours_is_early():
    assert separate(OURS_1 + THEIRS_1 + OURS_2 + THEIRS_2, OURS) == Separated([THEIRS_1], OURS, [THEIRS_2])


def test_an_append_that_never_began_leaves_only_their_lines():
    assert separate(THEIRS_1, OURS) == Separated([], b"", [THEIRS_1])


def test_an_append_that_stopped_counts_only_its_whole_lines():
    assert separate(OURS_1 + OURS_2[:30], OURS) == Separated([], OURS_1, [])


def test_their_line_is_recovered_from_any_point_inside_one_of_ours():
    for cut in range(1, len(OURS_2)):
        start, rest = OURS_1 + OURS_2[:cut], OURS_2[cut:]
        assert separate(start + THEIRS_1, OURS) == Separated([], OURS_1, [THEIRS_1], spliced=True), cut
        assert separate(start + THEIRS_1 + rest, OURS) == Separated([THEIRS_1], OURS, [], spliced=True), cut


def test_only_records_with_a_uuid_of_their_own_are_listed():
    lines = [OURS_1, idle("x", inner={"uuid": "nested"}), b"not json\n", b'{"uuid":7}\n', OURS_2]
    assert uuids_in(lines) == ["ours-1", "ours-2"]


def test_a_client_that_loaded_the_new_version_builds_on_what_only_that_has():
    assert parents_in_new(["a"], ["a", "b", "c"]) == {"b", "c"}
    assert parents_in_new(["a", "b"], ["a", "c"]) == {"c"}
    assert parents_in_new(["a", "b"], ["a", "b"]) == set()
    assert parents_in_new(["a"], []) == set()


def test_a_shorter_new_version_is_known_by_its_last_record():
    assert parents_in_new(["a", "b", "c"], ["a", "b"]) == {"b"}


def test_a_chain_of_records_follows_its_first_parent():
    child = turn("child", parentUuid="after-new")
    new_uuids = {"new"}
    found = sort_by_parent([], [AFTER_NEW, AFTER_OLD, child], new_uuids)
    assert found == Continuations([AFTER_OLD], [AFTER_NEW, child], new_was_continued=True, new_is_last=True)
    assert new_uuids == {"new"}


def test_a_record_without_a_parent_stays_with_the_one_before_it():
    found = sort_by_parent([], [AFTER_NEW, idle("1"), AFTER_OLD, idle("2")], {"new"})
    assert found == Continuations([AFTER_OLD, idle("2")], [AFTER_NEW, idle("1")], new_was_continued=True)


def test_early_lines_go_on_from_the_old_version():
    assert sort_by_parent([THEIRS_1], [idle("x")], {"new"}) == Continuations(of_old=[THEIRS_1, idle("x")])


def test_an_idle_line_after_ours_does_not_continue_them():
    assert sort_by_parent([], [idle("x")], {"new"}) == Continuations(of_new=[idle("x")])
