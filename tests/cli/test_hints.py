"""What a hint suggests can be typed, and mends what it is about. Those about code are in `tests/kinds/code`."""

import ast
import re
import shutil
from pathlib import Path

import click
import pytest

import ccsync
from ccsync.cli.main import ccsync as program
from tests.rigs.hints import mistake_in, suggested, words_of
from tests.rigs.sessions import write

SOURCE = Path(ccsync.__file__).parent
FILLED_IN = "something"
OF_OTHER_PROGRAMS = {"--continue", "--resume", "--unshallow"}


def texts_in(path):
    """Yields each string of a module, with a word for each value that is filled in. Only commands show docstrings."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    skipped = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr) and "commands" not in path.parts}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            skipped.update(map(id, node.values))
            yield "".join(each.value if isinstance(each, ast.Constant) else FILLED_IN for each in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in skipped:
            yield node.value


@pytest.fixture(scope="module")
def texts():
    return [text for path in SOURCE.rglob("*.py") for text in texts_in(path)]


def is_command(line):
    return words_of(line)[1] != FILLED_IN and not line.endswith(":")  # a line of the help may begin with the name


def options_of(command):
    yield from (name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts))
    if isinstance(command, click.Group):
        for name in command.list_commands(click.Context(command)):
            yield from options_of(command.get_command(click.Context(command), name))


def test_a_wrong_command_is_noticed():
    wrong = ["ccsync psuh", "ccsync store verfy", "ccsync sync s3 auth", "ccsync list --al1", "ccsync pull --at"]
    assert all(map(mistake_in, wrong)) and not mistake_in("ccsync --claude-dir /a store forget s3 'a b' -y")


def test_every_command_in_a_message_parses(texts):
    lines = {line for text in texts for line in suggested(text) if is_command(line)}
    assert len(lines) > 30
    assert {line: mistake_in(line) for line in lines if mistake_in(line)} == {}


def test_every_option_that_a_message_names_exists(texts):
    sentences = [re.sub(r"`[^`]*`|git .*", " ", text) for text in texts if re.search(r"[a-z]\.( |$)", text)]
    named = {option for text in sentences for option in re.findall(r"(?<![\w-])--[a-z][a-z-]+", text)}
    assert len(named) > 15
    assert named - {*options_of(program), "--help"} - OF_OTHER_PROGRAMS == set()


@pytest.mark.parametrize("command", ["push", "sync"])
def test_for_a_session_that_is_excluded(command, laptop, folder_store):
    session = laptop.session("begin")
    laptop.configure('exclude = ["app"]')
    laptop.follow(laptop.ccsync(command, "shelf", "--all"))
    assert session.id in laptop.ccsync("list", "shelf", "--all", "--json").out


def test_for_a_session_that_the_store_has_forgotten(laptop, folder_store):
    session = laptop.session("begin")
    laptop.ccsync("push", "shelf")
    laptop.ccsync("store", "forget", "shelf", session.id, "-y")
    laptop.follow(laptop.ccsync("sync", "shelf", "--json"))
    assert session.id in laptop.ccsync("list", "shelf", "--json").out


def test_for_a_log_that_is_damaged(laptop, shared, folder_store):
    for entry in folder_store.glob("log/*"):
        write(entry, "noise")
    laptop.lose_ccsync_state()
    laptop.follow(laptop.ccsync("pull", "shelf", "--all", code=None))
    laptop.ccsync("store", "verify", "shelf")


def test_for_a_search_result(desktop, shared):
    shutil.rmtree(desktop.claude)
    assert "begin" in desktop.follow(desktop.ccsync("search", "begin", "--from", "shelf")).out


def test_for_each_thing_that_doctor_finds_in_a_session(laptop, folder_store):
    laptop.session("about to go", age_days=28)
    found = laptop.ccsync("doctor", "--json", code=1).json["findings"]
    lines = [line for each in found if each["check"] == "expiring" for line in suggested(f"  {each['fix']}")]
    for line in lines:
        laptop.ccsync(*words_of(line)[1:])
    assert lines and "about to go" in laptop.ccsync("list", "shelf").out


def test_for_a_bundle_that_is_given_as_a_remote(laptop):
    laptop.session("begin")
    laptop.ccsync("pack", "--allow-secrets", "-o", "out.ccsync")
    assert "ccsync unpack" in laptop.refused("pull", "./out.ccsync")
