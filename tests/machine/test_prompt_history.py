"""`history.jsonl` is read through an index, and from another machine through a copy."""

import hashlib
import os
import random
from codecs import BOM_UTF8

import pytest

from ccsync.cache import Cache
from ccsync.files.local import LocalFiles
from ccsync.machine import history_index
from ccsync.machine.prompt_history import PromptHistory
from tests.rigs.sessions import line


class CountingFiles(LocalFiles):
    fetched = 0

    def fetch(self, ranges, spool):
        self.fetched += sum(end - start for _, start, end in ranges)
        return super().fetch(ranges, spool)


class History:
    """A file of 60 kB, in which three sessions take turns."""

    def __init__(self, folder, remote):
        self.path, self.cache, self.files = folder / "history.jsonl", folder / "cache", CountingFiles()
        self.files.remote, self.problems = remote, []
        self.write(b"".join(prompt("abc"[number % 3], number) for number in range(600)))

    def write(self, data):
        mtime = self.path.stat().st_mtime + 1 if self.path.exists() else 1000
        self.path.write_bytes(data)
        os.utime(self.path, (mtime, mtime))

    def append(self, data):
        self.write(self.path.read_bytes() + data)

    def open(self):
        return PromptHistory(self.files, str(self.path), Cache(self.cache), self.problems)

    def check(self):
        history, data = self.open(), self.path.read_bytes()
        lines = [each + b"\n" for each in data.removeprefix(BOM_UTF8).split(b"\n") if each.endswith(b"}")]
        for session_id in "abc":
            expected = b"".join(each for each in lines if f'"sessionId":"{session_id}"'.encode() in each)
            found = history.of_session(session_id)
            assert (b"".join(found.content()), found.sha256) == (expected, hashlib.sha256(expected).hexdigest())
        assert b"".join(history.whole()()) == data
        older = b"".join(chunk for each in history.without_sessions("ab").values() for chunk in each.content())
        assert older == b"".join(history.of_session("c").content())
        assert not self.problems


def prompt(session_id, number):
    return line(display=f"prompt {number:030}", timestamp=number, project="/code/app", sessionId=session_id)


@pytest.fixture(params=["here", "remote"])
def history(request, tmp_path):
    return History(tmp_path, remote=request.param == "remote")


def test_only_the_end_is_read_and_parsed(history, monkeypatch):
    history.check()
    parsed, real = [], history_index.session_of
    monkeypatch.setattr(history_index, "session_of", lambda each: parsed.append(each) or real(each))
    history.files.fetched = 0
    history.check()
    assert not parsed and not history.files.fetched

    history.append(prompt("b", 1000))
    history.check()
    assert parsed == [prompt("b", 1000)] and history.files.fetched < 9000


REWRITES = {
    "cleared": lambda data: b"",
    "cut short": lambda data: data[:5000],
    "its start dropped, and grown": lambda data: data.partition(b"\n")[2] + prompt("a", 1) * 3,
    "a word changed": lambda data: data.replace(b"prompt", b"PROMPT", 1),
    "moved, and grown": lambda data: data.replace(b"/app", b"/new") + prompt("a", 1000),
    "a mark at its start": lambda data: BOM_UTF8 + data,
}


@pytest.mark.parametrize("rewrite", REWRITES.values(), ids=REWRITES)
def test_a_rewritten_file_is_noticed(rewrite, history):
    history.check()
    history.write(rewrite(history.path.read_bytes()))
    history.check()


def test_a_change_between_the_samples_shows_when_those_lines_are_read(tmp_path):
    history = History(tmp_path, remote=False)
    history.check()
    history.write(history.path.read_bytes().replace(prompt("a", 42), prompt("b", 42)) + prompt("c", 1000))
    history.check()


def test_it_may_be_read_in_mid_line(history):
    chance = random.Random(0)
    for number in range(10):
        added = prompt("a", number)
        cut = chance.choice([10, len(added) - 1])
        for piece in (added[:cut], added[cut:]):
            history.append(piece)
            history.check()
            assert history.open().ends_in_mid_line != piece.endswith(b"\n")


@pytest.mark.parametrize("has_grown", [False, True])
@pytest.mark.parametrize("fault", ["lost", "damaged", "unwritable"])
def test_the_copy_is_only_a_cache(fault, has_grown, tmp_path):
    history = History(tmp_path, remote=True)
    history.check()
    copy = history.cache / "history.copy"
    if fault == "damaged":
        copy.write_bytes(copy.read_bytes().replace(prompt("a", 42), prompt("a", 45)))
    else:
        copy.unlink()
    if fault == "unwritable":
        copy.mkdir()
    if has_grown:
        history.append(prompt("a", 1000))
    history.check()
