import uuid

import pytest

from ccsync.model.compare import (
    Relation,
    compare,
    file_changes,
    first_own_turn,
    fork_id,
    has_files_of_its_own,
    is_fork_id,
    keeps_id,
    name_to_repeat,
    shared_turns,
)
from ccsync.model.names import HISTORY, TITLE_FILE, TRANSCRIPT
from tests.rigs.sessions import line
from tests.rigs.values import ID, file, idle, named, outline, session, transcript, turn

A, B, C = turn("a", 1), turn("b", 2), turn("c", 3)
AGENT = "session/subagents/agent-1.jsonl"
OUTPUT = "session/tool-results/1.txt"
PLAN = "plans/plan.md"


def both_ways(one, other):
    return compare(outline(*one), outline(*other)), compare(outline(*other), outline(*one))


def written(source, dest, target_id=ID):
    """Each file that would be written, in order, and whether it only grows."""
    return [(change.name, change.grows) for change in file_changes(source, target_id, dest)]


@pytest.mark.parametrize(
    ("longer", "shorter"),
    [([A], []), ([A, B], [A]), ([A, B], [A, idle("x"), named("n")]), ([A, b"not json\n"], [A])],
)
def test_a_copy_that_continues_the_other_has_more_turns(longer, shorter):
    assert both_ways(longer, shorter) == (Relation.MORE_TURNS, Relation.FEWER_TURNS)


@pytest.mark.parametrize(
    ("one", "other"),
    [([A, B], [A, C]), ([A], [B]), ([A, B, C], [A, C]), ([A], [turn("a", 1, text="edited")])],
)
def test_copies_that_each_have_a_turn_of_their_own_have_diverged(one, other):
    assert both_ways(one, other) == (Relation.DIVERGED, Relation.DIVERGED)


def test_bookkeeping_does_not_make_copies_differ():
    here = [turn("a", cwd="/here", sessionId="1"), idle("x", cwd="/here", sessionId="1")]
    there = [turn("a", cwd="C:\\there", sessionId="2"), idle("x", cwd="C:\\there", sessionId="2")]
    assert both_ways(here, there) == (Relation.SAME, Relation.SAME)


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        pytest.param([idle("x"), idle("y")], [idle("x")], id="it continues the other"),
        pytest.param([turn("m", isMeta=True)], [], id="a meta record is no turn"),
        pytest.param([turn("e", text="<command-name>/model")], [], id="nor is a command's echo"),
        pytest.param([named("a"), named("b")], [named("z")], id="it has more changes of name"),
        pytest.param([named("z")], [named("a"), idle("x")], id="it has the greater name"),
        pytest.param([idle("x")], [idle("x").rstrip()], id="it has its last newline"),
    ],
)
def test_of_two_idle_tails_only_one_wins(winner, loser):
    assert both_ways([A, *winner], [A, *loser]) == (Relation.NEWER_TAIL, Relation.SAME)


def test_different_tails_without_a_name_are_both_left_alone():
    assert both_ways([A, idle("x")], [A, idle("y")]) == (Relation.SAME, Relation.SAME)


def test_a_torn_last_line_is_not_a_turn():
    assert both_ways([A, B[:20]], [A]) == (Relation.SAME, Relation.SAME)
    assert compare(outline(A, B), outline(A, B[:20])) is Relation.MORE_TURNS


def test_shared_turns_end_at_the_first_difference():
    assert shared_turns(outline(A, B, C), outline(A, turn("x"), C)) == 1
    assert shared_turns(outline(A, B, C), outline(A, B)) == 2
    assert shared_turns(outline(A), outline(B)) == 0
    assert first_own_turn(outline(A, B, C), outline(A, C)) == outline(B).ids


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        pytest.param([B, turn("late", 99)], [C, turn("d", 4), turn("e", 5)], id="it began first"),
        pytest.param([C], [turn("b", 2, text="")], id="the earlier one was emptied"),
        pytest.param([C], [line(type="assistant", uuid="b", message={"content": []})], id="an answer was emptied"),
    ],
)
def test_the_branch_that_keeps_the_id(winner, loser):
    assert keeps_id(outline(A, *winner), outline(A, *loser))
    assert not keeps_id(outline(A, *loser), outline(A, *winner))


def test_exactly_one_of_two_simultaneous_branches_keeps_the_id():
    one, other = outline(A, turn("x", 5)), outline(A, turn("y", 5))
    assert keeps_id(one, other) != keeps_id(other, one)


def test_a_fork_id_never_changes_between_versions():
    assert fork_id(b"seed") == "a4789842-156b-50ea-8ddc-b4d00bdacdb9"


