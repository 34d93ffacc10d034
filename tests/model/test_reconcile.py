from itertools import permutations

from ccsync.model.compare import Relation, fork_id
from ccsync.model.reconcile import Action, Reconciler, forks_first
from tests.rigs.values import ID, file, idle, named, outline, place, session, turn

A, EARLY, LATE, LATEST = turn("a", 1), turn("early", 2), turn("late", 3), turn("latest", 4)
LATE_FORK, LATEST_FORK = fork_id(outline(LATE).ids), fork_id(outline(LATEST).ids)
DESKTOP = place("desktop", "/srv/app")
OUTPUT = "session/tool-results/1.txt"


def arrive(source, *present):
    return Reconciler(present).consider(source, DESKTOP)


def actions(arrival):
    return [(step.action, step.target_id) for step in arrival.steps]


def prompts(sessions):
    return {session_id: each.outline.prompts.split() for session_id, each in sessions.items()}


def test_a_new_session_is_created_in_the_given_place():
    arrival = arrive(session(A, files={OUTPUT: file(b"12345")}))
    (step,) = arrival.steps
    assert (step.action, step.target_id, step.place, step.name) == (Action.CREATE, ID, DESKTOP, "")
    assert step.size == len(A) + 5
    assert not arrival.forks


def test_new_turns_are_appended_where_the_copy_already_is():
    elsewhere = place("desktop", "/srv/elsewhere")
    (step,) = arrive(session(A, EARLY), session(A, at=elsewhere)).steps
    assert (step.action, step.place, step.size) == (Action.APPEND, elsewhere, len(EARLY))


def test_a_name_given_only_at_the_destination_outlives_new_turns():
    arrival = arrive(session(A, EARLY), session(A, named("mine")))
    assert arrival.steps[0].name == "mine"
    assert arrival.results[ID].title == "mine"


def test_an_idle_line_or_a_missing_file_is_an_update():
    assert actions(arrive(session(A, idle("x")), session(A))) == [(Action.UPDATE, ID)]
    assert actions(arrive(session(A, files={OUTPUT: file(b"x")}), session(A))) == [(Action.UPDATE, ID)]


def test_nothing_happens_if_the_destination_has_it_all():
    same, behind = arrive(session(A), session(A)), arrive(session(A), session(A, EARLY))
    assert (same.steps, same.relation, same.landed) == ([], Relation.SAME, ID)
    assert (behind.steps, behind.relation, behind.landed) == ([], Relation.FEWER_TURNS, ID)


def test_a_transcript_joins_the_sidecars_that_came_before_it():
    sidecars = session(at=place("desktop", "", folder=DESKTOP.folder), files={OUTPUT: file(b"x")})
    arrival = arrive(session(A), sidecars)
    assert actions(arrival) == [(Action.CREATE, ID)]
    assert arrival.results[ID].place == DESKTOP
    assert OUTPUT in arrival.results[ID].files


def test_a_later_branch_arrives_as_a_fork_named_after_its_machine():
    arrival = arrive(session(A, LATE), session(A, EARLY, at=DESKTOP))
    assert actions(arrival) == [(Action.CREATE, LATE_FORK)]
    assert (arrival.forks, arrival.landed) == (True, LATE_FORK)
    assert arrival.results[LATE_FORK].title == "a (from laptop)"


def test_an_earlier_branch_takes_the_id_only_after_the_other_is_saved():
    arrival = arrive(session(A, EARLY), session(A, LATE, at=DESKTOP))
    assert actions(arrival) == [(Action.CREATE, LATE_FORK), (Action.REPLACE, ID)]
    assert [step.own for step in arrival.steps] == [True, False]
    assert prompts(arrival.results) == {ID: ["a", "early"], LATE_FORK: ["a", "late"]}
    assert arrival.results[LATE_FORK].title == "a (from desktop)"


def test_new_turns_on_the_losing_branch_go_to_its_fork():
    arrival = arrive(session(A, LATE, LATEST), session(A, EARLY), session(A, LATE, id=LATE_FORK))
    assert actions(arrival) == [(Action.APPEND, LATE_FORK)]


def test_an_arrival_counts_only_once_it_is_accepted():
    reconciler = Reconciler([session(A, EARLY)])
    arrival = reconciler.consider(session(A, LATE), DESKTOP)
    assert list(reconciler.sessions) == [ID]
    reconciler.accept(arrival)
    assert list(reconciler.sessions) == [ID, LATE_FORK]
    assert reconciler.consider(session(A, LATE), DESKTOP).steps == []


def test_three_branches_get_the_same_ids_in_any_order():
    for copies in permutations([session(A), session(A, EARLY), session(A, LATE), session(A, LATEST)]):
        assert prompts(Reconciler.from_copies(copies).sessions) == {
            ID: ["a", "early"],
            LATE_FORK: ["a", "late"],
            LATEST_FORK: ["a", "latest"],
        }


def test_a_fork_that_forks_again_gets_the_same_ids_in_any_order():
    again = turn("again", 9)
    for copies in permutations([session(A, EARLY), session(A, LATE, LATEST), session(A, LATE, again)]):
        assert prompts(Reconciler.from_copies(copies).sessions) == {
            ID: ["a", "early"],
            LATE_FORK: ["a", "late", "latest"],
            fork_id(outline(again).ids): ["a", "late", "again"],
        }


def test_a_fork_that_exists_already_keeps_its_name():
    fork = session(A, LATE, named("chosen"), id=LATE_FORK)
    copies = [session(A, EARLY), session(A, LATE), fork]
    assert forks_first(copies) == [fork, *copies[:2]]
    assert Reconciler.from_copies(copies).sessions[LATE_FORK].title == "chosen"
