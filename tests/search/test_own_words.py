"""What the user typed shows and is found, wherever the client has recorded it."""

import json

import pytest

from tests.rigs.sessions import line, write


def answered(session):
    result = [{"type": "tool_result", "tool_use_id": "1", "content": "User has answered your questions: ..."}]
    answers = {"questions": [{"question": "Which?"}], "answers": {"Which?": "the ZEBRA one"}}
    session.append(session.record("user", result, toolUseResult=answers, parentUuid=session._last_uuid()))


def only_in_the_queue(session):
    queued = {"type": "queue-operation", "content": "the ZEBRA one", "sessionId": session.id}
    session.append(line(**queued, operation="enqueue") + line(**queued, operation="remove", reason="absorbed_mid_turn"))


def in_the_queue_and_attached(session):
    only_in_the_queue(session)
    attachment = {"type": "queued_command", "prompt": "the ZEBRA one", "commandMode": "prompt"}
    session.append(line(type="attachment", uuid="queued", parentUuid=session._last_uuid(), attachment=attachment))


@pytest.mark.parametrize("add", [answered, only_in_the_queue, in_the_queue_and_attached])
def test_it_is_there_once_before_and_after_the_next_turn(add, laptop):
    session = laptop.session("begin")
    laptop.ccsync("search", "zebra", code=1)
    add(session)
    for _ in range(2):
        (found,) = laptop.ccsync("search", "zebra", "--json").json["sessions"]
        assert [match["role"] for match in found["matches"]] == ["user"]
        assert laptop.ccsync("show").out.count("the ZEBRA one") == 1
        session.say("more")


def test_a_name_that_is_only_beside_the_transcript(laptop, desktop, carry):
    session = laptop.session("begin")
    write(session.folder / "custom-title.json", json.dumps({"customTitle": "zebra hunt"}))
    desktop.project()
    carry(laptop, desktop)
    for where in ([], ["shelf"]):
        assert "zebra hunt" in desktop.ccsync("list", *where).out
    assert session.id[:8] in desktop.ccsync("search", "zebra").out
    assert "begin" in desktop.ccsync("show", "zebra hunt").out
    write(session.say("more").folder / "custom-title.json", json.dumps({"customTitle": "another name"}))
    carry(laptop, desktop)
    assert "another name" in desktop.ccsync("list").out


def test_the_clients_refusal_is_no_title(laptop):
    session = laptop.session()
    session.append(session.record("user", "Unknown skill: comit")).say("commit it")
    assert laptop.ccsync("list", "--json").json["sessions"][0]["title"] == "commit it"