def test_a_fork_id_is_a_uuid_that_the_client_would_not_make():
    assert uuid.UUID(fork_id(b"one")).version == 5
    assert fork_id(b"one") != fork_id(b"other")
    assert is_fork_id(fork_id(b"one"))
    assert not is_fork_id(ID)


@pytest.mark.parametrize(
    ("source_names", "dest_names", "repeated"),
    [
        ([], ["mine"], "mine"),
        (["theirs"], ["mine"], "mine"),
        (["theirs"], [], ""),
        (["old", "new"], ["old"], ""),
        (["same"], ["first", "same"], ""),
        (["old", "new"], ["old", "new", "old"], "old"),
    ],
)
def test_only_a_name_that_the_source_has_not_seen_is_repeated(source_names, dest_names, repeated):
    source = outline(A, *map(named, source_names), B)
    dest = outline(A, *map(named, dest_names))
    assert name_to_repeat(source, dest) == repeated


def test_a_new_session_is_written_whole_with_its_transcript_last_and_without_its_prompts():
    source = session(A, files={OUTPUT: file(b"x"), HISTORY: file(b"typed")})
    assert written(source, None) == [(OUTPUT, False), (TRANSCRIPT, False)]


def test_new_turns_are_appended_and_bring_the_files_that_changed():
    source = session(A, B, files={OUTPUT: file(b"same"), PLAN: file(b"new")})
    dest = session(A, files={OUTPUT: file(b"same"), PLAN: file(b"old")})
    assert written(source, dest) == [(PLAN, False), (TRANSCRIPT, True)]


def test_a_copy_that_is_behind_writes_nothing():
    assert written(session(A, files={OUTPUT: file(b"x")}), session(A, B)) == []


def test_with_the_same_turns_only_missing_files_are_filled_in():
    source = session(A, files={OUTPUT: file(b"x"), PLAN: file(b"theirs")})
    assert written(source, session(A, files={PLAN: file(b"mine")})) == [(OUTPUT, False)]


def test_the_title_file_follows_the_name():
    dest = session(A, named("old"), files={TITLE_FILE: file(b"old")})
    renamed = session(A, named("old"), named("new"), files={TITLE_FILE: file(b"new")})
    continued = session(A, named("old"), B, files={TITLE_FILE: file(b"other")})
    assert written(renamed, dest) == [(TITLE_FILE, False), (TRANSCRIPT, True)]
    assert written(continued, dest) == [(TRANSCRIPT, True)]


def test_the_winner_of_a_fork_replaces_all_but_the_shared_plan():
    source = session(A, B, files={OUTPUT: file(b"1"), PLAN: file(b"1"), AGENT: transcript(A)})
    dest = session(A, C, files={OUTPUT: file(b"2"), PLAN: file(b"2"), AGENT: transcript(A, B)})
    assert written(source, dest) == [(OUTPUT, False), (f"session/{PLAN}", False), (AGENT, False), (TRANSCRIPT, False)]


def test_a_fork_gets_its_own_copies_of_shared_files():
    source = session(A, files={PLAN: file(b"x"), "agents/agent-1.jsonl": transcript(B)})
    names = [name for name, _ in written(source, None, fork_id(b"x"))]
    assert names == [PLAN, "session/plans/plan.md", AGENT, TRANSCRIPT]


def test_a_subagent_grows_and_never_shrinks():
    longer = session(A, files={AGENT: transcript(A, B)})
    shorter = session(A, files={AGENT: transcript(A)})
    assert written(longer, shorter) == [(AGENT, True)]
    assert written(shorter, longer) == []


def test_a_subagent_that_went_two_ways_is_kept_beside_the_other_once():
    source = session(A, files={AGENT: transcript(A, B)})
    beside = f"session/subagents/agent-1.{outline(B).ids.hex()[:8]}.jsonl"
    assert written(source, session(A, files={AGENT: transcript(A, C)})) == [(beside, False)]
    assert written(source, session(A, files={AGENT: transcript(A, C), beside: transcript(A, B)})) == []


def test_a_copy_that_is_behind_may_still_have_files_of_its_own():
    longer = session(A, B, files={PLAN: file(b"new"), AGENT: transcript(A)})
    assert has_files_of_its_own(session(A, files={OUTPUT: file(b"x")}), longer)
    assert has_files_of_its_own(session(A, files={AGENT: transcript(A, B)}), longer)
    assert not has_files_of_its_own(session(A, files={PLAN: file(b"old")}), longer)
    assert not has_files_of_its_own(session(A, C, files={OUTPUT: file(b"x")}), longer)
