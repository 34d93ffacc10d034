import pytest

from ccsync.errors import ItemError
from ccsync.model.names import (
    is_id,
    is_relative_name,
    is_session_file,
    is_shared,
    is_transcript,
    names_in_fork,
)
from ccsync.model.naming import LINUX, WINDOWS
from tests.rigs.values import ID


@pytest.mark.parametrize("text", [ID, "a", "my_session-2", "a" * 128])
def test_an_id_is_a_plain_word(text):
    assert is_id(text)


@pytest.mark.parametrize("text", ["", "-a", "a.b", "a/b", "a\n", "é", "a" * 129, "memory", "Memory", "Agent-1"])
def test_an_id_cannot_be_a_path_or_the_name_of_something_else(text):
    assert not is_id(text)


@pytest.mark.parametrize("name", ["a", "a/b.txt", ".hidden", "a..b", "é 🚀", "a" * 1024])
def test_a_relative_name_stays_in_its_folder(name):
    assert is_relative_name(name)


@pytest.mark.parametrize(
    "name", ["", ".", "..", "../a", "a/../b", "/a", "a/", "a//b", "a\\b", "C:a", "a/C:", "a\0", "a\udc80", "a" * 1025]
)
def test_a_name_that_some_system_would_misread_is_not_relative(name):
    assert not is_relative_name(name)


@pytest.mark.parametrize(
    ("name", "transcript", "shared"),
    [
        ("transcript.jsonl", True, False),
        ("history.jsonl", False, False),
        ("session/subagents/agent-1.jsonl", True, False),
        ("session/subagents/workflows/w/agent-1.jsonl", True, False),
        ("session/subagents/agent-1.meta.json", False, False),
        ("session/tool-results/agent-1.jsonl", False, False),
        ("session/plans/p.md", False, False),
        ("file-history/abc@v1", False, False),
        ("tasks/1.json", False, False),
        ("todos/1.json", False, False),
        ("agents/agent-1.jsonl", True, True),
        ("plans/p.md", False, True),
    ],
)
def test_the_kinds_of_file_in_a_session(name, transcript, shared):
    assert is_session_file(name)
    assert (is_transcript(name), is_shared(name)) == (transcript, shared)


@pytest.mark.parametrize("name", ["settings.json", "session", "session/../a", "plans/a.sh", "todos/a/b", "agents/a.md"])
def test_a_session_has_no_other_files(name):
    assert not is_session_file(name)


def test_a_fork_keeps_shared_files_in_its_own_folder():
    assert names_in_fork("agents/agent-1.jsonl") == ["session/subagents/agent-1.jsonl"]
    assert names_in_fork("plans/p.md") == ["plans/p.md", "session/plans/p.md"]
    assert names_in_fork("tasks/1.json") == ["tasks/1.json"]


@pytest.mark.parametrize("name", ["a:b", "a?", "a\tb", "a.", "a /b", "NUL", "a/con.txt", "com1/a", "LPT²", "aux .md"])
def test_only_windows_refuses_its_reserved_names(name):
    LINUX.check_storable([name])
    with pytest.raises(ItemError, match="Windows does not allow"):
        WINDOWS.check_storable([name])


def test_windows_takes_names_that_only_look_reserved():
    WINDOWS.check_storable(["console.md", "a/nullable", "com10", "falcon.txt", ".a b"])


def test_names_that_differ_only_in_case_collide_on_windows():
    LINUX.check_storable(["a.md", "A.md"])
    with pytest.raises(ItemError, match=r"A\.md and a\.md are one file"):
        WINDOWS.check_storable(["a.md", "A.md"])
