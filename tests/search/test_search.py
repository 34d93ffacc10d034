"""What `search` finds, in which order, and what it leaves out."""

import unicodedata

import pytest

from tests.rigs.real_client import text, tool
from tests.rigs.sessions import line, write


def found(computer, *arguments, **options):
    done = computer.ccsync("search", "--json", *arguments, **{"code": None} | options)
    assert done.code == (0 if done.json["sessions"] else 1)
    return [hit["id"] for hit in done.json["sessions"]]


SAID = """The stale
    mutex in getUserById() of src/auth.py, MAX_RETRY_COUNT and HTTPServer; a café in Łódź, Straße, ΆΛΦΑ,
古いミューテックスを解放する, 데이터베이스를, c++ =>
x NOT y, a **bold** `flush` of python3.11, rm -rf, "quoted" 100% it\u2019s 🚀"""
MATCHING = [
    "stale mutex", "STALE", "mut",
    "bold flush of", "3.11", "getUserById", "getuserbyid", "UserById", "getUserById()", "src/auth.py", "auth.py",
    "retry_count", "Server", "cafe", unicodedata.normalize("NFD", "CAFÉ"), "lodz", "strasse", "αλφα", "解放",
    "ミューテックス", "데이터베이스", "c++", "=>", "x NOT y", "-rf", '"quoted"', "100%", "it's", "🚀",
]  # fmt: skip
NOT_MATCHING = [
    "mutex stale", "tale", "n3.11", "3.1",
    "st", "stale OR nothing", "sta*", "auth_py", "src.auth", "放解", "c#", "<=", "text:stale",
    "NEAR(stale mutex)", '"stale', "^The", "%", "'; DROP TABLE words; --", "\udcff",
]  # fmt: skip


def test_a_query_is_always_text(laptop):
    session = laptop.session().say("hello", SAID.replace("100%", "100 percent")).say("more", "100%x")
    assert [query for query in MATCHING if found(laptop, "--", query) != [session.id]] == []
    assert [query for query in NOT_MATCHING if found(laptop, "--", query)] == ["%"]
    assert found(laptop, "mutex", "stale", "hello") == [session.id] and not found(laptop, "mutex", "absent")


def test_the_term_is_marked_where_it_stands(laptop):
    laptop.session().say("hello", "x " * 300 + "Straße und ﬁ Café crème " + "y " * 300)
    (match,) = laptop.ccsync("search", "cafe creme", "--json").json["sessions"][0]["matches"]
    assert match["text"][match["start"] : match["end"]] == "Café crème" and len(match["text"]) <= 240


def test_talk_counts_for_more_than_any_amount_of_output(laptop):
    answer = laptop.session().say("one", "it was the mutex")
    prompt = laptop.session("two", "is it the mutex?")
    command = laptop.session("three").use("Bash", command="grep mutex")
    output = laptop.session("four")
    for _ in range(30):
        output.use("Bash", "mutex\n" * 3000, command="cat log")
    assert found(laptop, "mutex") == [prompt.id, answer.id, command.id, output.id]
    done = laptop.ccsync("search", "mutex", "--limit", "2")
    assert "You       is it the mutex?" in done.out and "--limit" in done.out and command.id[:8] not in done.out


def test_words_together_and_whole_come_first(laptop):
    prompts = ["a stale mutex", "mutex is stale", "stalemate of mutexes"]
    sessions = [laptop.session("begin", prompt) for prompt in prompts]
    sessions.append(laptop.session("begin", "stalemate", "mutexes"))
    assert found(laptop, "stale", "mutex") == [each.id for each in sessions]


def test_words_that_are_not_the_term_do_not_lift_a_session(laptop):
    real = laptop.session("begin").use("Bash", command="cat auth.py")
    seeming = laptop.session("begin", "auth, py").use("Bash", "in auth.py", command="ls")
    assert found(laptop, "auth.py") == [real.id, seeming.id]


def test_all_that_the_real_client_did_is_found_and_none_of_its_boilerplate(laptop, client):
    laptop.project()
    write(laptop.claude / "CLAUDE.md", "standingorders")
    session_id, _ = client.record_busy_session(laptop)
    client.say(laptop, "again", "-c", replies=[[tool("Bash", command="true")], [text("the end")]])

    def who(query):
        (hit,) = laptop.ccsync("search", query, "--json").json["sessions"]
        return hit["matches"][0]["role"], hit["matches"][0]["subagent"]

    assert who("fix it") == ("user", False) and who("all done") == ("assistant", False)
    assert who("seq 1 40000") == ("tool", False) and who("39999") == ("output", False)
    assert who("subagent's answer") == ("assistant", True)
    assert found(laptop, "--file", "src/main.py") == [session_id] == found(laptop, "auth bug")
    boilerplate = [
        "standingorders",
        "Anthropic",
        "skill",
        "successfully",
        "authority",
        "Preview",
        "reset",
        "agentId",
        "output",
    ]
    assert [word for word in boilerplate if found(laptop, word)] == []


def test_a_file_is_found_by_the_end_of_its_path(laptop):
    project = laptop.project()
    edit = laptop.session("one").use("Edit", file_path="C:\\src\\app\\src\\auth.py", new_string="x")
    command = laptop.session("two").use("Bash", command="sed -i s/a/b/ src/auth.py && make")
    old = laptop.session("three", age_days=200).use("Read", file_path=f"{project}/src/auth.py")
    laptop.session("about src/auth.py").use("Read", "src/auth.py", file_path=f"{project}/src/oauth.py")
    laptop.session("four").use("Write", file_path=f"{project}/src/auth.py.bak", content="src/auth.py")
    for path in ("src/auth.py", "auth.py", "./src/auth.py", project / "src/auth.py"):
        assert sorted(found(laptop, "--file", path)) == sorted([edit.id, command.id, old.id])
    assert sorted(found(laptop, "--file", "auth.py", "--since", "3mo")) == sorted([edit.id, command.id])
    assert found(laptop, "--file", "auth.py", "two") == [command.id]


def test_it_keeps_to_the_project_unless_told(laptop):
    other = laptop.session("a mutex", project=laptop.project("code/other"))
    laptop.project()
    assert "try --all" in laptop.ccsync("search", "mutex", code=1).out
    assert found(laptop, "mutex", "--all") == [other.id] and not found(laptop, "mutex")


def test_odd_lines_and_control_characters(laptop):
    session = laptop.session("begin").rename("title\x1b]0;x\x07")
    odd = line(type="user", message={"content": [1, {"type": "text"}]}, uuid=3) + line(type="assistant", message=[])
    session.append(
        b"\0\0\n[]\n{broken\n" + odd + session.turn("lone SURROGATE needle").replace(b"SURROGATE", b"\\ud83d")
    )
    session.use("Bash\x1b[2J", "\x1b[31mneedle\x1b[0m \x9b2J \x1bc \u202e", command="needle\r").append(b'{"type":"us')
    write(session.folder / "tool-results/a.pdf", b"\0needle binary")
    out = laptop.ccsync("search", "needle").out
    assert "lone ? needle" in out and "binary" not in out and not set(out) & set("\x1b\x07\x9b\r\u202e")


@pytest.mark.parametrize("query", [[], [""], [" \u0301"], ["x" * 3000], ["x", "--since", "soon"]])
def test_a_query_that_makes_no_sense(query, laptop):
    laptop.refused("search", *query, code=2)


def test_another_machine(laptop, desktop, connect):
    connect(laptop, desktop)
    session = desktop.session("a mutex").with_sidecars()
    assert "must download" in laptop.ccsync("search", "saved in", "--from", "desktop", "--all").err
    session.say("a semaphore")
    assert found(laptop, "semaphore", "look around", "--from", "desktop", "--all") == [session.id]
    assert "semaphore" in laptop.ccsync("show", session.id, "--from", "desktop").out and not laptop.files()


def test_a_bundle_is_listed_searched_and_shown_and_leaves_nothing(laptop, desktop, tmp_path):
    session, bundle = laptop.session("begin").say("more", "a xylophone"), tmp_path / "one.ccsync"
    laptop.ccsync("pack", "-o", bundle, "--encrypt")
    assert [row["id"] for row in desktop.ccsync("list", bundle, "--json").json["sessions"]] == [session.id]
    assert found(desktop, "xylophone", "--from", bundle) == [session.id]
    assert desktop.ccsync("show", bundle).out == desktop.ccsync("show", "begin", "--from", bundle).out != ""
    assert not list(desktop.home.rglob("search.db")) and not desktop.files()
    assert "absent.ccsync" in desktop.ccsync("list", "absent.ccsync", code=1).err


def test_each_half_of_a_diverged_session_names_its_machine(laptop, desktop, shared):
    for computer, session, word in zip((laptop, desktop), shared, ("apples", "pears"), strict=True):
        session.say(word)
        computer.ccsync("push", "shelf")
    listed = laptop.ccsync("list", "shelf").out
    assert "from laptop" in listed and "from desktop" in listed
    out = desktop.ccsync("search", "apples", "--from", "shelf").out
    assert "from laptop" in out and "from desktop" not in out
    assert "apples" in desktop.ccsync(*out.rpartition("ccsync ")[2].split()).out
    newer = desktop.ccsync("show", "begin", "--from", "shelf").out
    assert "pears" in newer and "The other is from laptop" in newer
